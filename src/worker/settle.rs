//! Lets the subject's own threads catch up.
//!
//! Laps can outrun a thread that frees on their behalf, above all on a busy machine, and its
//! backlog would read as growth. A thread that leaks must get to run, too.

use std::time::{Duration, Instant};

use crate::meter::process;

/// No backlog is longer than this many laps, so it stops growing well before the horizon.
const LONGEST_GAP: u32 = 128;
/// A thread that is still busy after this much processor time is spinning, not catching up.
const MOST_WORK: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// With this much per lap, a thread that wakes every second does so in the horizon's last window.
const PACE: Duration = Duration::from_micros(500);

pub(super) struct Settler {
    /// Whether some thread may wake by itself.
    has_timers: bool,
    /// The time and lap from which the pace is kept.
    pace: Option<(Instant, u32)>,
}

impl Settler {
    pub fn new() -> Self {
        Self { has_timers: false, pace: None }
    }

    /// Each of the first laps, and then four times in each doubling window.
    pub fn is_due(lap: u32) -> bool {
        lap.is_multiple_of((lap.next_power_of_two() / 8).clamp(1, LONGEST_GAP))
    }

    pub fn settle(&mut self) {
        self.has_timers = false;
        if process::thread_count().is_none_or(|count| count <= 1) {
            return;
        }
        let (started, worked) = (Instant::now(), process::time_on_other_threads());
        let mut pause = Duration::from_micros(20);
        loop {
            let threads = process::other_threads();
            // One thread may hand work to another that was already looked at, so look twice.
            let is_idle = (0..2).all(|_| !threads.iter().any(|thread| thread.is_busy()));
            if is_idle
                || process::time_on_other_threads().saturating_sub(worked) > MOST_WORK
                || started.elapsed() > LONGEST_WAIT
            {
                let may_wake = |t: &process::Thread| !t.waits_for_a_thread() && t.name().is_some();
                self.has_timers = self.pace.is_some() && threads.iter().any(may_wake);
                return;
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(1));
        }
    }

    pub fn pace_from(&mut self, lap: u32, is_paced: bool) {
        self.pace = is_paced.then(|| (Instant::now(), lap));
        if is_paced {
            self.settle();
        }
    }

    pub fn keep_pace(&self, lap: u32) {
        if let Some((since, first)) = self.pace
            && self.has_timers
        {
            std::thread::sleep((PACE * (lap - first)).saturating_sub(since.elapsed()));
        }
    }
}
