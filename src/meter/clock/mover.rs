//! Moves the subject's clocks for a runner, and wakes the threads whose waits that makes due.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::{Kind, nanoseconds, waiters};
use crate::readings::{ClockStep, MOST_WALL_CLOCK_OFFSET, Span};

/// Waking threads costs far more than a lap may, so it is done once in this much moved time.
const BETWEEN_WAKINGS: Duration = Duration::from_millis(500);
/// A thread whose waits are shorter than this is polling, and is woken only in one waking of so many.
const POLLING: Duration = Duration::from_millis(10);
const WAKINGS_PER_POLL: u32 = 3;
/// The step for a thread that frees a little on each tick of its timer.
const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Mover {
    /// The sum of all moves.
    moved: Span,
    /// The sum of the laps' steps of the wall clock. Ticks borrow from later laps, so that the
    /// wall clock's allowance lasts to the horizon.
    wall_steps: Duration,
    /// The real time that the subject has not been shown.
    hidden: Duration,
    gentleness: u32,
    last_waking: Duration,
    wakings: u32,
}

impl Mover {
    pub fn moved(&self) -> Span {
        self.moved
    }

    /// Moves the clocks after a lap. Threads that are woken have done their work when it returns.
    pub fn step(&mut self, ClockStep { per_lap, gentleness }: ClockStep) {
        (self.gentleness, self.wall_steps) = (gentleness, self.wall_steps + per_lap.wall);
        self.move_to(self.moved.monotonic + per_lap.monotonic, self.wall_steps);
        if self.moved.monotonic - self.last_waking >= BETWEEN_WAKINGS / gentleness {
            (self.last_waking, self.wakings) = (self.moved.monotonic, self.wakings + 1);
            let wakes_all = self.wakings.is_multiple_of(WAKINGS_PER_POLL);
            waiters::end_due(if wakes_all { Duration::ZERO } else { POLLING });
        }
    }

    /// Moves the clocks a little without a lap. The wall clock goes only as far as a wait needs.
    pub fn tick(&mut self) {
        let tick = TICK / self.gentleness.max(1);
        let needed = waiters::soonest(Kind::Wall).filter(|left| *left <= tick);
        self.move_to(self.moved.monotonic + tick, self.moved.wall + needed.unwrap_or_default());
        self.end_due_waits();
    }

    /// Ends every timed wait that is due, and lets its thread work. Returns whether there was one.
    pub fn end_due_waits(&self) -> bool {
        waiters::end_due(Duration::ZERO)
    }

    /// Takes a pause of the harness's off the clocks, as far as they are ahead. Nothing may have
    /// read them during it, or their time would go back.
    pub fn hide(&mut self, pause: Duration) {
        self.hidden = (self.hidden + pause).min(self.moved.wall);
        self.publish();
    }

    fn move_to(&mut self, monotonic: Duration, wall: Duration) {
        self.moved = Span { monotonic, wall: wall.clamp(self.moved.wall, MOST_WALL_CLOCK_OFFSET) };
        self.publish();
    }

    fn publish(&self) {
        let Span { monotonic, wall } = self.moved;
        for (kind, moved) in [(Kind::Monotonic, monotonic), (Kind::Wall, wall)] {
            kind.offset().store(nanoseconds(moved.saturating_sub(self.hidden)), SeqCst);
        }
    }
}
