//! A port for a server to listen on.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};
use std::time::Duration;

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};

use crate::random::Random;

/// The kernel gives higher ones to clients, and one of those could take it before the server does.
const PORTS: Range<u16> = 20_000..32_000;
const TRIES: usize = 1000;
/// On this machine a connection is made or refused at once, unless the server's queue is full.
const TIME_TO_CONNECT: Duration = Duration::from_secs(2);

pub(super) struct Port {
    pub number: u16,
    /// Keeps other checks from choosing it too.
    _claim: UnixDatagram,
}

impl Port {
    pub fn free() -> Result<Self, String> {
        let mut random = Random::new(Random::fresh_seed());
        let claim = |number: u16| {
            let name = net::SocketAddr::from_abstract_name(format!("leakproof-port-{number}"));
            let port = Self { number, _claim: UnixDatagram::bind_addr(&name.ok()?).ok()? };
            let is_taken = |address: SocketAddr| {
                TcpListener::bind(address)
                    .is_err_and(|it| it.kind() == std::io::ErrorKind::AddrInUse)
            };
            (!port.addresses().into_iter().any(is_taken)).then_some(port)
        };
        let mut numbers = (0..TRIES).map(|_| PORTS.start + random.below(PORTS.len()) as u16);
        numbers.find_map(claim).ok_or_else(|| format!("no port in {PORTS:?} is free"))
    }

    fn addresses(&self) -> [SocketAddr; 2] {
        [(Ipv4Addr::LOCALHOST, self.number).into(), (Ipv6Addr::LOCALHOST, self.number).into()]
    }

    /// Where it takes a connection, if it does.
    pub fn answers_at(&self) -> Option<SocketAddr> {
        self.addresses().into_iter().find(|address| connect(address).is_ok())
    }
}

pub(super) fn connect(address: &SocketAddr) -> std::io::Result<TcpStream> {
    TcpStream::connect_timeout(address, TIME_TO_CONNECT)
}

/// The ports on which a process listens.
pub(super) fn listened_on_by(pid: u32) -> Vec<u16> {
    let Ok(process) = Process::new(pid as i32) else { return Vec::new() };
    let sockets = process.fd().into_iter().flatten().flatten().filter_map(|it| match it.target {
        FDTarget::Socket(inode) => Some(inode),
        _ => None,
    });
    let sockets: Vec<u64> = sockets.collect();
    if sockets.is_empty() {
        return Vec::new();
    }
    let all = [process.tcp(), process.tcp6()].into_iter().flatten().flatten();
    let own = all.filter(|it| it.state == TcpState::Listen && sockets.contains(&it.inode));
    own.map(|it| it.local_address.port()).collect()
}
