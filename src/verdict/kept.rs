//! How much a run keeps between its laps, and whether a setting lowers that.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::thresholds::{
    FEWEST_BLOCKS, FEWEST_LAPS, LAPS_WITHOUT_STACKS, LEFT_BY_A_CURE, MOST_RUNS, SMALLER_THAN_LOADED,
};
use super::{Rise, Trend, rate, rises, trend, whole_window};
use crate::readings::{Readings, Resource, Site};

/// The bytes that are live after a lap. Lap 0 is the setup.
pub(crate) fn live_bytes(readings: &Readings, lap: u32) -> u64 {
    let memory = readings.sites.values().filter(|(site, _)| site.resource.is_memory());
    memory.map(|(_, series)| series.at(lap).amount).sum::<i64>().max(0) as u64
}

/// The most bytes that the sites held after a lap, beyond what they held after the setup, and the
/// first lap in which they did. The sites that do not count are those of known leaks.
pub(crate) fn high_water_mark(readings: &Readings, counts: impl Fn(&Site) -> bool) -> (u64, u32) {
    let sum = |wanted: bool| {
        readings.sum(&readings.select(|site| site.resource.is_memory() && counts(site) == wanted))
    };
    let series = sum(true);
    let (lap, most) = series.peak(readings.laps).unwrap_or_default();
    // What a leak adds in the first laps has no stack, and so is not known to be the leak's.
    let leaked = rate(&sum(false), readings.laps).amount.max(0.0) * LAPS_WITHOUT_STACKS;
    ((most - series.at(0).amount - leaked.ceil() as i64).max(0) as u64, lap.max(1))
}

/// Whether what is kept has settled, given the bytes after each run of one shape. It has once the
/// last figure repeats one that came after the first run, to a hundredth. An arena that is shrunk
/// after each run can fall, and then rise for good. What each run adds to alike has nothing to
/// wait for.
pub(crate) fn has_settled(kept: &[u64]) -> bool {
    let [_, earlier @ .., last] = kept else { return false };
    let leaks = matches!(kept, [_, .., a, b, c] if a < b && b < c && b - a == c - b);
    leaks
        || kept.len() >= MOST_RUNS as usize
        || earlier.iter().any(|it| it.abs_diff(*last) <= last / 100)
}

/// The bytes that are live after each of these laps, beyond those after the setup.
pub(crate) fn kept_after(readings: &Readings, laps: RangeInclusive<u32>) -> Vec<u64> {
    let loaded = live_bytes(readings, 0);
    laps.map(|lap| live_bytes(readings, lap).saturating_sub(loaded)).collect()
}

/// The bytes that a run has gained since its first lap: those that grow, and the rest, such as the
/// few large steps of an arena.
fn gains(readings: &Readings) -> (u64, u64) {
    let (laps, judged) = (readings.laps, whole_window(readings.laps));
    let grows = |rise: &Rise| {
        let series = readings.sum(&rise.sites);
        let new_blocks = series.at(laps).blocks - series.at(laps / 2).blocks;
        rise.trend == Trend::Steady || rise.sites.len() == 1 && new_blocks >= FEWEST_BLOCKS
    };
    let rising = rises(readings, judged, |site| site.resource.is_memory());
    let sites: BTreeSet<u32> = rising.into_iter().filter(grows).flat_map(|it| it.sites).collect();
    let series = readings.sum(&Vec::from_iter(sites));
    let growth = (series.at(laps).amount - series.at(1).amount).max(0) as u64;
    (growth, live_bytes(readings, laps).saturating_sub(live_bytes(readings, 1) + growth))
}

/// For a run that has reached its memory `limit`: the bytes that are no growth, if it got there
/// mostly by those. An arena's one large step should not end a run that has shown nothing yet.
pub(crate) fn bytes_to_spare(readings: &Readings, limit: u64) -> Option<u64> {
    let (growth, rest) = gains(readings);
    (readings.laps >= FEWEST_LAPS && growth < limit / 2).then_some(rest)
}

/// Growth in bytes per lap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Growth {
    /// At the sites of one leak.
    pub own: f64,
    /// At all sites. An arena's few large steps are no growth.
    pub total: f64,
}

impl Growth {
    /// The heaps are weighed apart from mappings, of which little may be touched.
    pub fn of(readings: &Readings, resource: Resource, is_own: impl Fn(&Site) -> bool) -> Self {
        let laps = readings.laps;
        let is_alike = |other: Resource| other.is_memory() && other.is_heap() == resource.is_heap();
        let mut growing = readings.select(|site| is_alike(site.resource));
        growing.retain(|id| {
            let series = readings.series(*id);
            let new_blocks = series.at(laps).blocks - series.at(laps / 2).blocks;
            new_blocks >= FEWEST_BLOCKS || trend(series, laps) == Trend::Steady
        });
        let per_lap = |sites: &[u32]| rate(&readings.sum(sites), laps).amount.max(0.0);
        let total = per_lap(&growing);
        growing.retain(|id| is_own(readings.site(*id)));
        Self { own: per_lap(&growing), total }
    }

    /// Whether a setting took away most of a leak of `per_lap` bytes. The total must fall, or the
    /// leak has only moved to other sites. So must its own sites, or another leak was cured. Where
    /// those were not seen to grow, what is left must be too little to be the leak.
    pub fn is_cured_by(self, with: Self, per_lap: f64) -> bool {
        let half = per_lap.min(self.total) / 2.0;
        let is_gone = if self.own > 0.0 { with.own <= self.own / 2.0 } else { with.total < half };
        is_gone && self.total - with.total >= half && is_a_saving(self.total, with.total)
    }
}

