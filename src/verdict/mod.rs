//! Readings in, verdict out. Pure: no process, no allocator, and no slack in bytes.

mod decide;
mod dry;
mod kept;
#[cfg(feature = "cli")]
mod over_time;
mod pace;
mod plateau;
mod resident;
mod room;
mod scout;
#[cfg(test)]
mod tests;
mod thresholds;
mod trend;

pub(crate) use decide::{
    Blocks, Decision, End, Fate, Question, Sight, Stage, came_too_soon, checkpoints, decide,
    decide_after_broken_calls, decide_without_own_growth,
};
pub(crate) use dry::Record;
pub(crate) use kept::{
    Growth, bytes_to_spare, has_settled, high_water_mark, is_a_saving, kept_after, live_bytes,
    small_beside,
};
#[cfg(feature = "cli")]
pub(crate) use over_time::{Climb, Demise, Life, Ruling, Stretch, thin_with_age};
pub(crate) use pace::{Calls, Pace, has_vanished, have_broken, judged_from};
use plateau::has_late_blocks;
pub(crate) use plateau::plateau;
pub(crate) use resident::explains_resident;
pub(crate) use room::{MemoryLimit, Room};
pub(crate) use scout::{Ahead, Lookout, Move, after_a_stretch, is_worth_a_scout, next_move};
#[cfg(feature = "cli")]
pub(crate) use thresholds::LONGEST_EXPIRY;
pub(crate) use thresholds::{
    FEWEST_LAPS, FEWEST_RUNS, FIRST_MOVED_LAP, MOST_RUNS, SCREEN_LAPS, WORTH_A_CURE,
};
use trend::ends_in_a_step;
pub(crate) use trend::{Trend, rate, trend};

use std::collections::HashSet;

use crate::readings::{Level, Readings, Resource, Series, Site};
use crate::report::Outcome;

/// The lap at which to judge a run that ended before the checkpoint that it was aiming for.
pub(crate) fn whole_window(laps: u32) -> u32 {
    laps.checked_ilog2().map_or(0, |bits| 1 << bits)
}

/// Sites whose readings, added up, keep rising.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rise {
    pub sites: Vec<u32>,
    pub trend: Trend,
}

/// The sites of one run that were steady at the horizon or beyond. A buffer that doubles may dip
/// between two doublings, so they count as steady for as long as they rise at all.
#[derive(Default)]
pub(crate) struct SteadySites(HashSet<u32>);

impl SteadySites {
    /// Takes each rise of each checkpoint from the horizon on.
    pub fn keep_steady(&mut self, rise: &mut Rise) {
        if rise.trend == Trend::Steady {
            self.0.extend(&rise.sites);
        } else if rise.sites.iter().all(|site| self.0.contains(site)) {
            rise.trend = Trend::Steady;
        }
    }
}

/// What is rising at lap `laps`, among the sites that `is_open` accepts.
///
/// Each site is judged alone, so that neither a swinging buffer nor the release of older blocks
/// can hide it. The rest of each resource is then judged as a whole, since a growing table can
/// move from site to site.
pub(crate) fn rises(
    readings: &Readings,
    laps: u32,
    is_open: impl FnMut(&Site) -> bool,
) -> Vec<Rise> {
    let mut open = readings.select(is_open);
    open.retain(|id| readings.series(*id).changes_after(laps / 8));
    let mut rises = Vec::new();
    open.retain(|&id| {
        let trend = match readings.site(id).resource {
            Resource::Resident => resident::own_trend(readings, id, laps),
            _ => trend(readings.series(id), laps),
        };
        rises.extend((trend != Trend::Level).then(|| Rise { sites: vec![id], trend }));
        trend != Trend::Steady
    });
    for resource in [Resource::RustHeap, Resource::CHeap, Resource::PythonHeap, Resource::Mmap] {
        let mut sites = open.clone();
        sites.retain(|id| readings.site(*id).resource == resource);
        if sites.len() > 1 {
            let sum = readings.sum(&sites);
            // A little growth at one site must not join two steps at another into one rise.
            let trend = trend(&sum, laps).min(if ends_in_a_step(&sum, laps) {
                Trend::Rising
            } else {
                Trend::Steady
            });
            sites.retain(|id| !readings.site(*id).early);
            sites.retain(|id| readings.series(*id).changes_after(laps / 8));
            if trend != Trend::Level && !sites.is_empty() {
                rises.push(Rise { sites, trend });
            }
        }
    }
    rises
}

/// The sites of each rise that rises steadily at lap `laps`.
pub(crate) fn steadily_growing(readings: &Readings, laps: u32) -> impl Iterator<Item = Vec<u32>> {
    let all = rises(readings, laps, |_| true).into_iter();
    all.filter(|rise| rise.trend == Trend::Steady).map(|rise| rise.sites)
}

/// The memory sites, among those that `is_open` accepts, that gained blocks after the warm-up.
pub(crate) fn late_sites(readings: &Readings, mut is_open: impl FnMut(&Site) -> bool) -> Vec<u32> {
    let mut late =
        readings.select(|site| site.resource.is_memory() && !site.early && is_open(site));
    late.retain(|id| has_late_blocks(readings.series(*id), readings.laps));
    late
}

/// Whether most of what accumulated up to lap `laps` is still there after the teardown.
pub(crate) fn outlives_teardown(series: &Series, laps: u32) -> bool {
    let (left, earlier) = (series.at(u32::MAX), series.at(laps / 4));
    left.amount > earlier.amount || left.blocks > earlier.blocks
}

/// Whether the sites only take the place of older blocks, as in a ring that was full from the
/// start: others fall at half their rate or more, and the teardown treats both alike.
pub(crate) fn replaces_older_blocks(readings: &Readings, sites: &[u32], laps: u32) -> bool {
    let Some(resource) = sites.first().map(|id| readings.site(*id).resource) else { return false };
    let mut falling = readings.select(|site| site.resource == resource);
    falling.retain(|id| trend(&readings.series(*id).negated(), laps) != Trend::Level);
    let (new, old) = (readings.sum(sites), readings.sum(&falling));
    let (rise, fall) = (rate(&new, laps), rate(&old.negated(), laps));
    let old_ones_stay = old.at(u32::MAX) != Level::default();
    let old_ones_are_gone = old.at(laps) == Level::default();
    !falling.is_empty()
        && fall.amount * 2.0 >= rise.amount
        && (old_ones_are_gone || old_ones_stay == outlives_teardown(&new, laps))
}

/// The outcome of a whole check. A doubt is any reason why it cannot be clean, such as a suspect.
pub(crate) fn outcome(has_findings: bool, has_error: bool, has_doubts: bool) -> Outcome {
    match (has_findings, has_error, has_doubts) {
        (true, ..) => Outcome::Findings,
        (_, true, _) => Outcome::Error,
        (.., true) => Outcome::Inconclusive,
        _ => Outcome::Clean,
    }
}
