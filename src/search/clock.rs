//! The time budgets. `time` is for new cases; suspects and shrinking have their own.

use std::time::{Duration, Instant};

const LEAST_BUDGET: Duration = Duration::from_secs(30);
/// Keeps sums of times from overflowing.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub(super) struct Clock {
    started: Instant,
    time: Duration,
    /// Spent on suspects, and so not taken from `time`.
    excused: Duration,
    spent_confirming: Duration,
}

impl Clock {
    pub fn start(time: Duration) -> Self {
        let (excused, spent_confirming) = (Duration::ZERO, Duration::ZERO);
        Self { started: Instant::now(), time: time.min(FOREVER), excused, spent_confirming }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The moment when this share of the time for cases is gone.
    pub fn at(&self, share: f64) -> Instant {
        self.started + self.excused + self.time.mul_f64(share)
    }

    pub fn share_spent(&self) -> f64 {
        let spent = self.elapsed().saturating_sub(self.excused);
        if spent < self.time { spent.div_duration_f64(self.time) } else { 1.0 }
    }

    pub fn is_past(&self, share: f64) -> bool {
        Instant::now() >= self.at(share)
    }

    /// The moment when this share of the time for cases will have passed, from now.
    pub fn after(&self, share: f64) -> Instant {
        Instant::now() + self.time.mul_f64(share)
    }

    /// Records time spent on a suspect, and whether it turned out to be no finding.
    pub fn excuse(&mut self, time: Duration, was_cleared: bool) {
        self.excused += time;
        if was_cleared {
            self.spent_confirming += time;
        }
    }

    /// What is left of the budget that all suspects share.
    pub fn confirm_deadline(&self) -> Instant {
        Instant::now() + (self.time.max(LEAST_BUDGET) * 2).saturating_sub(self.spent_confirming)
    }

    /// Each finding gets this anew.
    pub fn shrink_deadline(&self) -> Instant {
        Instant::now() + self.time.max(LEAST_BUDGET)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_spent_on_suspects_is_not_taken_from_the_search() {
        let (mut clock, hour) = (Clock::start(Duration::from_secs(60)), Duration::from_secs(3600));
        let end = clock.at(1.0);
        clock.excuse(hour, false);
        assert_eq!((clock.at(1.0), clock.spent_confirming), (end + hour, Duration::ZERO));
        clock.excuse(hour, true);
        assert_eq!((clock.at(1.0), clock.spent_confirming), (end + hour * 2, hour));
    }
}
