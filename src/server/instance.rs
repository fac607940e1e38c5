//! One server that has been started: its processes, and whether they are at work.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::time::{Duration, Instant};

use super::agents::{AgentId, Agents};
use super::port::{self, Port};
use crate::agent::protocol::Role;
use crate::meter::process::{self, Thread};
use crate::program::{self, Door, command_of, family_of, obstacle};
use crate::render::process_name;
use crate::subject::Kept;

/// What stands for the port in the program's arguments.
pub(super) const PORT: &str = "{port}";
const POLL: Duration = Duration::from_millis(10);
/// The time that a server gets to tidy up, before it is killed.
const GRACE: Duration = Duration::from_secs(3);
/// A process that has no agent after this long is taken to be without one.
const TIME_TO_JOIN: Duration = Duration::from_secs(3);
/// A server that is still busy, but has not grown for this long, has a thread that spins.
const TIME_TO_LOAD: Duration = Duration::from_secs(1);
/// One that uses less than this share of a processor is not starting any more.
const IDLE_SHARE: f64 = 0.02;
const AGENTS_THREADS: usize = 2;
const LINES_SHOWN: usize = 8;

pub(super) struct Instance {
    pub program: Kept,
    pub agents: Agents,
    pub address: SocketAddr,
    /// Its processes, when they were last listed.
    pub family: Vec<u32>,
    /// Those that had the port open when it had started.
    listeners: Vec<u32>,
    /// Whether it may still be loading its model. Many answer 503 until then.
    pub may_be_loading: bool,
    /// Whether it has failed, so that it is not worth asking to end.
    pub is_broken: bool,
    port: Port,
}

impl Instance {
    /// Returns once it listens and is idle. It may be idle for `patience` before it listens.
    pub fn start(
        (words, variables): (&[OsString], &[(&str, &str)]),
        patience: Duration,
        within: Duration,
    ) -> Result<Self, String> {
        let (port, door, began) = (Port::free()?, Door::open(Role::Check)?, Instant::now());
        let words: Vec<_> = words.iter().map(|word| with_port(word, port.number)).collect();
        let mut command = program::command(&words, &door.address)?;
        // Lines that wait in Python's buffer would be lost in a crash, and be read as growth.
        command.env("PORT", port.number.to_string()).env("PYTHONUNBUFFERED", "1");
        command.envs(variables.iter().copied());
        let mut this = Self {
            program: Kept::spawn(command)
                .map_err(|why| format!("the server cannot be started: {why}"))?,
            agents: Agents::behind(door)?,
            address: ([127, 0, 0, 1], port.number).into(),
            family: Vec::new(),
            listeners: Vec::new(),
            may_be_loading: true,
            is_broken: true,
            port,
        };
        let started = this.await_port(patience, within);
        let started =
            started.and_then(|()| this.await_rest(within.saturating_sub(began.elapsed())));
        this.is_broken = started.is_err();
        started.map_err(|why| match this.program.last_words(LINES_SHOWN) {
            nothing if nothing.is_empty() => format!("{why}. It printed nothing"),
            lines => format!("{why}. Its last output: {}", lines.trim_start().replace('\n', " | ")),
        })?;
        this.program.forget_output();
        Ok(this)
    }

    fn await_port(&mut self, patience: Duration, within: Duration) -> Result<(), String> {
        let (began, mut at_work) = (Instant::now(), (Instant::now(), Duration::ZERO));
        loop {
            self.look_around();
            if let Some(address) = self.port.answers_at() {
                self.address = address;
                return Ok(());
            } else if self.program.has_ended() {
                return Err(format!("the server {} before it listened", self.program.finish()));
            }
            let worked = self.time_running_and_queued().0;
            if worked.abs_diff(at_work.1) > patience.mul_f64(IDLE_SHARE) {
                at_work = (Instant::now(), worked);
            }
            if at_work.0.elapsed() > patience {
                return Err(self.never_listened(began.elapsed(), "--call-timeout"));
            } else if began.elapsed() > within {
                return Err(self.never_listened(within, "--deadline"));
            }
            std::thread::sleep(POLL);
        }
    }

    fn never_listened(&self, waited: Duration, flag: &str) -> String {
        let (port, seconds) = (self.port.number, waited.as_secs());
        let how = format!("pass it `{PORT}` as an argument, or have it read the variable PORT");
        match self.family.iter().flat_map(|pid| port::listened_on_by(*pid)).next() {
            Some(other) if other != port => {
                format!("the server listens on port {other}, and not on {port}: {how}")
            }
            _ => format!(
                "the server did not listen on 127.0.0.1:{port} within {seconds} s: {how}, or raise {flag}"
            ),
        }
    }

