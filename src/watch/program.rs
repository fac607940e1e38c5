//! Starts the program, and ends it. It keeps its streams, its folder and its process group.

use std::env;
use std::ffi::{OsString, c_int};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::{POLL, Request, library, obstacle, signals};
use crate::agent::protocol::VARIABLE;
use crate::subject::preload;
use crate::worker::os::becomes_readable;

/// The time that a process gets to tidy up, before it is killed.
const GRACE: Duration = Duration::from_secs(10);

/// Since 3.12, Python warns of a fork in a process that has several threads. The agent's are safe.
const FORK_WARNING: &str = "ignore:This process (pid=:DeprecationWarning";

pub(super) struct Program(Child);

impl Program {
    pub fn start(request: &Request, address: &str) -> Result<Self, String> {
        let (name, arguments) = request.program.split_first().ok_or("no program is named")?;
        if let Some(why) = locate(name.as_ref()).and_then(|file| obstacle::in_file(&file)) {
            return Err(format!("the program cannot be metered: {why}"));
        }
        let mut command = Command::new(name);
        command.args(arguments).env(VARIABLE, address).env("ORT_DISABLE_TELEMETRY", "1");
        let users = env::var_os("PYTHONWARNINGS").filter(|users| !users.is_empty());
        let warnings = users.into_iter().flat_map(|users| [users, ",".into()]);
        command.env("PYTHONWARNINGS", OsString::from_iter(warnings.chain([FORK_WARNING.into()])));
        if !request.keeps_standard_output {
            command.stdout(std::io::stderr());
        }
        let started = preload(&mut command, &library::path()?).and_then(|()| command.spawn());
        started.map(Self).map_err(|why| format!("{} cannot be started: {why}", name.display()))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().ok().flatten()
    }

    pub fn signal(&mut self, signal: c_int) {
        if self.status().is_none() {
            handle(self.pid()).inspect(|it| send(it, signal));
        }
    }

    /// The program, its children, theirs, and so on.
    pub fn family(&self) -> Vec<u32> {
        let (mut all, mut next) = (vec![self.pid()], 0);
        while let Some(&pid) = all.get(next) {
            let tasks = procfs::process::Process::new(pid as i32).and_then(|it| it.tasks());
            all.extend(tasks.into_iter().flatten().flat_map(|task| task?.children()).flatten());
            next += 1;
        }
        all
    }

    /// Sends `signal` to the program, which may have its own way to end its children. Those that are
    /// left are then told to end, and at last killed.
    pub fn end(&mut self, signal: Option<c_int>) -> Option<ExitStatus> {
        let family = if self.status().is_none() { self.family() } else { Vec::new() };
        let family: Vec<OwnedFd> = family.into_iter().filter_map(handle).collect();
        signal.inspect(|signal| self.signal(*signal));
        wait_for(family.get(..1).unwrap_or_default());
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            family.iter().for_each(|process| send(process, signal));
            wait_for(&family);
        }
        self.0.wait().ok()
    }
}

/// The file that a command's first word names.
fn locate(name: &Path) -> Option<PathBuf> {
    if name.components().count() > 1 {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|it| it.is_file())
}

/// A process id may be used again, but this cannot come to mean another process.
fn handle(pid: u32) -> Option<OwnedFd> {
    pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()
}

fn send(process: &OwnedFd, signal: c_int) {
    Signal::from_named_raw(signal).inspect(|signal| _ = pidfd_send_signal(process, *signal));
}

fn wait_for(processes: &[OwnedFd]) {
    let began = Instant::now();
    for process in processes {
        while !becomes_readable(process, POLL)
            && began.elapsed() < GRACE
            && !signals::is_impatient()
        {}
    }
}
