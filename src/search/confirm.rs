//! Takes a suspect to a fresh process, with stacks and other draws, and on to a verdict.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use super::pursue::Lead;
use super::target::Target;
use super::{Result, Search, last_whole_window};
use crate::explain::{Group, groups};
use crate::meter::{Detail, Stacks};
use crate::readings::SiteScan;
use crate::readings::{Fault, Limit};
use crate::readings::{Readings, Resource, Site};
use crate::subject::{Halt, Run};
use crate::trace::Trace;
use crate::verdict::{
    FEWEST_LAPS, Suspect, Trend, outlives_teardown, replaces_older_blocks, suspects,
};

/// Blocks that are lost in lap after lap need no horizon, but a run goes on for this long all the
/// same, in case they turn out to be a fixed number.
const FEWEST_LAPS_LOST: u32 = 32;
const FIRST_LOOK: Duration = Duration::from_millis(100);
const LAST_LOOK: Duration = Duration::from_secs(2);

/// Some real caches outlast the horizon. Growth that is not lost is followed to this many
/// horizons, for as long as the run has taken less than this.
const FURTHEST: u32 = 8;
const CHEAP: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) enum Aim<'a> {
    /// Anything that is not yet known.
    Anything,
    /// The last word on these sites, with all that is needed to explain them.
    Finally(&'a Target),
}

pub(super) enum Verdict {
    Growing(Evidence),
    Cleared,
    /// It was steady at the horizon, and levelled off beyond it.
    LevelledOff,
    /// The run was cut off too soon, after these laps, by a limit or else by time.
    Open(u32, Option<Limit>),
    Fault(Fault, u64),
}

pub(super) struct Evidence {
    pub readings: Readings,
    /// The lap at which it was judged.
    pub laps: u32,
    pub groups: Vec<Group>,
    pub scans: BTreeMap<u32, SiteScan>,
    pub examples: Vec<String>,
    pub limit: Option<Limit>,
}

/// The state of one confirming run.
struct Watch<'a> {
    aim: Aim<'a>,
    lead: Lead,
    /// Sites that grew steadily at the horizon or beyond. An amortised one may dip afterwards.
    were_steady: HashSet<u32>,
}