    /// A server may listen before it has loaded its model, or started all its workers.
    fn await_rest(&mut self, within: Duration) -> Result<(), String> {
        let (began, mut largest, mut idle_looks) = (Instant::now(), (Instant::now(), 0), 0);
        while idle_looks < 3 && began.elapsed() < within {
            std::thread::sleep(POLL);
            self.look_around();
            if self.program.has_ended() {
                return Err(format!("the server {} before any request", self.program.finish()));
            }
            let size: u64 = self.family.iter().filter_map(|it| process::resident_bytes(*it)).sum();
            if size > largest.1 {
                largest = (Instant::now(), size);
            }
            let may_join = |pid: &u32| {
                !self.agents.refused.contains_key(pid) && obstacle::in_process(*pid).is_none()
            };
            let is_awaited = largest.0.elapsed() < TIME_TO_JOIN && self.unmetered().any(may_join);
            let is_loading = largest.0.elapsed() < TIME_TO_LOAD && self.is_busy();
            idle_looks = if is_awaited || is_loading { 0 } else { idle_looks + 1 };
        }
        let listens = |pid: &u32| port::listened_on_by(*pid).contains(&self.port.number);
        self.listeners = self.family.iter().copied().filter(listens).collect();
        if self.listeners.iter().any(|pid| self.agents.has(*pid)) {
            return Ok(());
        }
        Err(match self.listeners.first() {
            Some(pid) => format!("the server cannot be metered: {}", self.obstacle_in(*pid)),
            None => "the port is served by a process that the program did not start, as in a \
                     container: run leakproof where the server runs"
                .into(),
        })
    }

    /// Lists its processes anew, and returns the agents that have joined since the last time.
    pub fn look_around(&mut self) -> Vec<AgentId> {
        self.list_processes();
        self.agents.admit(|| family_of(self.program.keeper()))
    }

    pub fn list_processes(&mut self) {
        self.family = family_of(self.program.keeper()).split_off(1);
    }

    /// Whether one of the processes that served requests has ended since this was last asked.
    pub fn has_lost_a_listener(&mut self) -> bool {
        self.listeners.extract_if(.., |pid| command_of(*pid).is_empty()).count() > 0
    }

    /// Without those of the agents, and without the first of each process.
    pub fn further_threads(&self) -> usize {
        let further =
            |pid: &u32| process::threads_of(*pid).len().saturating_sub(1 + AGENTS_THREADS);
        self.family.iter().map(further).sum()
    }

    fn unmetered(&self) -> impl Iterator<Item = &u32> {
        // One that has ended, and has not been waited for, has no command any more.
        self.family.iter().filter(|pid| !self.agents.has(**pid) && !command_of(**pid).is_empty())
    }

    fn obstacle_in(&self, pid: u32) -> String {
        let known = self.agents.refused.get(&pid).cloned().or_else(|| obstacle::in_process(pid));
        known.unwrap_or_else(|| "nothing was heard from the library that is preloaded".into())
    }

    /// Each process whose memory cannot all be seen, in words.
    pub fn blind_spots(&self) -> Vec<String> {
        let unmetered = self.unmetered().map(|pid| (*pid, self.obstacle_in(*pid)));
        let managed = self.family.iter().filter_map(|it| Some((*it, obstacle::own_heap(*it)?)));
        let words = |(pid, why)| {
            format!("{} was not metered in full: {why}", process_name(pid, &command_of(pid)))
        };
        unmetered.chain(managed).map(words).collect()
    }

    pub fn threads(&self) -> impl Iterator<Item = Thread> {
        self.family.iter().flat_map(|pid| process::threads_of(*pid))
    }

    fn is_busy(&self) -> bool {
        self.threads().any(Thread::is_busy)
    }

    /// Waits until all its threads sleep, but for no longer than `most`, since one may spin.
    pub fn await_idle(&self, most: Duration) {
        let began = Instant::now();
        // One thread may hand work to another that was already looked at, so look twice.
        while (0..2).any(|_| self.is_busy()) && began.elapsed() < most {
            std::thread::sleep((began.elapsed() / 4).min(POLL));
        }
    }

    /// Summed over the threads that it has now.
    pub fn time_running_and_queued(&self) -> (Duration, Duration) {
        let times = self.threads().filter_map(Thread::time_running_and_queued);
        times.fold(Default::default(), |sum, one| (sum.0 + one.0, sum.1 + one.1))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if !self.is_broken {
            self.program.ask_to_end(GRACE);
        }
    }
}

fn with_port(word: &OsString, port: u16) -> OsString {
    let (mut rest, mut bytes) = (word.as_bytes(), Vec::new());
    while let Some(at) = rest.windows(PORT.len()).position(|it| it == PORT.as_bytes()) {
        bytes.extend(rest[..at].iter().chain(port.to_string().as_bytes()));
        rest = &rest[at + PORT.len()..];
    }
    OsString::from_vec([&bytes, rest].concat())
}