/// A cache that ends below these bytes is too small to matter.
pub(crate) fn small_beside(loaded_bytes: u64) -> f64 {
    loaded_bytes as f64 / SMALLER_THAN_LOADED
}

/// Whether a setting saved enough to be worth a user's while.
pub(crate) fn is_a_saving(without: f64, with: f64) -> bool {
    with < without && with <= without * LEFT_BY_A_CURE
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::readings::{Actor, Level, Series};

    /// A site's bytes and blocks after each lap.
    type Course = fn(i64) -> (i64, i64);

    /// Each site's number is that of its operation.
    fn readings(laps: u32, sites: &[Course]) -> Readings {
        let site = |(id, level): (u32, &Course)| {
            let mut series = Series::default();
            for lap in 0..=laps {
                let (amount, blocks) = level(lap.into());
                series.set(lap, Level { amount, blocks });
            }
            let actor = Actor::Operation(id as u16);
            (id, (Site { resource: Resource::CHeap, actor, early: false, stack: vec![] }, series))
        };
        Readings { laps, looped: Vec::new(), sites: (0..).zip(sites).map(site).collect() }
    }

    #[test]
    fn the_mark_is_above_the_setup_and_leaves_out_what_is_known() {
        let leak = [|lap: i64| (lap.min(2) * 99, 2), |lap: i64| ((lap - 2).max(0) * 99, lap)];
        let run = readings(9, &[|_| (500, 1), |lap| (lap.min(4) * 10, 1), leak[1], leak[0]]);
        assert_eq!(live_bytes(&run, 0), 500);
        assert_eq!(high_water_mark(&run, |site| site.actor != Actor::Operation(2)), (40, 4));
        assert_eq!(high_water_mark(&readings(9, &[|lap| (500 - lap, 1)]), |_| true), (0, 1));
    }

    #[test]
    fn a_figure_has_settled_once_it_repeats_one_after_the_first() {
        for (kept, is_settled) in [
            (&[528, 528][..], false),
            (&[528, 300, 528], false),
            (&[260, 528, 528], true),
            (&[380, 314, 578], false),
            (&[380, 314, 578, 579], true),
            (&[100, 300, 200, 300], true),
            (&[0, 0, 0], true),
            (&[100, 200, 300, 400], true),
        ] {
            assert_eq!(has_settled(kept), is_settled, "{kept:?}");
        }
    }

    #[test]
    fn a_step_of_an_arena_is_no_growth() {
        let arena = |lap| if lap < 20 { (1 << 20, 1) } else { (3 << 20, 2) };
        let run = readings(32, &[|lap| (lap * 100, lap), |lap| (lap * 30, lap), arena]);
        let growth = Growth::of(&run, Resource::CHeap, |site| site.actor == Actor::Operation(0));
        assert_eq!(growth, Growth { own: 100.0, total: 130.0 });
        assert_eq!(gains(&run), (31 * 130, 2 << 20));
    }

    #[test]
    fn only_a_run_that_is_mostly_steps_goes_beyond_its_limit() {
        let arena = |lap| if lap < 3 { (0, 0) } else { (9000, 1) };
        for (name, laps, limit, spared) in [
            ("a step, and a little growth", 32, 9000, Some(9000)),
            ("growth of half the limit", 32, 6200, None),
            ("too few laps to tell them apart", 4, 9000, None),
        ] {
            let run = readings(laps, &[|lap| (lap * 100, lap), arena]);
            assert_eq!(bytes_to_spare(&run, limit), spared, "{name}");
        }
    }

    #[test]
    fn a_growing_table_does_not_make_the_steps_of_the_sizes_steady() {
        // The last output, whose sizes come in tiers with the largest first.
        let output = |lap| match lap {
            ..=128 => (1000 * (64 + lap % 64), 1),
            129..=512 => (1000 * 512 - (lap - 129) % 128 * 3, 1),
            _ => (1000 * (5120 - lap), 1),
        };
        // A table that moves from one site to another.
        let table =
            [|lap| (lap * 9 * (lap % 2), lap % 2), |lap| (lap * 9 * (1 - lap % 2), 1 - lap % 2)];
        let is_steady = |sites: &[Course]| {
            rises(&readings(1024, sites), 1024, |_| true).iter().any(|it| it.trend == Trend::Steady)
        };
        assert!(is_steady(&table) && !is_steady(&[output, table[0], table[1]]));
    }

    #[test]
    fn a_cure_must_lower_the_leak_itself_and_not_move_it() {
        for (per_lap, without, with, is_cured) in [
            (186.0, (56.0, 221.0), (0.0, 35.0), true),
            (35.0, (35.0, 221.0), (35.0, 35.0), false),
            (35.0, (35.0, 221.0), (0.0, 186.0), false),
            (55.0, (55.0, 221.0), (0.0, 166.0), true),
            // A setting can change the return addresses in every stack.
            (330.0, (18.0, 330.0), (0.0, 312.0), false),
            (221.0, (0.0, 221.0), (0.0, 35.0), true),
            (221.0, (0.0, 221.0), (0.0, 200.0), false),
            (35.0, (0.0, 210.0), (0.0, 24.0), false),
            (221.0, (0.0, 0.0), (0.0, 0.0), false),
        ] {
            let [a, b] = [without, with].map(|(own, total)| Growth { own, total });
            assert_eq!(a.is_cured_by(b, per_lap), is_cured, "{a:?} {b:?}");
        }
    }
}