impl Search<'_> {
    pub(super) fn confirm(&mut self, trace: &Trace, lead: Lead, aim: Aim<'_>) -> Result<Verdict> {
        let stacks = if let Aim::Anything = aim { Stacks::Survivors } else { Stacks::Early };
        let (job, seed) =
            (self.job(trace, Detail { stacks, for_scan: true }), self.draw_seeds.word());
        let mut run = self.start_with(&job, seed, self.patience_in_search())?;
        let verdict = self.watch(&mut run, Watch { aim, lead, were_steady: HashSet::new() });
        if let Aim::Anything = aim {
            self.coverage.record(&run, trace);
        }
        if let Ok(Verdict::Cleared | Verdict::LevelledOff) = verdict {
            self.notes.record(&run, trace, &self.known);
        }
        self.end(&mut run);
        match verdict {
            Ok(verdict) => Ok(verdict),
            Err(Halt::Fault(fault)) => Ok(Verdict::Fault(fault, seed)),
            Err(Halt::Error(error)) => Err(error),
            Err(Halt::Cut | Halt::Limit(_)) => Ok(Verdict::Open(run.readings.laps, None)),
        }
    }

    fn watch(
        &mut self,
        run: &mut Run<'_>,
        mut watch: Watch<'_>,
    ) -> std::result::Result<Verdict, Halt> {
        let (horizon, budget) = (self.settings.laps, self.clock.confirm_deadline());
        let (Lead { seen_at, wanted }, mut is_suspect) = (watch.lead, true);
        let mut was_followed = false;
        for checkpoint in self.checkpoints() {
            let deadline = if is_suspect { budget } else { wanted.1 };
            let (is_cut, limit) = match run.advance(checkpoint, is_suspect, deadline) {
                Ok(()) => (false, None),
                Err(Halt::Cut) => (true, None),
                Err(Halt::Limit(limit)) => (false, Some(limit)),
                Err(other) => return Err(other),
            };
            let has_ended = is_cut || limit.is_some();
            let laps = if has_ended { last_whole_window(run.readings.laps) } else { checkpoint };
            let rising = self.rising(&run.readings, laps, &mut watch);
            is_suspect = laps < seen_at || !rising.open.is_empty();

            if let Some(limit) = limit.filter(|_| laps < FEWEST_LAPS) {
                return Ok(Verdict::Open(run.readings.laps, Some(limit)));
            }
            if rising.open.is_empty() {
                if is_cut && laps < seen_at {
                    return Ok(Verdict::Open(run.readings.laps, None));
                }
                if has_ended || laps >= seen_at.max(wanted.0).min(horizon) {
                    return Ok(if was_followed { Verdict::LevelledOff } else { Verdict::Cleared });
                }
                continue;
            }
            let is_steady = rising.open.iter().any(|suspect| suspect.trend == Trend::Steady);
            let is_far_enough = laps >= horizon || limit.is_some();
            was_followed |= is_steady && is_far_enough;
            let is_last =
                has_ended || is_far_enough && !self.goes_further(run, laps, watch.aim, is_steady);
            let look = match watch.aim {
                Aim::Anything if !self.known.was_misled => FIRST_LOOK,
                _ => LAST_LOOK,
            };
            let may_end_early =
                laps >= FEWEST_LAPS_LOST && (is_cut || run.started.elapsed() > look);
            if is_steady && (is_far_enough || may_end_early) {
                let takes_reachable = is_far_enough && is_last;
                if let Some(evidence) =
                    self.gather(run, laps, &rising.all, watch.aim, takes_reachable)?
                {
                    return Ok(Verdict::Growing(Evidence { limit, ..evidence }));
                }
            }
            if is_last {
                return Ok(match (is_far_enough, limit) {
                    (false, _) => Verdict::Open(run.readings.laps, None),
                    (_, Some(Limit::Memory)) if laps < horizon && !is_steady => {
                        Verdict::Open(run.readings.laps, limit)
                    }
                    _ => Verdict::Cleared,
                });
            }
        }
        Ok(Verdict::Cleared)
    }

    fn rising(&self, readings: &Readings, laps: u32, watch: &mut Watch<'_>) -> Rising {
        let mut keep_steady = |mut found: Vec<Suspect>| {
            for suspect in found.iter_mut().filter(|_| laps >= self.settings.laps) {
                if suspect.trend == Trend::Steady {
                    watch.were_steady.extend(&suspect.sites);
                } else if suspect.sites.iter().all(|site| watch.were_steady.contains(site)) {
                    suspect.trend = Trend::Steady;
                }
            }
            found
        };
        let all = keep_steady(suspects(readings, laps, |_| true));
        let open = match watch.aim {
            Aim::Anything => suspects(readings, laps, self.known.filter(readings)),
            // It has not levelled off while anything that grew with it goes on.
            Aim::Finally(target) => {
                let covers = |id: &u32| target.covers(readings.site(*id));
                let with_it =
                    all.iter().filter(|suspect| suspect.sites.iter().any(covers)).cloned();
                suspects(readings, laps, |site| target.is_root(site))
                    .into_iter()
                    .chain(with_it)
                    .collect()
            }
        };
        Rising { open: keep_steady(open), all }
    }

    /// Whether to double a run that has reached the horizon. Steady growth is only followed in the
    /// last run, where the trace is minimal and the laps are cheapest. An `any` that is left there
    /// is what feeds the growth, which would level off only for want of new values.
    fn goes_further(&self, run: &Run<'_>, laps: u32, aim: Aim<'_>, is_steady: bool) -> bool {
        let is_fed =
            || matches!(aim, Aim::Finally(_)) && !run.draws.run_out_by(laps.saturating_mul(2));
        laps / FURTHEST < self.settings.laps
            && run.started.elapsed() < CHEAP
            && Instant::now() + CHEAP < self.clock.confirm_deadline()
            && (!is_steady || is_fed())
    }

    /// Scans, and if there is something to report, tears the run down and scans again.
    fn gather(
        &mut self,
        run: &mut Run<'_>,
        laps: u32,
        rising: &[Suspect],
        aim: Aim<'_>,
        takes_reachable: bool,
    ) -> std::result::Result<Option<Evidence>, Halt> {
        let mut sites: Vec<u32> = rising.iter().flat_map(|suspect| suspect.sites.clone()).collect();
        sites.retain(|id| run.readings.site(*id).resource.is_memory());
        let scan = |run: &mut Run<'_>| -> std::result::Result<BTreeMap<u32, SiteScan>, Halt> {
            let found = if sites.is_empty() { None } else { run.scan(&sites, laps / 2 + 1)? };
            Ok(found.into_iter().flatten().map(|scan| (scan.site, scan)).collect())
        };
        let mut scans = scan(run)?;
        let mut first = groups(&run.readings, laps, rising, &scans, &mut self.symbols);
        first.retain(|group| self.is_wanted(&run.readings, group, aim));
        let lost: Vec<u32> =
            first.iter().filter(|g| g.is_lost).flat_map(|g| g.sites.clone()).collect();
        if first.is_empty() || lost.is_empty() && !takes_reachable {
            return Ok(None);
        }
        let mut examples = Vec::new();
        for resource in [Resource::Thread, Resource::Fd] {
            let mut sites = first.iter().flat_map(|group| &group.sites);
            if examples.is_empty() && sites.any(|id| run.readings.site(*id).resource == resource) {
                examples = run.examples(resource)?;
            }
        }
        run.teardown()?;
        // What outlives its handles is best described by what holds it then, if anything does.
        let mut after = scan(run)?;
        after.retain(|id, _| outlives_teardown(run.readings.series(*id), laps));
        scans.extend(after);

        let readings = run.readings.clone();
        let mut groups = groups(&readings, laps, rising, &scans, &mut self.symbols);
        groups.retain(|group| {
            let was_lost = group.sites.iter().any(|site| lost.contains(site));
            let only_replaces =
                || !group.is_lost && replaces_older_blocks(&readings, &group.roots, laps);
            self.is_wanted(&readings, group, aim)
                && (was_lost || takes_reachable && !only_replaces())
        });
        if let Aim::Finally(target) = aim {
            groups.sort_by_key(|group| {
                !group.sites.iter().any(|id| target.is_root(readings.site(*id)))
            });
        }
        Ok(Some(Evidence { readings, laps, groups, scans, examples, limit: None }))
    }

    fn is_wanted(&mut self, readings: &Readings, group: &Group, aim: Aim<'_>) -> bool {
        let sites = |ids: &[u32]| ids.iter().map(|id| readings.site(*id)).collect::<Vec<_>>();
        match aim {
            Aim::Finally(target) => sites(&group.sites).iter().any(|site| target.covers(site)),
            Aim::Anything => {
                let has_levelled = |site: &&Site| self.known.levelled_off.contains(site);
                let is_bounded = !group.is_lost && sites(&group.roots).iter().all(has_levelled);
                !is_bounded
                    && !self.known.absorb(readings, group)
                    && sites(&group.roots).into_iter().any(self.known.filter(readings))
            }
        }
    }
}

struct Rising {
    /// What this run is about.
    open: Vec<Suspect>,
    /// That and the rest, since what is known may be what holds it.
    all: Vec<Suspect>,
}
