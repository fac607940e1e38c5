//! All that one agent has sent, in a bounded space.

use std::collections::BTreeMap;

use crate::agent::protocol::{NewSite, TICK, Tick};
use crate::readings::{Change, Level, Resource, Series, Site};
use crate::report::Sample;
use crate::verdict::{Demise, Life, thin_with_age};

const LAPS_BETWEEN_THINNINGS: u32 = 256;

/// A site without a stack. Its series has the blocks of its samples too, so it is exact and whole,
/// whenever stacks were taken.
pub(super) struct Family {
    pub site: Site,
    pub series: Series,
    pub samples: Vec<u32>,
}

/// The blocks of a family that were drawn for a stack, and had this one.
pub(super) struct Stack {
    pub site: Site,
    pub series: Series,
    pub family: u32,
}

#[derive(Default)]
pub(super) struct History {
    /// The lap of the last reading.
    pub laps: u32,
    pub families: BTreeMap<u32, Family>,
    pub stacks: BTreeMap<u32, Stack>,
    /// All the families of each kind of memory, and all of those.
    pub totals: BTreeMap<Resource, Series>,
    pub live: Series,
    pub resident: Series,
    /// How many readings there have been.
    readings: Series,
    /// In microseconds.
    work: Series,
    /// What each of the agent's sites holds by itself.
    levels: BTreeMap<u32, Level>,
    thinned_at: u32,
}

impl History {
    pub fn add(&mut self, tick: Tick) {
        let plain = |amount: i64| Level { amount, blocks: 0 };
        self.work.set(tick.lap, plain(tick.work.as_micros() as i64));
        tick.resident_bytes.inspect(|bytes| self.resident.set(tick.lap, plain(*bytes as i64)));
        tick.sites.into_iter().for_each(|site| self.add_site(site));
        tick.changes.into_iter().for_each(|change| _ = self.add_change(change));
        if tick.is_reading {
            self.readings.set(tick.lap, plain(self.readings.at(self.laps).amount + 1));
            self.laps = tick.lap;
        }
        if self.laps >= self.thinned_at + LAPS_BETWEEN_THINNINGS {
            self.thin();
        }
    }

    fn add_site(&mut self, NewSite { id, site, sampled_from }: NewSite) {
        let series = Series::default();
        match sampled_from.and_then(|it| Some((it, self.families.get_mut(&it)?))) {
            Some((family, above)) => {
                above.samples.push(id);
                self.stacks.insert(id, Stack { site, series, family });
            }
            None => _ = self.families.insert(id, Family { site, series, samples: Vec::new() }),
        }
    }

    fn add_change(&mut self, Change { site, lap, amount, blocks }: Change) -> Option<()> {
        let before = self.levels.insert(site, Level { amount, blocks }).unwrap_or_default();
        let add_to = |series: &mut Series| {
            let last = series.at(lap);
            let amount = last.amount + amount - before.amount;
            series.set(lap, Level { amount, blocks: last.blocks + blocks - before.blocks });
        };
        let stack = self.stacks.get_mut(&site);
        let family = self.families.get_mut(&stack.as_ref().map_or(site, |it| it.family))?;
        stack.into_iter().for_each(|stack| add_to(&mut stack.series));
        add_to(&mut family.series);
        if family.site.resource.is_memory() {
            add_to(self.totals.entry(family.site.resource).or_default());
            add_to(&mut self.live);
        }
        Some(())
    }

    fn thin(&mut self) {
        self.thinned_at = self.laps;
        let of_sites = self.families.values_mut().map(|it| &mut it.series);
        let of_sites = of_sites.chain(self.stacks.values_mut().map(|it| &mut it.series));
        let of_process = [&mut self.live, &mut self.resident, &mut self.readings, &mut self.work];
        for series in of_sites.chain(self.totals.values_mut()).chain(of_process) {
            thin_with_age(series, self.laps);
        }
    }

    pub fn life(&self, end: Demise) -> Life<'_> {
        Life { laps: self.laps, tick: TICK, work: &self.work, readings: &self.readings, end }
    }

    /// Its live and resident memory at evenly spaced times.
    pub fn samples(&self) -> Vec<Sample> {
        let sample = |(lap, live_bytes): (u32, i64)| Sample {
            seconds: seconds(lap),
            live_bytes,
            resident_bytes: self.resident.at(lap).amount,
        };
        let all = self.live.curve(self.laps).into_iter().map(sample);
        all.filter(|sample| sample.resident_bytes > 0).collect()
    }
}

pub(super) fn seconds(laps: u32) -> f64 {
    (TICK * laps).as_secs_f64()
}
