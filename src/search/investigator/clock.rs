//! When a close run moves its subject's clock. Memory that is bounded by time levels off only once
//! that time has passed.

use std::time::Duration;

use crate::subject::Run;
use crate::verdict::clock_step;
use crate::worker::Tally;

/// The clock is left alone for these laps, since most rises are a warm-up.
const LAPS_ON_THE_REAL_CLOCK: u32 = 32;

pub(super) enum SubjectsClock {
    LeftAlone,
    MayMove,
    /// By this much in each lap, since the calls were at these tallies.
    Moving(Duration, Vec<Tally>),
}

impl SubjectsClock {
    pub fn step(&self) -> Option<Duration> {
        if let Self::Moving(step, _) = self { Some(*step) } else { None }
    }

    /// Called while something rises. It does nothing for a subject that reads no clock.
    pub fn start_moving(&mut self, run: &Run<'_>, horizon: u32) {
        let laps = run.readings.laps;
        if matches!(self, Self::MayMove)
            && run.uses_clock
            && laps >= LAPS_ON_THE_REAL_CLOCK.min(horizon)
        {
            *self = Self::Moving(clock_step(horizon, laps, run.effort.own), run.tallies.clone());
        }
    }

    /// Whether calls that worked began to fail once the clock was moved, as when a lease expires.
    /// Growth that stopped then has not been shown to be bounded.
    pub fn has_broken(&self, run: &Run<'_>, had_a_fault: bool) -> bool {
        let Self::Moving(_, before) = self else { return false };
        let began_to_fail = |(before, now): (&Tally, &Tally)| {
            before.successes * 2 > before.calls
                && (now.successes - before.successes) * 2 < now.calls - before.calls
        };
        had_a_fault || before.iter().zip(&run.tallies).any(began_to_fail)
    }
}
