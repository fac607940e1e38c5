//! The socket that agents connect to, with a thread that reads each of them.

use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use crate::agent::protocol::{Hello, Role, Tell};
use crate::program::{Door, peer_of};
use crate::wire;

/// If the command falls behind, agents wait and then skip some ticks. Nothing piles up.
const QUEUED: usize = 256;

pub(super) enum Event {
    /// The socket is for asking the agent.
    Joined {
        pid: u32,
        hello: Hello,
        socket: UnixStream,
    },
    Told(Tell),
    /// Its process has ended, or has become another program.
    Left,
}

pub(super) struct Link {
    address: String,
    /// Each with the number of its connection.
    events: Receiver<(u64, Event)>,
}

impl Link {
    pub fn open() -> Result<Self, String> {
        let door = Arc::new(Door::open(Role::Watch)?);
        let (address, (sender, events)) = (door.address.clone(), sync_channel(QUEUED));
        let listening = thread::Builder::new().spawn(move || {
            for (id, socket) in (0..).zip(door.listener.incoming()) {
                let (door, sender) = (door.clone(), sender.clone());
                let read = move |socket| {
                    _ = serve(&socket, &door, (id, &sender));
                    _ = sender.send((id, Event::Left));
                };
                if socket.and_then(|it| thread::Builder::new().spawn(move || read(it))).is_err() {
                    // Descriptors or threads have run out, until some process ends.
                    thread::sleep(super::ROUND);
                }
            }
        });
        listening.map_err(|why| format!("a thread cannot be started: {why}"))?;
        Ok(Self { address, events })
    }

    /// The value of the variable that tells an agent where to go.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn next(&self, within: Duration) -> Option<(u64, Event)> {
        self.events.recv_timeout(within).ok()
    }
}

fn serve(
    socket: &UnixStream,
    door: &Door,
    (id, sender): (u64, &SyncSender<(u64, Event)>),
) -> io::Result<()> {
    let (hello, mut reader) = (door.admit(socket)?, BufReader::new(socket));
    let mut event = Event::Joined { pid: peer_of(socket)?, hello, socket: socket.try_clone()? };
    while sender.send((id, event)).is_ok() {
        event = Event::Told(wire::receive(&mut reader)?);
    }
    Ok(())
}
