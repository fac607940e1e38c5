//! The agents in a server's processes, as the parent talks to them.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::agent::protocol::{Hello, Order};
use crate::program::{Door, obstacle, peer_of};
use crate::wire;

/// A scan of a large heap is the slowest answer. A process that is stopped never gives one.
const LONGEST_ANSWER: Duration = Duration::from_secs(120);

/// It stays the same while a process runs one program. A process id does not tell that.
pub(super) type AgentId = u32;

pub(super) struct Agent {
    pub pid: u32,
    pub hello: Hello,
    socket: UnixStream,
}

pub(super) struct Agents {
    door: Door,
    pub all: BTreeMap<AgentId, Agent>,
    admitted: AgentId,
    /// The processes that have said that they cannot be metered, and why.
    pub refused: BTreeMap<u32, String>,
}

impl Agents {
    pub fn behind(door: Door) -> Result<Self, String> {
        door.listener.set_nonblocking(true).map_err(|why| why.to_string())?;
        Ok(Self { door, all: BTreeMap::new(), admitted: 0, refused: BTreeMap::new() })
    }

    /// Lets in those that are waiting, and returns them. `family` lists the server's processes.
    pub fn admit(&mut self, family: impl Fn() -> Vec<u32>) -> Vec<AgentId> {
        let before = self.admitted;
        while let Ok((socket, _)) = self.door.listener.accept() {
            let Some(pid) = peer_of(&socket).ok().filter(|it| family().contains(it)) else {
                continue;
            };
            let Ok(hello) = self.door.admit(&socket) else { continue };
            if let Some(file) = &hello.other_allocator {
                self.refused.insert(pid, obstacle::other_allocator(file));
            } else if socket.set_read_timeout(Some(LONGEST_ANSWER)).is_ok() {
                self.all.insert(self.admitted, Agent { pid, hello, socket });
                self.admitted += 1;
            }
        }
        (before..self.admitted).collect()
    }

    pub fn has(&self, pid: u32) -> bool {
        self.all.values().any(|agent| agent.pid == pid)
    }

    /// All carry it out at once. One that does not answer has gone, and is forgotten.
    pub fn order<T: DeserializeOwned>(&mut self, order: &Order) -> Vec<(AgentId, T)> {
        self.order_some(&Vec::from_iter(self.all.keys().copied()), order)
    }

    pub fn order_one<T: DeserializeOwned>(&mut self, id: AgentId, order: &Order) -> Option<T> {
        self.order_some(&[id], order).pop().map(|(_, answer)| answer)
    }

    pub fn order_some<T: DeserializeOwned>(
        &mut self,
        ids: &[AgentId],
        order: &Order,
    ) -> Vec<(AgentId, T)> {
        for agent in ids.iter().filter_map(|id| self.all.get(id)) {
            // If this fails, so does the wait for the answer.
            _ = wire::send(&agent.socket, order);
        }
        let answer = |id: &AgentId| {
            let answer = wire::receive(&self.all.get(id)?.socket);
            Some((*id, answer.inspect_err(|_| _ = self.all.remove(id)).ok()?))
        };
        ids.iter().filter_map(answer).collect()
    }

    pub fn tell(&mut self, order: &Order) {
        self.order::<()>(order);
    }
}
