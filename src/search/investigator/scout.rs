//! Sends a *scout*: the same trace in a fresh subject, with no stacks and few readings, far beyond the
//! horizon.

use std::collections::BTreeSet;
use std::time::Duration;

use super::rising::Rising;
use crate::meter::Detail;
use crate::readings::{Actor, ClockStep, Limit, Resource, Series, Site, Span};
use crate::search::{Lab, Result};
use crate::subject::{Halt, Leg, Run};
use crate::trace::Trace;
use crate::verdict::{
    Ahead, Lookout, Move, Trend, after_a_stretch, is_worth_a_scout, next_move, trend, whole_window,
};
use crate::worker::{Job, Purpose, Timing};

/// The values of `any` are drawn and sent for this many laps at a time.
const LONGEST_LEG: u32 = 1 << 14;

/// How far a scout saw growth go on.
#[derive(Clone)]
pub(super) struct Followed {
    pub laps: u32,
    /// The limit that ended it, if one did.
    pub limit: Option<Limit>,
    pub time_seen: Option<Span>,
    /// What grew, by resource.
    pub series: Vec<(Resource, Series)>,
}

pub(super) struct Scout<'a> {
    pub trace: &'a Trace,
    /// The laps for which the close run has seen it grow.
    pub seen_for: u32,
    /// What grows. Without stacks, sites are known only by these.
    pub growing: BTreeSet<(Resource, Actor)>,
    /// The lap after which the close run moved the clock, and its step.
    pub clock: Option<(u32, ClockStep)>,
    pub until: Duration,
}

/// A scout has no stacks, so it can speak for a close run's growth only where nothing else grows.
pub(super) fn may_be_sent(run: &Run<'_>, rising: &Rising) -> bool {
    let is_open = |id: &u32| {
        run.readings.site(*id).resource.goes_with_its_holder()
            && rising.open.iter().any(|rise| rise.sites.contains(id))
    };
    is_worth_a_scout(rising.laps, run.effort.own)
        && rising.all.iter().flat_map(|rise| &rise.sites).all(is_open)
}

pub(super) fn growing_in(run: &Run<'_>, rising: &Rising) -> BTreeSet<(Resource, Actor)> {
    let sites = rising.open.iter().flat_map(|rise| &rise.sites).map(|id| run.readings.site(*id));
    sites.map(|site| (site.resource, site.actor)).collect()
}

impl Scout<'_> {
    pub fn send(&self, lab: &Lab<'_>) -> Result<(Ahead, Option<Followed>)> {
        let job = Job {
            purpose: Purpose::FewReadings,
            ..lab.job_with_all_the_room(self.trace, Detail::PLAIN)
        };
        let mut run = lab.runs.start(&job, lab.new_seed(), lab.patience())?;
        let (ahead, limit) = match self.look_ahead(&mut run, lab.horizon()) {
            Ok(ahead) => (ahead, None),
            Err(Halt::Error(error)) => return Err(error),
            Err(Halt::Limit(limit)) if limit.is_on_memory() => {
                let judged = whole_window(run.readings.laps);
                let grows = trend(&self.sum(&run, None), judged) != Trend::Level;
                (if grows { Ahead::Grows } else { Ahead::LevelsOffBy(judged) }, Some(limit))
            }
            Err(_) => (Ahead::Unknown, None),
        };
        let series =
            |(resource, _): &(Resource, Actor)| (*resource, self.sum(&run, Some(*resource)));
        let followed = || Followed {
            laps: run.readings.laps,
            limit,
            time_seen: run.time_seen(),
            series: self.growing.iter().map(series).collect(),
        };
        Ok((ahead, (ahead == Ahead::Grows).then(followed)))
    }

    fn look_ahead(&self, run: &mut Run<'_>, horizon: u32) -> std::result::Result<Ahead, Halt> {
        let mut laps = self.seen_for * 2;
        self.advance(run, self.clock.map_or(0, |(since, _)| since))?;
        loop {
            self.advance(run, laps)?;
            let (own_time, has_new_values) = (run.effort.own, !run.draws.run_out_by(laps * 2));
            match next_move(
                &self.sum(run, None),
                Lookout { laps, horizon, own_time, has_new_values },
            ) {
                Move::Double => laps *= 2,
                Move::Stretch(more) => {
                    self.advance(run, laps + more)?;
                    return Ok(after_a_stretch(&self.sum(run, None), laps, laps + more));
                }
                Move::End(ahead) => return Ok(ahead),
            }
        }
    }

    fn advance(&self, run: &mut Run<'_>, to: u32) -> std::result::Result<(), Halt> {
        let step = self.clock.filter(|(since, _)| to > *since).map(|(_, step)| step);
        let timing = Timing { step, is_paced: true };
        let end_after = |laps: u32| to.min(laps + LONGEST_LEG);
        let mut values = run.draws.next_laps(end_after(run.readings.laps) - run.readings.laps);
        while run.readings.laps < to {
            let end = end_after(run.readings.laps);
            run.ask_for_laps(values, Leg { timing, ..Leg::to(end).until(self.until) });
            // PERF: drawing can take as long as a cheap call, so it goes on while the subject runs.
            values = run.draws.next_laps(end_after(end) - end);
            run.progress()?;
        }
        Ok(())
    }

    /// What grows in the run, of one resource or of all.
    fn sum(&self, run: &Run<'_>, only: Option<Resource>) -> Series {
        let grows = |site: &Site| {
            self.growing.contains(&(site.resource, site.actor))
                && only.is_none_or(|only| only == site.resource)
        };
        run.readings.sum(&run.readings.select(grows))
    }
}
