//! Lets the subject's own threads catch up.
//!
//! Laps can outrun a thread that frees on their behalf, above all on a busy machine, and its
//! backlog would read as growth. A thread that leaks must get to run, too. So what ends the wait
//! for a thread is the processor time that it has had, which load does not change.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::meter::clock::Mover;
use crate::meter::process::{self, Thread};
use crate::meter::{self, clock, threads};

/// No backlog is longer than this many laps, so it stops growing well before the horizon.
const LONGEST_GAP: u32 = 128;
/// Threads that are still busy after this much processor time, and have freed nothing in it, are
/// spinning. Each must have had its own share, or one that spins would hide one that is starved.
const MOST_WORK: Duration = Duration::from_millis(20);
const LEAST_SHARE: Duration = Duration::from_millis(2);
/// The clock is moved in ticks for a thread that frees a little on each, until so many in a row have
/// freed nothing.
const IDLE_TICKS: u32 = 2;
/// With this much per lap, a thread that wakes every second does so in the horizon's last window.
const PACE: Duration = Duration::from_micros(500);

pub(super) struct Settler {
    /// Whether some thread may wake by itself, in a way that moving the clock does not hasten.
    has_unseen_timers: bool,
    /// The time and lap from which the pace is kept.
    pace: Option<(Instant, u32)>,
    /// How far the clock had been moved when the threads last settled.
    moved: Duration,
}

impl Settler {
    pub fn new() -> Self {
        Self { has_unseen_timers: false, pace: None, moved: Duration::ZERO }
    }

    /// Each of the first laps, and then four times in each doubling window.
    pub fn is_due(lap: u32) -> bool {
        lap.is_multiple_of((lap.next_power_of_two() / 8).clamp(1, LONGEST_GAP))
    }

    /// Returns whether there was any thread to wait for.
    pub fn settle(&mut self, clock: &mut Mover) -> bool {
        self.has_unseen_timers = false;
        if process::thread_count().is_none_or(|count| count <= 1) {
            return false;
        }
        let mut threads = await_idle_threads();
        if clock.moved().monotonic > self.moved {
            if tick_while_memory_falls(clock) {
                threads = await_idle_threads();
            }
            self.moved = clock.moved().monotonic;
        }
        self.has_unseen_timers = self.pace.is_some() && threads.into_iter().any(is_on_unseen_timer);
        true
    }

    pub fn pace_from(&mut self, lap: u32, is_paced: bool, clock: &mut Mover) {
        self.pace = is_paced.then(|| (Instant::now(), lap));
        if is_paced {
            self.settle(clock);
        }
    }

    /// Gives real time to a timer that the hooks cannot see, such as a `timerfd`.
    pub fn keep_pace(&self, lap: u32) {
        if let Some((since, first)) = self.pace
            && self.has_unseen_timers
        {
            // The whole pace is counted, since how much of it is left to sleep depends on load.
            clock::count_sleep(PACE);
            std::thread::sleep((PACE * (lap - first)).saturating_sub(since.elapsed()));
        }
    }
}

/// Whether none of the subject's threads can run before its next call.
pub(super) fn is_at_a_standstill() -> bool {
    let is_stuck = |thread: Thread| meter::is_test_runner(thread.id) || thread.waits_for_a_thread();
    // One thread may hand work to another that was already looked at, so look twice.
    (0..2).all(|_| process::other_threads().into_iter().all(is_stuck))
}

/// Waits until the other threads are asleep or spinning, and returns them.
fn await_idle_threads() -> Vec<Thread> {
    let (mut pause, mut effort) = (Duration::from_micros(20), None);
    loop {
        let threads = process::other_threads();
        let busy = || threads.iter().filter(|it| it.is_busy()).map(|it| it.id).collect::<Vec<_>>();
        // One thread may hand work to another that was already looked at, so look twice.
        let Some(busy) = (0..2).map(|_| busy()).find(|busy| !busy.is_empty()) else {
            return threads;
        };
        let so_far = effort.get_or_insert_with(Effort::from_now);
        if so_far.is_enough(&busy) {
            let next = Effort::from_now();
            if next.live_bytes >= so_far.live_bytes {
                return threads;
            }
            *so_far = next;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(1));
    }
}

/// The processor time that the other threads have had since some moment.
struct Effort {
    started: Instant,
    live_bytes: i64,
    together: Duration,
    /// What each thread had used when it was first seen to be busy.
    each: HashMap<i32, Duration>,
}

impl Effort {
    fn from_now() -> Self {
        Self {
            started: Instant::now(),
            live_bytes: meter::live_bytes_now(),
            together: process::time_on_other_threads(),
            each: HashMap::new(),
        }
    }

    fn is_enough(&mut self, busy: &[i32]) -> bool {
        let together = process::time_on_other_threads().saturating_sub(self.together);
        let mut is_enough = together > MOST_WORK;
        for &thread in busy {
            let used = threads::processor_time(thread);
            // A subject may start short threads without end, so a late one is not waited for.
            if together <= MOST_WORK {
                self.each.entry(thread).or_insert(used);
            }
            let before = self.each.get(&thread);
            is_enough &= before.is_none_or(|before| used.saturating_sub(*before) > LEAST_SHARE);
        }
        is_enough || self.started.elapsed() > threads::LONGEST_STARVATION
    }
}

/// Ends the waits that are due, and goes on while that frees memory. A thread that takes one item
/// from a queue on each tick has had far fewer ticks than the moved time holds.
///
/// Returns whether any thread was woken.
fn tick_while_memory_falls(clock: &mut Mover) -> bool {
    let (mut lowest, mut idle_ticks) = (meter::live_bytes_now(), 0);
    if !clock.end_due_waits() {
        return false;
    }
    loop {
        let live_bytes = meter::live_bytes_now();
        idle_ticks = if live_bytes < lowest { 0 } else { idle_ticks + 1 };
        lowest = lowest.min(live_bytes);
        if idle_ticks == IDLE_TICKS {
            return true;
        }
        clock.tick();
    }
}

fn is_on_unseen_timer(thread: Thread) -> bool {
    let is_in_unseen_wait =
        || !clock::can_wake(thread.id) && !thread.is_busy() && !thread.waits_for_a_thread();
    if meter::is_test_runner(thread.id) || !is_in_unseen_wait() {
        return false;
    }
    // A thread that polls may have been between two waits, so look again. It is in the same
    // wait throughout only if it has not gone to sleep anew.
    let sleeps = thread.sleeps();
    sleeps.is_some() && is_in_unseen_wait() && thread.sleeps() == sleeps
}
