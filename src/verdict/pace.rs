//! How fast to move a subject's clock, and whether that has hidden its growth.

use std::time::Duration;

use super::thresholds::{
    FEWEST_LAPS, GENTLER, LAPS_BETWEEN_WAKINGS, LEAST_STEP, PER_HORIZON, STEP_OVER_LAP,
};
use super::{Trend, rate, trend};
use crate::readings::{ClockStep, MOST_WALL_CLOCK_OFFSET, Series, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// The usual step, divided by this.
    Moved(u32),
    Real,
}

impl Pace {
    pub const USUAL: Self = Self::Moved(1);

    pub fn gentler(self, horizon: u32) -> Self {
        match self {
            Self::Moved(by) if by == 1 || PER_HORIZON / horizon / by > LEAST_STEP => {
                Self::Moved(by * GENTLER)
            }
            _ => Self::Real,
        }
    }

    /// The step for a subject whose first `laps` took `own_time`. Slow laps get a longer one, since
    /// fewer of them will be run.
    ///
    /// The wall clock's allowance is spread over the whole horizon. If it ran out sooner, entries
    /// would stop expiring in the laps that are judged.
    pub fn step(self, horizon: u32, laps: u32, own_time: Duration) -> Option<ClockStep> {
        let Self::Moved(gentleness) = self else { return None };
        let monotonic =
            (PER_HORIZON / horizon).max(own_time * STEP_OVER_LAP / laps.max(1)) / gentleness;
        let wall = monotonic.min(MOST_WALL_CLOCK_OFFSET / horizon);
        Some(ClockStep { per_lap: Span { monotonic, wall }, gentleness })
    }
}

/// The first lap at which a run has had two whole windows on a clock that began to move at `since`.
pub(crate) fn judged_from(since: u32) -> u32 {
    since.saturating_mul(4)
}

/// How one operation fared in some laps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Calls {
    pub made: u64,
    pub succeeded: u64,
}

/// Whether calls that mostly worked on the `real` clock succeed less than half as often on the
/// `moved` one, as when a lease expires.
pub(crate) fn have_broken(real: Calls, moved: Calls) -> bool {
    real.succeeded * 2 > real.made
        && moved.made >= FEWEST_LAPS.into()
        && moved.succeeded * real.made * 2 < moved.made * real.succeeded
}

/// Whether a site that was rising at lap `since`, where the clock began to move, holds next
/// to nothing in the window that ends at `laps`. A subject that tidies up when it is idle looks
/// like that: to it, each step of the clock is a pause between requests.
///
/// Entries that expire within a step or two look the same, and on the real clock they may pass for
/// a leak. So only the usual pace, which has a gentler one to come, is doubted readily.
pub(crate) fn has_vanished(series: &Series, since: u32, laps: u32, pace: Pace) -> bool {
    let (grew, then) = (rate(series, since), series.at(since));
    let (least, most) = series.extremes(laps / 2, laps);
    let laps_worth = if pace == Pace::USUAL { LAPS_BETWEEN_WAKINGS } else { 1.0 };
    if grew.blocks > 0.0 {
        return least.blocks < then.blocks
            && most.blocks as f64 <= (grew.blocks * laps_worth).ceil();
    }
    // A buffer that is emptied keeps its capacity.
    let is_gone =
        most.amount <= then.amount && (pace == Pace::USUAL || most.amount < then.amount / 4);
    is_gone && trend(series, since) == Trend::Steady
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::readings::Level;

    #[test]
    fn the_wall_clock_lasts_to_the_horizon_and_gentler_paces_end_on_the_real_clock() {
        for (horizon, gentleness) in
            [(4096, &[1, 16][..]), (64, &[1, 16, 256, 4096]), (1 << 20, &[1, 16])]
        {
            let paces = std::iter::successors(Some(Pace::USUAL), |it| Some(it.gentler(horizon)));
            let steps: Vec<_> =
                paces.map_while(|it| it.step(horizon, 32, Duration::from_secs(9))).collect();
            assert_eq!(steps.iter().map(|it| it.gentleness).collect::<Vec<_>>(), gentleness);
            assert!(steps.iter().all(|it| it.per_lap.wall * horizon <= MOST_WALL_CLOCK_OFFSET));
        }
    }

    #[test]
    fn calls_have_broken_only_if_they_fail_far_more_often() {
        for (name, real, moved, expected) in [
            ("a lease that expired", (32, 32), (32, 0), true),
            ("half as many", (32, 32), (32, 16), false),
            ("too few calls to tell", (32, 32), (4, 0), false),
            ("an error path", (32, 0), (32, 0), false),
            ("one that always failed now and then", (32, 20), (32, 12), false),
        ] {
            let [real, moved] = [real, moved].map(|(made, succeeded)| Calls { made, succeeded });
            assert_eq!(have_broken(real, moved), expected, "{name}");
        }
    }

    #[test]
    fn growth_has_vanished_only_if_next_to_nothing_is_left() {
        let (usual, gentle) = (Pace::USUAL, Pace::Moved(16));
        for (name, is_buffer, left, pace, expected) in [
            ("emptied in each lap", false, 1, usual, true),
            ("emptied in each lap, however gently", false, 1, gentle, true),
            ("emptied by a thread", false, 5, usual, true),
            ("short-lived entries", false, 5, gentle, false),
            ("a pool that is full", false, 32, usual, false),
            ("a cache", false, 100, usual, false),
            ("a buffer that stopped growing", true, 32, usual, true),
            ("a buffer that stays small, however gently", true, 32, gentle, false),
            ("a buffer that grew on", true, 64, usual, false),
        ] {
            let mut series = Series::default();
            for lap in 1..=128 {
                let items = if lap <= 32 { lap } else { left };
                let blocks = if is_buffer { 1 } else { items };
                series.set(lap as u32, Level { amount: items * 100, blocks });
            }
            assert_eq!(has_vanished(&series, 32, 128, pace), expected, "{name}");
        }
    }
}
