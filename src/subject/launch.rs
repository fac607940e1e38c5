//! Starts workers, and hears how they ended.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::Halt;
use super::ending::describe_exit;
use crate::meter::WORKER_VARIABLE;
use crate::readings::{Cause, Fault, Resource};
use crate::worker::os;
use crate::worker::protocol::{self, Hello, Ready};
use crate::worker::pulse::SharedPulse;

/// How long a worker may take over the code before the check.
const LONGEST_START: Duration = Duration::from_secs(600);
pub(super) const POLL: Duration = Duration::from_millis(10);
const LAST_WORDS_BYTES: u64 = 2048;
const LAST_WORDS_LINES: usize = 3;

/// The source of fresh processes for one check.
pub(crate) struct Workers {
    hello: Hello,
    idle: Vec<Worker>,
    pub meters: Vec<Resource>,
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
            meters: Vec::new(),
            backtraces: true,
            longest_start: LONGEST_START,
        }
    }

    pub(super) fn take(&mut self) -> Result<Worker, String> {
        if let Some(worker) = self.idle.pop() {
            return Ok(worker);
        }
        let (mut worker, ready): (Worker, Ready) = self.start()?;
        worker.forks = ready.forks;
        self.meters = ready.meters;
        Ok(worker)
    }

    pub(super) fn give_back(&mut self, worker: Worker) {
        self.idle.push(worker);
    }

    /// The first and only answer of a worker that computes a value.
    pub(super) fn greet<T: DeserializeOwned>(&self) -> Result<T, String> {
        self.start().map(|(_, value)| value)
    }

    fn start<T: DeserializeOwned>(&self) -> Result<(Worker, T), String> {
        let test = self.hello.target.test.as_deref();
        let mut worker = Worker::spawn(test, self.backtraces)
            .map_err(|e| format!("cannot start a worker: {e}"))?;
        let started = Instant::now();
        // If this fails, the worker has ended, and how it ended says more.
        _ = protocol::send(&worker.socket, &self.hello);
        while !os::becomes_readable(&worker.socket, POLL) && !worker.has_ended() {
            if started.elapsed() > self.longest_start {
                return Err(format!(
                    "no worker answered within {} s",
                    self.longest_start.as_secs()
                ));
            }
        }
        if let Some(answer) = worker.receive::<Result<T, String>>() {
            return Ok((worker, answer?));
        }
        let status = worker.wait();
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
    child: Child,
    status: Option<ExitStatus>,
    pub forks: bool,
    pub socket: UnixStream,
    pub pulse: SharedPulse,
    /// Its standard error. A file, since a pipe would fill and libtest's capture would grow.
    errors: File,
}

impl Worker {
    fn spawn(test: Option<&str>, backtraces: bool) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_write_timeout(Some(LONGEST_START))?;
        let (pulse_file, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let pulse = SharedPulse::map(&pulse_file)?;

        let mut command = Command::new(std::env::current_exe()?);
        match test {
            Some(test) => command.args([
                test,
                "--exact",
                "--include-ignored",
                "--nocapture",
                "--test-threads=1",
            ]),
            None => command.args(std::env::args_os().skip(1)),
        };
        let passed = [far_end.as_raw_fd(), pulse_file.as_raw_fd()];
        let variable = OsStr::from_bytes(WORKER_VARIABLE.to_bytes());
        command.env(variable, format!("{},{},{}", std::process::id(), passed[0], passed[1]));
        if !backtraces {
            command.env("RUST_LIB_BACKTRACE", "0");
        }
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone()?);
        os::prepare_child(&mut command, passed);
        Ok(Self { child: command.spawn()?, status: None, forks: false, socket, pulse, errors })
    }

    pub fn has_ended(&self) -> bool {
        self.status.is_some() || os::has_ended(self.child.id())
    }

    /// `None` if the worker has ended without an answer.
    pub fn receive<T: DeserializeOwned>(&self) -> Option<T> {
        // A process that the subject started may keep the other end open.
        let is_there = os::becomes_readable(&self.socket, Duration::ZERO);
        is_there.then(|| protocol::receive(&self.socket).ok()).flatten()
    }

    /// Ends the worker and all that it started, and says how its runner ended.
    pub fn wait(&mut self) -> ExitStatus {
        let status = *self.status.get_or_insert_with(|| {
            os::kill_group(self.child.id());
            self.child.wait().unwrap_or_default()
        });
        let runners = self.pulse.status.load(Relaxed).checked_sub(1);
        runners.map_or(status, |raw| ExitStatus::from_raw(raw as i32))
    }

    /// Ends a worker that gave no answer, and says why. `hang` is what the watchdog saw.
    pub fn post_mortem(&mut self, hang: Option<String>) -> Halt {
        let (actor, lap) = (self.pulse.actor(), self.pulse.lap.load(Relaxed));
        let ending = describe_exit(self.wait());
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
        Halt::Fault(Fault { cause, actor, lap, message, stack: Vec::new() })
    }

    pub fn forget_output(&mut self) {
        _ = self.errors.set_len(0).and_then(|()| io::Seek::rewind(&mut self.errors));
    }

    /// The last lines on its standard error.
    pub fn last_words(&self) -> Option<Vec<String>> {
        let length = self.errors.metadata().ok()?.len();
        let mut tail = vec![0; length.min(LAST_WORDS_BYTES) as usize];
        self.errors.read_exact_at(&mut tail, length.saturating_sub(LAST_WORDS_BYTES)).ok()?;
        let tail = String::from_utf8_lossy(&tail);
        // Indented lines are a backtrace, which would crowd out the message.
        let mut lines: Vec<&str> = tail.lines().filter(|l| l.starts_with(|c| c != ' ')).collect();
        lines.retain(|line| *line != "stack backtrace:" && !line.starts_with("note: "));
        lines.dedup();
        let last = &lines[lines.len().saturating_sub(LAST_WORDS_LINES)..];
        (!last.is_empty()).then(|| last.iter().map(|line| line.to_string()).collect())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.wait();
    }
}
