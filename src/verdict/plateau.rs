//! Growth that has stopped, and blocks that came too late to be a first use.

use super::thresholds::{FEWEST_LAPS, LONGEST_WARM_UP};
use super::{Trend, rate, trend, whole_window};
use crate::readings::{Readings, Series};

/// Sites that grew steadily, and then levelled off.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plateau {
    /// The most that they held, and the lap that reached it.
    pub bytes: i64,
    pub peak_lap: u32,
    /// The bytes that they gained in each lap while they grew.
    pub per_lap: f64,
}

/// The last power of two at which the series grew steadily.
fn last_steady_lap(series: &Series, laps: u32) -> Option<u32> {
    let halves = std::iter::successors(Some(whole_window(laps)), |lap| Some(lap / 2));
    let mut laps = halves.take_while(|lap| *lap >= FEWEST_LAPS);
    laps.find(|lap| trend(series, *lap) == Trend::Steady)
}

/// The plateau among the sites of a run that was cleared. `ran_out_near` says whether an argument
/// came to the end of its values at about that lap.
pub(crate) fn plateau(
    readings: &Readings,
    sites: &[u32],
    ran_out_near: impl Fn(u32) -> bool,
) -> Option<Plateau> {
    // A high-water mark is reached late too, and its first few steps can look steady by chance.
    let grew_to_its_peak = |series: &Series| {
        let (peak_lap, _) = series.peak(readings.laps)?;
        let is_late = peak_lap > LONGEST_WARM_UP / 2 || ran_out_near(peak_lap);
        last_steady_lap(series, peak_lap.saturating_mul(2).min(readings.laps) * u32::from(is_late))
            .filter(|lap| *lap >= peak_lap / 8)
    };
    let mut grown = sites.to_vec();
    grown.retain(|id| grew_to_its_peak(readings.series(*id)).is_some());
    let sum = readings.sum(&grown);
    let own = sum.peak(readings.laps)?;
    // The first entries were made at sites of their own. Much more than that is something else.
    let whole = readings.sum(sites).peak(readings.laps).filter(|(_, all)| *all / 2 <= own.1);
    let (peak_lap, bytes) = whole.unwrap_or(own);
    // The window that the growth stopped in would give too low a rate.
    let lap = last_steady_lap(&sum, peak_lap).or_else(|| grew_to_its_peak(&sum))?;
    let per_lap = rate(&sum, lap).amount;
    (peak_lap > LONGEST_WARM_UP || ran_out_near(peak_lap)).then_some(Plateau {
        bytes,
        peak_lap,
        per_lap,
    })
}

/// Whether a site has more blocks at lap `laps` than it ever had in the first quarter of the run.
pub(crate) fn has_late_blocks(series: &Series, laps: u32) -> bool {
    laps >= 2 * FEWEST_LAPS && series.at(laps).blocks > series.extremes(0, laps / 4).1.blocks
}
