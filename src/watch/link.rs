//! The socket that agents connect to, with a thread that reads each of them.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use crate::agent::protocol::{Hello, Tell};
use crate::wire;

/// If the command falls behind, agents wait and then skip some ticks. Nothing piles up.
const QUEUED: usize = 256;
const TIME_FOR_THE_PASSWORD: Duration = Duration::from_secs(30);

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
    /// The socket has no file, so nothing is left behind if the command is killed.
    pub fn open() -> io::Result<Self> {
        let [name, password] = [0, 1].map(|it| format!("{:016x}", RandomState::new().hash_one(it)));
        let name = format!("leakproof-{name}");
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        let (address, (sender, events)) = (format!("{name}:{password}"), sync_channel(QUEUED));
        thread::Builder::new().spawn(move || {
            for (id, socket) in (0..).zip(listener.incoming()) {
                let (password, sender) = (password.clone(), sender.clone());
                let read = move |socket| {
                    _ = serve(&socket, &password, (id, &sender));
                    _ = sender.send((id, Event::Left));
                };
                if socket.and_then(|it| thread::Builder::new().spawn(move || read(it))).is_err() {
                    // Descriptors or threads have run out, until some process ends.
                    thread::sleep(super::ROUND);
                }
            }
        })?;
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
    password: &str,
    (id, sender): (u64, &SyncSender<(u64, Event)>),
) -> io::Result<()> {
    let (mut reader, mut given) = (BufReader::new(socket), vec![0; password.len()]);
    socket.set_read_timeout(Some(TIME_FOR_THE_PASSWORD))?;
    reader.read_exact(&mut given)?;
    socket.set_read_timeout(None)?;
    if given != password.as_bytes() {
        return Ok(());
    }
    let pid = rustix::net::sockopt::socket_peercred(socket)?.pid.as_raw_pid() as u32;
    let (hello, socket) = (wire::receive(&mut reader)?, socket.try_clone()?);
    let mut event = Event::Joined { pid, hello, socket };
    while sender.send((id, event)).is_ok() {
        event = Event::Told(wire::receive(&mut reader)?);
    }
    Ok(())
}
