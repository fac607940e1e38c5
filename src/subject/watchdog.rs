//! Tells a call that hangs from one that is only slow.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::launch::POLL;
use crate::meter::process;
use crate::worker::pulse::Pulse;

/// The harness's own work between calls, such as a scan, has no limit of the user's.
const HARNESS_LIMIT: Duration = Duration::from_secs(600);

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
    still_for: Duration,
    /// Each thread's id and number of sleeps, if all are waiting, and for how long that has held.
    waiting: Option<(Vec<(i32, u64)>, Duration)>,
}

impl Watchdog {
    pub fn new(patience: Patience, pulse: &Pulse) -> Self {
        let beat = pulse.beat.load(Relaxed);
        Self { patience, beat, looked: Instant::now(), still_for: Duration::ZERO, waiting: None }
    }

    pub fn is_due(&self) -> bool {
        self.looked.elapsed() >= POLL
    }

    /// Says what is wrong, if the runner hangs.
    pub fn look(&mut self, pulse: &Pulse) -> Option<String> {
        // Time in which the parent itself did not run, as on a suspended machine, is not counted.
        let passed = std::mem::replace(&mut self.looked, Instant::now()).elapsed().min(POLL * 10);
        if std::mem::replace(&mut self.beat, pulse.beat.load(Relaxed)) != self.beat {
            (self.still_for, self.waiting) = (Duration::ZERO, None);
            return None;
        }
        self.still_for += passed;
        let limit = if pulse.actor().is_some() { self.patience.call } else { HARNESS_LIMIT };
        if self.still_for > limit {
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

fn all_waiting(runner: u32) -> Option<Vec<(i32, u64)>> {
    let threads = process::threads_of(runner).into_iter();
    let waiting = threads.map(|t| t.waits_for_a_thread().then(|| Some((t.id, t.sleeps()?)))?);
    waiting.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}
