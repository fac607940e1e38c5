//! All the processes of a watched program: those with an agent, those that have ended, and those
//! that cannot be metered.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::link::{Event, Link};
use super::process::Process;
use super::{Glance, POLL, describe, signals};
use crate::explain::Symbols;
use crate::program::{command_of, obstacle};
use crate::render::process_name;
use crate::verdict::Demise;

/// A build starts thousands of processes. Of those that have ended, the ones that grew are kept, and
/// then the ones that lived longest.
const MOST_ENDED: usize = 16;
const MOST_UNMETERED: usize = 16;
/// A process that has no agent after this many rounds is taken to be without one.
const ROUNDS_TO_JOIN: u32 = 3;
const LONGEST_SCAN: Duration = Duration::from_secs(120);
const RISING_SHOWN: usize = 3;

/// A process without a meter.
pub(super) struct Unmetered {
    pub name: String,
    /// `None` if nothing is known but that its agent has not been heard from.
    pub cause: Option<String>,
}

/// What a watch has seen.
#[derive(Default)]
pub(super) struct Seen {
    /// The id of the process that was started.
    pub program: u32,
    pub processes: Vec<Process>,
    pub unmetered: BTreeMap<u32, Unmetered>,
    /// How many processes were metered, and how many of them too briefly.
    pub count: u32,
    pub brief: u32,
    /// How many were still running when the watch ended.
    pub running: usize,
}

pub(super) struct Processes {
    link: Link,
    /// By the number of their connection.
    running: BTreeMap<u64, Process>,
    /// Each with whether it grew.
    ended: Vec<(bool, Process)>,
    /// For each process without an agent, the rounds for which it has been so.
    silent: BTreeMap<u32, u32>,
    seen: Seen,
    /// For glances, by executable.
    symbols: BTreeMap<PathBuf, Symbols>,
}

impl Processes {
    pub fn new(link: Link, program: u32) -> Self {
        let (running, ended, silent, symbols) = Default::default();
        Self { link, running, ended, silent, seen: Seen { program, ..Seen::default() }, symbols }
    }

    /// Takes in what agents say for this long, and tells them what to do next.
    pub fn listen(&mut self, time: Duration) {
        self.hear_for(time);
        self.running.values_mut().for_each(Process::steer);
    }

    fn hear_for(&mut self, time: Duration) {
        let began = Instant::now();
        while let Some((id, event)) =
            time.checked_sub(began.elapsed()).and_then(|left| self.link.next(left))
        {
            self.hear(id, event);
        }
    }

    fn hear(&mut self, id: u64, event: Event) {
        match event {
            Event::Joined { pid, hello, socket } => match &hello.other_allocator {
                Some(file) => self.add_unmetered(pid, Some(obstacle::other_allocator(file))),
                None => {
                    self.seen.unmetered.remove(&pid);
                    self.seen.count += 1;
                    self.running.insert(id, Process::new(pid, hello, socket));
                }
            },
            Event::Told(tell) => _ = self.running.get_mut(&id).map(|process| process.hear(tell)),
            Event::Left => {
                let end = signals::ending().map_or(Demise::Finished, |_| Demise::Interrupted);
                self.running.remove(&id).into_iter().for_each(|process| self.retire(process, end));
            }
        }
    }

    fn retire(&mut self, mut process: Process, end: Demise) {
        process.hang_up(end);
        self.seen.brief += u32::from(!process.history.life(end).is_long_enough());
        let is_lost = |id| process.scans.get(id).is_some_and(|scan| scan.is_lost());
        let grew = process
            .growing()
            .iter()
            .any(|it| it.climb.stands_out || it.families.iter().any(is_lost));
        self.ended.push((grew, process));
        let program = self.seen.program;
        self.ended.sort_by_key(|(grew, it)| {
            std::cmp::Reverse((it.pid == program, *grew, it.history.laps))
        });
        if end == Demise::Finished {
            self.ended.truncate(MOST_ENDED);
        }
    }

    fn add_unmetered(&mut self, pid: u32, cause: Option<String>) {
        if self.seen.unmetered.len() < MOST_UNMETERED || pid == self.seen.program {
            let name = process_name(pid, &command_of(pid));
            self.seen.unmetered.insert(pid, Unmetered { name, cause });
        }
    }

    /// `family` is the program's processes, as the kernel lists them.
    pub fn look_for_unmetered(&mut self, family: &[u32]) {
        let joined: BTreeSet<u32> = self.running.values().map(|it| it.pid).collect();
        // One that has ended, and has not been waited for, has no command any more.
        let silent =
            family.iter().filter(|pid| !joined.contains(pid) && !command_of(**pid).is_empty());
        self.silent =
            silent.map(|pid| (*pid, self.silent.get(pid).map_or(1, |it| it + 1))).collect();
        for (pid, rounds) in self.silent.clone() {
            if rounds == ROUNDS_TO_JOIN && !self.seen.unmetered.contains_key(&pid) {
                self.add_unmetered(pid, obstacle::in_process(pid));
            }
        }
    }

    /// Whether the process that was started is certain to have no meter.
    pub fn is_blind_to_the_program(&self) -> bool {
        self.seen.unmetered.get(&self.seen.program).is_some_and(|it| it.cause.is_some())
    }

    pub fn glance(&mut self, time: Duration) -> Glance {
        let mut rising = Vec::new();
        for process in self.running.values() {
            rising.extend(describe::rising(process, &mut self.symbols));
        }
        rising.sort_by(|a, b| b.per_second.total_cmp(&a.per_second));
        rising.truncate(RISING_SHOWN);
        let resident = |it: &Process| it.history.resident.at(u32::MAX).amount;
        Glance {
            seconds: time.as_secs_f64(),
            live_bytes: self.running.values().map(|it| it.live_bytes).sum(),
            resident_bytes: self.running.values().map(resident).sum(),
            rising,
        }
    }

    /// Takes the last readings, and scans what still runs. `status` is the program's, if it has ended.
    pub fn finish(mut self, status: Option<ExitStatus>) -> Seen {
        self.hear_for(POLL);
        self.wait_for_scans();
        // After Ctrl-C the program may be tidying up already.
        if !signals::ending().is_some_and(|signal| signal.is_from_terminal) {
            self.running.values_mut().for_each(Process::scan);
            self.wait_for_scans();
        }
        self.seen.running = self.running.len();
        let end = signals::ending().map_or(Demise::None, |_| Demise::Interrupted);
        for process in std::mem::take(&mut self.running).into_values() {
            self.retire(process, end);
        }
        let was_killed =
            status.is_some_and(|it| it.signal().is_some()) && signals::ending().is_none();
        for (_, process) in &mut self.ended {
            if was_killed && process.pid == self.seen.program {
                process.end = Demise::Killed;
            }
        }
        Seen { processes: self.ended.into_iter().map(|(_, it)| it).collect(), ..self.seen }
    }

    fn wait_for_scans(&mut self) {
        let began = Instant::now();
        while self.running.values().any(Process::is_being_scanned)
            && began.elapsed() < LONGEST_SCAN
            && !signals::is_impatient()
        {
            self.hear_for(POLL);
        }
    }
}
