//! Starts workers, and hears how they ended.

mod cargo_runner;
mod command;
mod keeper;
#[cfg(feature = "cli")]
pub(super) mod kept;
mod output;
pub(super) mod preload;
mod workplace;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use self::keeper::Keeper;
use self::workplace::Workplace;
use super::Halt;
use super::ending::describe_exit;
use crate::front_end::FrontEnd;
use crate::readings::{Cause, Fault};
use crate::worker::closed::EverClosed;
use crate::worker::invitation::{CUT_OFF, Invitation};
use crate::worker::os;
use crate::worker::protocol::{self, Hello, Ready};
use crate::worker::pulse::SharedPulse;

/// How long a worker may take over the code before the check.
pub(super) const LONGEST_START: Duration = Duration::from_secs(600);
pub(super) const POLL: Duration = Duration::from_millis(10);
const LAST_WORDS_LINES: usize = 3;

/// The source of fresh processes for one check.
pub(crate) struct Workers {
    hello: Hello,
    idle: Vec<Worker>,
    /// The words of the Cargo runner through which workers start, if there is one.
    wrapper: Vec<OsString>,
    /// `None` if the workers are this executable.
    front_end: Option<FrontEnd>,
    /// What the latest worker said of itself.
    pub ready: Ready,
    pub closed: EverClosed,
    /// Whether errors take backtraces, if the environment asks for them.
    pub backtraces: bool,
    /// How long a new worker may take to answer.
    pub longest_start: Duration,
}

impl Workers {
    pub(super) fn new(hello: Hello) -> Self {
        Self {
            hello,
            idle: Vec::new(),
            wrapper: cargo_runner::find(),
            front_end: None,
            ready: Ready::default(),
            closed: EverClosed::default(),
            backtraces: true,
            longest_start: LONGEST_START,
        }
    }

    pub fn of(self, front_end: Option<FrontEnd>) -> Self {
        let wrapper = if front_end.is_some() { Vec::new() } else { self.wrapper };
        Self { front_end, wrapper, ..self }
    }

