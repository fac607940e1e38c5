//! Starts someone else's program with an agent in each of its processes, and lets those agents in.

mod library;
pub(crate) mod obstacle;

use std::env;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::agent::protocol::{Hello, Role, VARIABLE};
use crate::subject::preload;
use crate::wire;

const TIME_FOR_THE_PASSWORD: Duration = Duration::from_secs(30);

/// Since 3.12, Python warns of a fork in a process that has several threads. The agent's are safe.
const FORK_WARNING: &str = "ignore:This process (pid=:DeprecationWarning";

/// The socket that agents connect to. It has no file, so nothing is left if the command is killed.
pub(crate) struct Door {
    pub listener: UnixListener,
    /// The value of the variable that tells an agent where to go.
    pub address: String,
    password: String,
}

impl Door {
    pub fn open(role: Role) -> Result<Self, String> {
        let [name, password] = [0, 1].map(|it| format!("{:016x}", RandomState::new().hash_one(it)));
        let name = format!("leakproof-{name}");
        let listener = SocketAddr::from_abstract_name(&name)
            .and_then(|address| UnixListener::bind_addr(&address))
            .map_err(|why| format!("a local socket cannot be opened: {why}"))?;
        Ok(Self { listener, address: format!("{name}:{password}:{}", role.word()), password })
    }

    /// Reads an agent's first message, if the password comes before it.
    pub fn admit(&self, mut socket: &UnixStream) -> io::Result<Hello> {
        let mut given = vec![0; self.password.len()];
        socket.set_read_timeout(Some(TIME_FOR_THE_PASSWORD))?;
        socket.read_exact(&mut given)?;
        if given != self.password.as_bytes() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let hello = wire::receive(socket)?;
        socket.set_read_timeout(None).map(|()| hello)
    }
}

/// The process at the other end.
pub(crate) fn peer_of(socket: &UnixStream) -> io::Result<u32> {
    Ok(rustix::net::sockopt::socket_peercred(socket)?.pid.as_raw_pid() as u32)
}

/// The command for a program and its arguments. Its agents will go to a [`Door`]'s `address`.
pub(crate) fn command(words: &[OsString], address: &str) -> Result<Command, String> {
    let (name, arguments) = words.split_first().ok_or("no program is named")?;
    if let Some(why) = locate(name.as_ref()).and_then(|file| obstacle::in_file(&file)) {
        return Err(format!("the program cannot be metered: {why}"));
    }
    let mut command = Command::new(name);
    command.args(arguments).env(VARIABLE, address).env("ORT_DISABLE_TELEMETRY", "1");
    let users = env::var_os("PYTHONWARNINGS").filter(|users| !users.is_empty());
    let warnings = users.into_iter().flat_map(|users| [users, ",".into()]);
    command.env("PYTHONWARNINGS", OsString::from_iter(warnings.chain([FORK_WARNING.into()])));
    preload(&mut command, &library::path()?)
        .map_err(|why| format!("{} cannot be started: {why}", name.display()))?;
    Ok(command)
}

/// The file that a command's first word names.
fn locate(name: &Path) -> Option<PathBuf> {
    if name.components().count() > 1 {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|it| it.is_file())
}

/// A process, its children, theirs, and so on.
pub(crate) fn family_of(first: u32) -> Vec<u32> {
    let (mut all, mut next) = (vec![first], 0);
    while let Some(&pid) = all.get(next) {
        let tasks = procfs::process::Process::new(pid as i32).and_then(|it| it.tasks());
        all.extend(tasks.into_iter().flatten().flat_map(|task| task?.children()).flatten());
        next += 1;
    }
    all
}

/// Empty if the process has ended.
pub(crate) fn command_of(pid: u32) -> String {
    let bytes = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).replace(['\0', '\n'], " ").trim_end().to_owned()
}
