//! Whether one series keeps growing.
//!
//! Readings swing, so no two of them are ever compared. The laps are cut into doubling windows,
//! (n/2, n], and the highest and lowest readings of each are compared with those of the last.

use super::thresholds::{FEWEST_LAPS, RISING_RATE, STEADY_RATE, STEP_RATE};
use crate::readings::{Level, Series};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trend {
    /// Flat, swinging, or clearly levelling off.
    Level,
    /// The last window is above the one before. More laps may tell.
    Rising,
    /// Three windows in a row are above the one before, and the rate is not falling away.
    Steady,
}

/// The steeper of the trends in bytes and in blocks, at lap `laps`.
pub(crate) fn trend(series: &Series, laps: u32) -> Trend {
    if laps < FEWEST_LAPS || !series.changes_after(laps / 4) {
        return Trend::Level;
    }
    let ends = [laps / 8, laps / 4, laps / 2, laps];
    let windows = ends.map(|end| series.extremes(end / 2, end));
    let judge = |measure: fn(Level) -> i64| {
        let rises = |n: usize| {
            let ((low_before, high_before), (low, high)) = (windows[n - 1], windows[n]);
            measure(low) > measure(low_before) && measure(high) > measure(high_before)
        };
        let rate = |n: usize| {
            (measure(windows[n].1) - measure(windows[n - 1].1)) as f64
                / f64::from(ends[n] - ends[n - 1])
        };
        let earlier = rate(1).max(rate(2));
        if rises(1) && rises(2) && rises(3) && rate(3) >= earlier * STEADY_RATE {
            Trend::Steady
        } else if rises(3) && rate(3) >= earlier * RISING_RATE {
            Trend::Rising
        } else {
            Trend::Level
        }
    };
    judge(|level| level.amount).max(judge(|level| level.blocks))
}

/// Whether the last window rose many times as fast as the one before.
pub(super) fn ends_in_a_step(series: &Series, laps: u32) -> bool {
    let (before, last) = (rate(series, laps / 2), rate(series, laps));
    last.amount > before.amount.max(0.0) * STEP_RATE
}

/// Growth per lap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Rate {
    pub amount: f64,
    pub blocks: f64,
}

/// The growth per lap over the last window.
pub(crate) fn rate(series: &Series, laps: u32) -> Rate {
    let half = laps / 2;
    let (before, last) = (series.extremes(half / 2, half).1, series.extremes(half, laps).1);
    let width = f64::from((laps - half).max(1));
    Rate {
        amount: (last.amount - before.amount) as f64 / width,
        blocks: (last.blocks - before.blocks) as f64 / width,
    }
}
