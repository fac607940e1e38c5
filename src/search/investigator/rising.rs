//! What rises in a close run, once findings and known caches are set aside.

use std::collections::{HashMap, HashSet};

use crate::identity::{Leak, Origin};
use crate::readings::{Readings, Site, SiteScan};
use crate::search::tuning::BENEFIT_WITH_A_KNOWN_CACHE;
use crate::search::{Findings, Lab};
use crate::subject::{Halt, Run};
use crate::verdict::{Rise, SteadySites, Trend, late_sites, rises};

/// What rises at one checkpoint.
#[derive(Clone)]
pub(super) struct Rising {
    pub laps: u32,
    /// The rises that this run is about: those of its leak, or else those of no known finding.
    pub open: Vec<Rise>,
    /// Those, and the rises of known findings. A scan needs both, since a known leak may be what
    /// holds the new blocks.
    pub all: Vec<Rise>,
    /// The sites that gained a block after the warm-up, too seldom for a trend.
    pub late: Vec<u32>,
    /// The sites of known caches that are within their bounds.
    pub bounded: HashSet<Site>,
    pub is_fading: bool,
}

impl Rising {
    /// Without what has since fallen back, as the last output does. `None` if nothing is left.
    pub fn that_stayed(mut self, readings: &Readings) -> Option<Self> {
        let laps = self.laps;
        let has_stayed = |rise: &Rise| {
            let series = readings.sum(&rise.sites);
            series.extremes(laps, readings.laps).0.amount >= series.at(laps / 2).amount
        };
        self.open.retain(has_stayed);
        self.all.retain(has_stayed);
        self.open.iter().any(|rise| rise.trend == Trend::Steady).then_some(self)
    }
}

/// What the earlier checkpoints of one run showed.
#[derive(Default)]
pub(super) struct History {
    /// The sites that have risen at some checkpoint.
    have_risen: HashSet<u32>,
    were_steady: SteadySites,
    /// For sites with the origin of a known cache, whether a scan found their blocks reachable.
    is_held: HashMap<u32, bool>,
}

impl History {
    /// `leak` is what a last run is about, and `has_ended` says that the run can go no further.
    pub fn rising(
        &mut self,
        lab: &Lab<'_>,
        findings: &Findings,
        run: &mut Run<'_>,
        leak: Option<&Leak>,
        (laps, has_ended): (u32, bool),
    ) -> Result<Rising, Halt> {
        let mut all = rises(&run.readings, laps, |_| true);
        self.have_risen.extend(all.iter().flat_map(|rise| &rise.sites));
        let bounded = self.bounded(lab, findings, run, laps >= lab.horizon() || has_ended)?;
        let readings = &run.readings;
        if !bounded.is_empty() {
            all = rises(readings, laps, |site| !bounded.contains(site));
        }
        let is_unknown = findings.known().filter(readings);
        let is_open = |site: &Site| {
            !bounded.contains(site)
                && leak.map_or_else(|| is_unknown(site), |leak| leak.is_root(site))
        };
        let mut open = rises(readings, laps, is_open);
        // A leak has not levelled off while anything that grew with it goes on.
        let is_with_it = |rise: &&Rise| {
            leak.is_some_and(|leak| rise.sites.iter().any(|id| leak.covers(readings.site(*id))))
        };
        open.extend(all.iter().filter(is_with_it).cloned());
        let is_fading = open.iter().all(|rise| rise.trend != Trend::Steady);
        for rise in all.iter_mut().chain(&mut open).filter(|_| laps >= lab.horizon()) {
            self.were_steady.keep_steady(rise);
        }
        let late = late_sites(readings, is_open);
        Ok(Rising { laps, open, all, late, bounded, is_fading })
    }

    /// The sites that have risen, but are reachable and within the bound of a known cache. A cheap
    /// run is spared this until it must end, so that its own laps decide.
    fn bounded(
        &mut self,
        lab: &Lab<'_>,
        findings: &Findings,
        run: &mut Run<'_>,
        must_end: bool,
    ) -> Result<HashSet<Site>, Halt> {
        if findings.bounds().is_empty() || !must_end && run.effort.own < BENEFIT_WITH_A_KNOWN_CACHE
        {
            return Ok(HashSet::new());
        }
        let risen: Vec<u32> = self.have_risen.iter().copied().collect();
        let within = within_bounds(lab, findings, &run.readings, &risen);
        let unscanned: Vec<u32> =
            within.iter().copied().filter(|id| !self.is_held.contains_key(id)).collect();
        let scans = run.scan(&unscanned, 1)?;
        self.is_held.extend(
            unscanned.iter().map(|id| (*id, !scans.get(id).is_some_and(SiteScan::is_lost))),
        );
        let held = within.iter().filter(|id| self.is_held[id]);
        Ok(held.map(|id| run.readings.site(*id).clone()).collect())
    }

    /// Takes a run that was cleared at lap `laps`, and records how large its caches got.
    pub fn learn_bounds(
        &self,
        lab: &Lab<'_>,
        findings: &mut Findings,
        readings: &Readings,
        laps: u32,
    ) {
        let still_rising: Vec<u32> =
            rises(readings, laps, |_| true).into_iter().flat_map(|it| it.sites).collect();
        let levelled: Vec<u32> =
            self.have_risen.iter().copied().filter(|id| !still_rising.contains(id)).collect();
        for (origin, (_, peak)) in by_origin(lab, readings, &levelled) {
            findings.cache_levelled_off(origin, peak);
        }
    }
}

/// The memory sites among `ids`, by the code that allocates, with the most that they held together.
pub(super) fn by_origin(
    lab: &Lab<'_>,
    readings: &Readings,
    ids: &[u32],
) -> HashMap<Origin, (Vec<u32>, i64)> {
    let mut origins: HashMap<Origin, (Vec<u32>, i64)> = HashMap::new();
    for (id, site) in ids.iter().map(|id| (*id, readings.site(*id))).filter(|(_, site)| !site.early)
    {
        let stack = lab.symbols().stack(&site.stack);
        if let Some(origin) = Origin::new(site, &stack, lab.plan.is_interpreted) {
            origins.entry(origin).or_default().0.push(id);
        }
    }
    for (ids, peak) in origins.values_mut() {
        *peak = readings.sum(ids).peak(readings.laps).map_or(0, |(_, bytes)| bytes);
    }
    origins
}

/// Those of the sites that hold no more than a known cache of the same origin levelled off at.
pub(in crate::search) fn within_bounds(
    lab: &Lab<'_>,
    findings: &Findings,
    readings: &Readings,
    ids: &[u32],
) -> Vec<u32> {
    if findings.bounds().is_empty() {
        return Vec::new();
    }
    let origins = by_origin(lab, readings, ids).into_iter();
    origins
        .filter(|(origin, (_, peak))| findings.bounds().holds(origin, *peak))
        .flat_map(|(_, (ids, _))| ids)
        .collect()
}
