//! The time for new cases. It is counted as an idle machine would spend it, so a busy one runs the
//! same cases and only takes longer.

use std::time::Duration;

use super::tuning::CLEARED_LEADS;
use crate::subject::{FOREVER, Timer};

pub(super) struct Budget<'a> {
    timer: &'a Timer<'a>,
    time: Duration,
    /// The timer's work that is not taken from `time`.
    excused: Duration,
    /// The time that leads have taken from it.
    spent_on_leads: Duration,
}

impl<'a> Budget<'a> {
    pub fn new(timer: &'a Timer<'a>, time: Duration) -> Self {
        Self {
            timer,
            time: time.min(FOREVER),
            excused: timer.work(),
            spent_on_leads: Duration::ZERO,
        }
    }

    /// This share of the whole time.
    pub fn share(&self, share: f64) -> Duration {
        self.time.mul_f64(share)
    }

    fn spent(&self) -> Duration {
        self.timer.work().saturating_sub(self.excused)
    }

    pub fn share_spent(&self) -> f64 {
        self.spent().div_duration_f64(self.time).min(1.0)
    }

    /// How long it is until this share of the time is gone.
    pub fn left_until(&self, share: f64) -> Duration {
        self.share(share).saturating_sub(self.spent())
    }

    pub fn is_past(&self, share: f64) -> bool {
        self.left_until(share).is_zero()
    }

    /// Accounts for an investigation that has just ended. One that found something costs the search
    /// nothing, and those that were cleared cost it no more than [`CLEARED_LEADS`] together.
    pub fn account_for(&mut self, work: Duration, found_something: bool) {
        let room = self.share(CLEARED_LEADS).saturating_sub(self.spent_on_leads);
        let charged = if found_something { Duration::ZERO } else { work.min(room) };
        self.spent_on_leads += charged;
        self.excused += work - charged;
    }
}
