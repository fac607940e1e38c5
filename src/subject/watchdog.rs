//! Tells a call that hangs from one that is only slow.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::launch::POLL;
use crate::meter::process;
use crate::worker::pulse::Pulse;

/// The harness's own work between calls, such as a scan, has no limit of the user's.
const HARNESS_LIMIT: Duration = Duration::from_secs(600);

/// How often the scheduler's accounts are read during one call.
const ACCOUNTING: Duration = Duration::from_millis(40);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub call: Duration,
    /// How long every thread must have waited for another. Only a signal could end such a wait,
    /// so there is no need to sit out the time limit.
    pub deadlock: Duration,
}

pub(super) struct Watchdog {
    patience: Patience,
    beat: u32,
    looked: Instant,
    stall: Stall,
    /// Each thread's id and number of sleeps, if all are waiting, and for how long that has held.
    waiting: Option<(Vec<(i32, u64)>, Duration)>,
}

impl Watchdog {
    pub fn new(patience: Patience, pulse: &Pulse) -> Self {
        let beat = pulse.beat.load(Relaxed);
        Self { patience, beat, looked: Instant::now(), stall: Stall::default(), waiting: None }
    }

    pub fn is_due(&self) -> bool {
        self.looked.elapsed() >= POLL
    }

    /// Says what is wrong, if the runner hangs.
    pub fn look(&mut self, pulse: &Pulse) -> Option<String> {
        // Time in which the parent itself did not run, as on a suspended machine, is not counted.
        let passed = std::mem::replace(&mut self.looked, Instant::now()).elapsed().min(POLL * 10);
        if std::mem::replace(&mut self.beat, pulse.beat.load(Relaxed)) != self.beat {
            (self.stall, self.waiting) = (Stall::default(), None);
            return None;
        }
        self.stall.lengthen(passed, pulse.runner.load(Relaxed));
        let limit = if pulse.actor().is_some() { self.patience.call } else { HARNESS_LIMIT };
        if self.stall.own_time > limit {
            return Some(format!("did not return within {limit:?}"));
        }
        self.waiting =
            all_waiting(pulse.runner.load(Relaxed)).map(|now| match self.waiting.take() {
                Some((before, held)) if before == now => (now, held + passed),
                _ => (now, Duration::ZERO),
            });
        let is_deadlock = self.waiting.as_ref().is_some_and(|w| w.1 >= self.patience.deadlock);
        is_deadlock.then(|| "deadlocked: every thread waits for another, with no time limit".into())
    }
}

/// The time since a call last began or ended, and how the runner's threads spent it.
#[derive(Default)]
struct Stall {
    /// The time since the accounts were last read.
    unaccounted: Duration,
    /// Each thread's time running and time queued for a core, when they were last read.
    threads: Option<BTreeMap<i32, (Duration, Duration)>>,
    spent: Spent,
    /// The least that the call would have taken so far on an idle machine.
    own_time: Duration,
}

impl Stall {
    fn lengthen(&mut self, passed: Duration, runner: u32) {
        self.unaccounted += passed;
        if self.unaccounted < ACCOUNTING && self.threads.is_some() {
            return;
        }
        let threads = process::threads_of(runner);
        let times = threads.iter().filter_map(|t| Some((t.id, t.time_running_and_queued()?)));
        let (now, passed) = (times.collect(), std::mem::take(&mut self.unaccounted));
        let before = self.threads.replace(now);
        let (Some(before), Some(now)) = (before, &self.threads) else { return };
        self.spent.wall += passed;
        for (id, (running, queued)) in now {
            let (had_run, had_queued) = before.get(id).copied().unwrap_or_default();
            self.spent.running += running.saturating_sub(had_run);
            self.spent.queued += queued.saturating_sub(had_queued);
        }
        // A wait for a core that is still going on is not in the accounts yet. A kernel that keeps
        // no accounts shows only zeros.
        let is_still_queued = |thread: &process::Thread| {
            let times = now.get(&thread.id).filter(|(running, _)| !running.is_zero());
            times.is_some() && times == before.get(&thread.id) && thread.is_runnable()
        };
        if self.spent.running >= self.spent.wall || !threads.iter().any(is_still_queued) {
            self.own_time = self.spent.on_this_machine_if_idle();
        }
    }
}

static CORES: LazyLock<u32> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32));

/// Time on the wall clock, and the sums over all threads within it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    pub wall: Duration,
    pub running: Duration,
    pub queued: Duration,
}

impl Spent {
    pub fn on_this_machine_if_idle(self) -> Duration {
        self.on_an_idle_machine(*CORES)
    }

    /// Waiting for a core does not count. But threads that spin also wait for each other, so the
    /// answer is never less than their work shared among all cores.
    fn on_an_idle_machine(self, cores: u32) -> Duration {
        self.wall.saturating_sub(self.queued).max(self.running / cores).min(self.wall)
    }
}

fn all_waiting(runner: u32) -> Option<Vec<(i32, u64)>> {
    let threads = process::threads_of(runner).into_iter();
    let waiting = threads.map(|t| t.waits_for_a_thread().then(|| Some((t.id, t.sleeps()?)))?);
    waiting.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_for_a_core_is_not_the_calls_own_time() {
        for (what, [wall, running, queued], expected) in [
            ("asleep", [60, 0, 0], 60),
            ("computing on an idle machine", [60, 60, 0], 60),
            ("computing on a busy machine", [60, 10, 50], 10),
            ("asleep for a while on a busy machine", [60, 10, 20], 40),
            ("four threads on a busy machine", [60, 40, 200], 10),
            ("more spinning threads than cores", [60, 240, 2000], 60),
        ] {
            let [wall, running, queued] = [wall, running, queued].map(Duration::from_secs);
            let own_time = Spent { wall, running, queued }.on_an_idle_machine(4);
            assert_eq!(own_time, Duration::from_secs(expected), "{what}");
        }
    }
}
