//! The one clock of a check.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::worker::effort::time_without_a_core;

/// Keeps sums of times from overflowing.
pub(crate) const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Tells the time. Tests pass in one that a scripted subject moves.
pub(crate) trait Clock {
    /// The time since the check began.
    fn now(&self) -> Duration;

    /// How much of that time the caller spent waiting for a core.
    fn waited(&self) -> Duration;

    fn sleep(&self, time: Duration);
}

pub(crate) struct SystemClock {
    started: Instant,
    waited_before: Duration,
}

impl SystemClock {
    pub fn start() -> Self {
        Self { started: Instant::now(), waited_before: time_without_a_core() }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn waited(&self) -> Duration {
        time_without_a_core().saturating_sub(self.waited_before)
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

/// A clock with a deadline, which also knows what the check would have taken on an idle machine.
pub(crate) struct Timer<'a> {
    clock: &'a dyn Clock,
    /// Every run is over by then. What is left of the deadline is for writing the report.
    end: Duration,
    /// Time before that end which is wanted for later, and whether runs are ended to keep it free.
    reserve: Cell<(Duration, bool)>,
    runners_waited: Cell<Duration>,
}

impl<'a> Timer<'a> {
    pub fn new(clock: &'a dyn Clock, deadline: Duration) -> Self {
        let for_the_report = (deadline / 8).min(Duration::from_secs(6));
        let end = deadline.min(FOREVER) - for_the_report;
        Self { clock, end, reserve: Cell::default(), runners_waited: Cell::default() }
    }

    pub fn now(&self) -> Duration {
        self.clock.now()
    }

    /// The time since the check began, less the time lost to other programs.
    pub fn work(&self) -> Duration {
        self.now().saturating_sub(self.clock.waited() + self.runners_waited.get())
    }

    pub(super) fn discount(&self, waited: Duration) {
        self.runners_waited.set(self.runners_waited.get() + waited);
    }

    pub fn left(&self) -> Duration {
        let (reserve, is_firm) = self.reserve.get();
        self.end.saturating_sub(self.now() + if is_firm { reserve } else { Duration::ZERO })
    }

    /// Within `work`, steps are planned as if the deadline were earlier by `reserve`.
    pub fn holding_back<T>(&self, reserve: Duration, work: impl FnOnce() -> T) -> T {
        self.reserve.set((reserve, false));
        let result = work();
        self.reserve.take();
        result
    }

    /// From now on the deadline really is earlier by the reserve.
    pub fn insist_on_the_reserve(&self) {
        self.reserve.update(|(reserve, _)| (reserve, true));
    }

    /// Lets real time pass, but not beyond the deadline.
    pub fn sleep(&self, time: Duration) {
        self.clock.sleep(time.min(self.left()));
    }

    pub fn is_over(&self) -> bool {
        self.left().is_zero()
    }

    /// The moment when this share of the time that is left now will be gone.
    pub fn after(&self, share: f64) -> Duration {
        let (left, (reserve, is_firm)) = (self.left(), self.reserve.get());
        let wanted = if is_firm { Duration::ZERO } else { reserve.min(left / 2) };
        self.now() + (left - wanted).mul_f64(share)
    }
}
