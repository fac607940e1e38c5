//! Starts the program, and ends it. It keeps its streams, its folder and its process group.

use std::ffi::c_int;
use std::os::fd::OwnedFd;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::{POLL, Request, signals};
use crate::program::{command, family_of};
use crate::worker::os::becomes_readable;

/// The time that a process gets to tidy up, before it is killed.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct Program(Child);

impl Program {
    pub fn start(request: &Request, address: &str) -> Result<Self, String> {
        let mut command = command(&request.program, address)?;
        if !request.keeps_standard_output {
            command.stdout(std::io::stderr());
        }
        let name = request.program[0].display();
        command.spawn().map(Self).map_err(|why| format!("{name} cannot be started: {why}"))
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

    /// Sends `signal` to the program, which may have its own way to end its children. Those that are
    /// left are then told to end, and at last killed.
    pub fn end(&mut self, signal: Option<c_int>) -> Option<ExitStatus> {
        let family = if self.status().is_none() { family_of(self.pid()) } else { Vec::new() };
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