    /// An error once the front end has cancelled the check.
    pub(super) fn go_on(&self) -> Result<(), String> {
        match &self.front_end {
            Some(front_end) if front_end.is_cancelled.load(Relaxed) => {
                Err("it was interrupted".into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn take(&mut self) -> Result<Worker, String> {
        self.go_on()?;
        if let Some(worker) = self.idle.pop() {
            return Ok(worker);
        }
        let (mut worker, ready): (Worker, Ready) = self.start()?;
        worker.forks = ready.obstacle_to_forks.is_none();
        self.ready = ready;
        Ok(worker)
    }

    pub(super) fn give_back(&mut self, worker: Worker) {
        self.closed.collect(&worker.pulse.closed);
        self.idle.push(worker);
    }

    /// The last answer of a worker that computes a value. Each says whether it is the last. If the
    /// worker dies before that one, this also says how.
    pub(super) fn greet<T: DeserializeOwned>(&mut self) -> Result<(T, Option<String>), String> {
        let started = Instant::now();
        let (mut worker, (mut value, mut is_last)) = self.start::<(T, bool)>()?;
        while !is_last {
            self.wait_for(&worker, started)?;
            match worker.receive::<Result<(T, bool), String>>() {
                Some(answer) => (value, is_last) = answer?,
                None => return Ok((value, Some(describe_exit(worker.wait())))),
            }
        }
        Ok((value, None))
    }

    /// Returns once the worker has answered or ended.
    fn wait_for(&self, worker: &Worker, started: Instant) -> Result<(), String> {
        while !os::becomes_readable(&worker.socket, POLL) && !worker.has_ended() {
            self.go_on()?;
            if started.elapsed() > self.longest_start {
                let seconds = self.longest_start.as_secs();
                return Err(format!("no worker answered within {seconds} s"));
            }
        }
        Ok(())
    }

    fn start<T: DeserializeOwned>(&mut self) -> Result<(Worker, T), String> {
        let test = self.hello.target.test.as_deref();
        let program = match &self.front_end {
            Some(front_end) => command::launched(&front_end.launch),
            None => Ok(command::this_program(test, &self.wrapper)),
        };
        let mut worker = program
            .and_then(|program| {
                Worker::spawn(
                    program,
                    !self.wrapper.is_empty(),
                    self.backtraces,
                    self.closed.clone(),
                )
            })
            .map_err(|e| format!("cannot start a worker: {e}"))?;
        let started = Instant::now();
        // If this fails, the worker has ended, and how it ended says more.
        _ = protocol::send(&worker.socket, &self.hello);
        self.wait_for(&worker, started)?;
        if let Some(answer) = worker.receive::<Result<T, String>>() {
            return Ok((worker, answer?));
        }
        // A Cargo runner may close the socket long before the worker says so by its status.
        while !self.wrapper.is_empty()
            && !worker.has_ended()
            && started.elapsed() < self.longest_start
        {
            std::thread::sleep(POLL);
        }
        let status = worker.wait();
        if status.code() == Some(CUT_OFF) && !self.wrapper.is_empty() {
            // A runner such as `sudo` closes the socket. What it did for this process is inherited.
            self.wrapper.clear();
            return self.start();
        }
        let hint = match test {
            Some(test) if status.success() => format!(
                ". It ran the test `{test}` and never came to this check; if the test has another \
                 name, set `Check::test_name`"
            ),
            _ => worker
                .last_words()
                .map(|words| format!(": {}", words.join(" ")))
                .unwrap_or_default(),
        };
        Err(format!("no worker answered: it {}{hint}", describe_exit(status)))
    }
}

pub(super) struct Worker {
    keeper: Keeper,
    pub forks: bool,
    /// Whether the runner of its last job is still there.
    pub has_a_runner: bool,
    pub socket: UnixStream,
    pub pulse: Arc<SharedPulse>,
    closed: EverClosed,
    /// Its standard error.
    errors: File,
    /// It is dropped after the keeper, when nothing can write to it any more.
    _workplace: Workplace,
}

impl Worker {
    fn spawn(
        mut command: Command,
        is_wrapped: bool,
        backtraces: bool,
        closed: EverClosed,
    ) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_write_timeout(Some(LONGEST_START))?;
        let (workplace, errors) = Workplace::create()?;
        let (pulse, pulse_file) = SharedPulse::create()?;
        let pulse = Arc::new(pulse);

        let invitation = Invitation::new(&far_end, &pulse_file, workplace.path(), is_wrapped)?;
        command::invite(&mut command, &invitation, backtraces);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone()?);
        let passed = vec![far_end.as_raw_fd(), pulse_file.as_raw_fd()];
        let keeper = Keeper::spawn(command, passed, &pulse, workplace.path())?;
        Ok(Self {
            keeper,
            forks: false,
            has_a_runner: false,
            socket,
            pulse,
            closed,
            errors,
            _workplace: workplace,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.keeper.has_ended()
    }

    /// `None` if the worker has ended without an answer.
    pub fn receive<T: DeserializeOwned>(&self) -> Option<T> {
        // A process that the subject started may keep the other end open.
        let is_there = os::becomes_readable(&self.socket, Duration::ZERO);
        is_there.then(|| protocol::receive(&self.socket).ok()).flatten()
    }

    /// Ends the worker and all that it started, and says how its runner ended.
    pub fn wait(&mut self) -> ExitStatus {
        let keepers = self.keeper.finish();
        // The keeper has done this already, unless it was killed.
        self.pulse.shared().objects.remove_all();
        self.closed.collect(&self.pulse.closed);
        let noted = self.pulse.status.load(Relaxed).checked_sub(1).map(|raw| raw as i32);
        let raw = self.pulse.shared().crash.signal_if_interrupted().or(noted);
        raw.map_or(keepers, ExitStatus::from_raw)
    }

    /// Ends a worker that gave no answer, and says why. `hang` is what the watchdog saw.
    pub fn post_mortem(&mut self, hang: Option<String>) -> Halt {
        let (actor, lap) = (self.pulse.actor(), self.pulse.lap.load(Relaxed));
        let status = self.wait();
        let ending = describe_exit(status);
        let crash = &self.pulse.shared().crash;
        // Taking the stack of a crash may wait for a lock that the crash left held.
        let hang = hang.filter(|_| crash.signal_if_interrupted().is_none());
        let stack =
            if hang.is_none() && status.signal().is_some() { crash.stack() } else { Vec::new() };
        let (cause, message) = match (hang, self.last_words()) {
            (Some(hang), _) if actor.is_none() => {
                return Halt::Error(format!("the worker stopped answering: it {hang}"));
            }
            (Some(hang), _) => (Cause::Hang, hang),
            (None, Some(words)) => {
                (Cause::Crash, format!("the worker {ending}\n{}", words.join("\n")))
            }
            (None, None) => (Cause::Crash, format!("the worker {ending}")),
        };
        Halt::Fault(Fault { cause, actor, lap, message, stack })
    }

    pub fn forget_output(&mut self) {
        _ = self.errors.set_len(0).and_then(|()| io::Seek::rewind(&mut self.errors));
    }

    /// The last lines on its standard error.
    pub fn last_words(&self) -> Option<Vec<String>> {
        output::last_lines(&self.errors, LAST_WORDS_LINES)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.wait();
    }
}
