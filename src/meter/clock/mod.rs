//! The subject's clock, which a runner can move forward.
//!
//! A cache whose entries expire after a minute looks like a leak for that minute. So the subject
//! reads real time plus an offset, and a runner adds to the offset between laps. The harness
//! always reads real time.

// Without the hooks nothing reads this clock, and it only ever reports that it is unused.
#![cfg_attr(not(c_hooks), allow(dead_code))]

mod mover;
#[cfg(c_hooks)]
pub(super) mod timer;
#[cfg(c_hooks)]
mod waiters;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::pages::place_of;
use super::{context, hooks};
pub(crate) use mover::Mover;

/// The clocks that are moved. Those of one kind share an offset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Monotonic,
    /// The clocks that tell the date.
    Wall,
}

impl Kind {
    /// How far the subject's clocks of this kind are ahead, in nanoseconds.
    fn offset(self) -> &'static AtomicU64 {
        static OFFSETS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
        &OFFSETS[self as usize]
    }
}

static IS_USED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
static SLEPT: AtomicU64 = AtomicU64::new(0);

/// Forgets what the process did with its clocks before the run.
pub(super) fn start() {
    IS_USED.iter().for_each(|flag| flag.store(false, Relaxed));
    SLEPT.store(0, Relaxed);
}

/// Where [`start`] forgets.
pub(super) fn places() -> [std::ops::Range<usize>; 2] {
    [place_of(&IS_USED), place_of(&SLEPT)]
}

/// Whether the subject has read a clock, or waited on a timer, since the run began.
pub(crate) fn is_used() -> bool {
    IS_USED.iter().any(|flag| flag.load(Relaxed)) || waiters::any(|_| true)
}

/// Whether it has read the date, or waited until one.
pub(crate) fn is_wall_clock_used() -> bool {
    IS_USED[Kind::Wall as usize].load(Relaxed)
}

/// Whether the thread with this id is in a wait that moving the clock can end.
pub(crate) fn can_wake(thread: i32) -> bool {
    waiters::any(|waiter| waiter == thread)
}

/// How long the subject's calls have asked to sleep since the run began. A timed wait counts if
/// it ran out. The subject's own threads do not count, since no lap waits for their sleep.
pub(crate) fn slept() -> Duration {
    Duration::from_nanos(SLEPT.load(Relaxed))
}

/// Adds to [`slept`].
pub(crate) fn count_sleep(length: Duration) {
    SLEPT.fetch_add(nanoseconds(length), Relaxed);
}

/// How far ahead the calling thread's clocks are, in nanoseconds, or `None` if it is not the
/// subject that asks. A child that the subject forks keeps the offset, or its time would go back.
#[inline]
pub(super) fn consult(kind: Kind) -> Option<u64> {
    let offset = kind.offset().load(SeqCst);
    if offset == 0 && !hooks::is_on() || !context::with(context::Context::is_subject) {
        return None;
    }
    // PERF: threads that only read the flag can share its cache line.
    if !IS_USED[kind as usize].load(Relaxed) {
        IS_USED[kind as usize].store(true, Relaxed);
    }
    Some(offset)
}

fn nanoseconds(length: Duration) -> u64 {
    u64::try_from(length.as_nanos()).unwrap_or(u64::MAX)
}

/// Without the hooks, no wait is ever seen.
#[cfg(not(c_hooks))]
mod waiters {
    pub fn any(_: impl Fn(i32) -> bool) -> bool {
        false
    }

    pub fn soonest(_: super::Kind) -> Option<std::time::Duration> {
        None
    }

    pub fn end_due(_: std::time::Duration) -> bool {
        false
    }
}
