//! What grows in a process, and which stacks it is to be laid to.

use std::collections::BTreeMap;

use super::history::History;
use crate::readings::{Level, Resource, Series};
use crate::verdict::{Climb, Life, Stretch, explains_resident};

/// A stack with less of a family's gain than this may only have had a block in use at the time.
const LEAST_SHARE: f64 = 1.0 / 32.0;

/// One family that climbs, or several that climb only together.
pub(super) struct Growth<'a> {
    pub families: Vec<u32>,
    pub resource: Resource,
    pub series: &'a Series,
    pub climb: Climb,
}

/// Each family is judged alone. A kind of memory in which none stands out is then judged as a whole,
/// since a recursion allocates at many depths.
pub(super) fn growing<'a>(history: &'a History, life: &Life<'_>) -> Vec<Growth<'a>> {
    let alone = history.families.iter().filter_map(|(id, family)| {
        let (resource, series) = (family.site.resource, &family.series);
        Some(Growth { families: vec![*id], resource, series, climb: life.climb(series)? })
    });
    let mut all: Vec<Growth<'a>> = alone.collect();
    for (&resource, series) in &history.totals {
        if !all.iter().any(|it| it.resource == resource && it.climb.stands_out)
            && let Some(climb) = life.climb(series).filter(|climb| climb.stands_out)
        {
            let alike = history.families.iter().filter(|(_, it)| it.site.resource == resource);
            let gaining = alike.filter(|(_, it)| gain(&it.series, climb.stretch).amount > 0);
            let families: Vec<u32> = gaining.map(|(id, _)| *id).collect();
            if !families.is_empty() {
                all.retain(|it| it.resource != resource);
                all.push(Growth { families, resource, series, climb });
            }
        }
    }
    let has_growing_memory = all.iter().any(|it| it.resource.is_memory() && it.climb.stands_out);
    all.retain(|it| {
        it.resource != Resource::Resident || !has_growing_memory && is_own(history, it)
    });
    all
}

/// Whether resident memory grows in its own right. Any process touches a new page now and then, and a
/// heap spreads for a while, so it must rise in each part of the stretch.
fn is_own(history: &History, resident: &Growth<'_>) -> bool {
    const PARTS: u32 = 16;
    let Stretch { from, to } = resident.climb.stretch;
    let (laps, series) = (to - from, resident.series.between(from, to));
    let highest = |part: u32| series.extremes(laps / PARTS * part, laps / PARTS * (part + 1)).1;
    (PARTS / 2..PARTS).all(|part| highest(part).amount > highest(part - 1).amount)
        && !explains_resident(&history.live.between(from, to), &series, laps)
}

/// What a series has gained in the second half of a stretch, and kept all through its last eighth.
fn gain(series: &Series, stretch: Stretch) -> Level {
    let Stretch { to, .. } = stretch;
    let before = series.at(to - stretch.laps() / 2);
    let (kept, _) = series.extremes(to - stretch.laps() / 8, to);
    Level { amount: kept.amount - before.amount, blocks: kept.blocks - before.blocks }
}

impl Growth<'_> {
    /// The sites that it is laid to, the largest first, each with its share of the series.
    ///
    /// A family's blocks are all drawn with the same chance, so its stacks gain in the proportion of
    /// their true rates. If none has gained, the site is the family itself.
    pub fn sites(&self, history: &History) -> Vec<(u32, Series)> {
        let samples = self.families.iter().flat_map(|id| &history.families[id].samples);
        let gains_by = |gain: &dyn Fn(&Series) -> Level| {
            let gains = samples.clone().map(|id| (*id, gain(&history.stacks[id].series)));
            BTreeMap::from_iter(gains.filter(|(_, gain)| gain.amount > 0))
        };
        let mut gains = gains_by(&|series| gain(series, self.climb.stretch));
        if gains.is_empty() {
            // A buffer may have been replaced only just now, and a rare leak have one block.
            gains = gains_by(&|series| series.at(self.climb.stretch.to));
        }
        let mut gains = Vec::from_iter(gains);
        gains.sort_by_key(|(_, gain)| std::cmp::Reverse(gain.amount));
        let Some(&(largest, _)) = gains.first() else {
            return vec![(self.families[0], self.series.clone())];
        };
        let all = gains.iter().map(|(_, gain)| gain.amount).sum::<i64>() as f64;
        gains.retain(|(id, gain)| {
            *id == largest || gain.blocks != 1 && gain.amount as f64 >= all * LEAST_SHARE
        });
        let sum = |measure: fn(&Level) -> i64| gains.iter().map(|it| measure(&it.1)).sum::<i64>();
        let (amount, blocks) = (sum(|it| it.amount) as f64, sum(|it| it.blocks.max(0)) as f64);
        let share = |gain: &Level| {
            let of_amount = gain.amount as f64 / amount;
            let of_blocks =
                if blocks > 0.0 { gain.blocks.max(0) as f64 / blocks } else { of_amount };
            self.series.share(of_amount, of_blocks)
        };
        gains.iter().map(|(id, gain)| (*id, share(gain))).collect()
    }
}
