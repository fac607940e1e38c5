//! A close run: a fresh subject with stacks, watched until [`decide`] has a verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::losses::Losses;
use super::rising::{History, Rising};
use super::{Lead, explain, small_cache};
use crate::explain::groups;
use crate::identity::{Group, Known, Leak};
use crate::meter::{Detail, Stacks, process};
use crate::readings::{Cause, ClockStep, Fault, Limit, Readings, Resource, Site, SiteScan, Span};
use crate::search::clock::{SubjectsClock, is_time_for_timers};
use crate::search::screen::BENEFIT_WITH_A_KNOWN_CACHE;
use crate::search::{Coverage, Findings, Lab, Result};
use crate::subject::{FOREVER, Halt, Leg, Patience, Run};
use crate::trace::{Draws, Trace, handle_names};
use crate::verdict::{
    Decision, End, FEWEST_LAPS, Pace, Question, SCREEN_LAPS, Sight, Stage, Trend, checkpoints,
    decide, gains, outlives_teardown, rate, replaces_older_blocks, whole_window,
};
use crate::worker::Timing;

/// The share of the time until the deadline that a first run may take, and a last run.
const FIRST_SHARE: f64 = 0.65;
const LAST_SHARE: f64 = 0.75;

/// Stacks for every block of the setup name what holds a leak, but can make it ten times as slow.
/// They are taken only if the setup and one lap cost less than this.
pub(super) const DEAREST_WITH_STACKS: Duration = Duration::from_millis(250);

/// Hangs are found by screens. A close run is slower than those, so its calls get this many times
/// as long.
const PATIENCE: u32 = 4;

pub(super) enum Verdict {
    Growing(Evidence),
    /// Nothing grew any more after these laps.
    Cleared(u32),
    /// The run was cut off too soon, after these laps, by a limit or else by time.
    Undecided(u32, Option<Limit>),
    /// With the seed of the run's draws.
    Fault(Fault, u64),
}

#[derive(Clone)]
pub(super) struct Evidence {
    pub readings: Readings,
    /// The lap at which it was judged.
    pub laps: u32,
    /// All that grows and is not known yet, largest first.
    pub groups: Vec<Group>,
    pub scans: BTreeMap<u32, SiteScan>,
    /// For each counted resource that grows, what its newest items are.
    pub examples: BTreeMap<Resource, Vec<String>>,
    pub limit: Option<Limit>,
    /// Whether it was not followed far enough to be a finding.
    pub is_suspect: bool,
    /// Whether that was because a range of sizes had been cut short.
    pub ran_out_of_sizes: bool,
    pub clock_step: Option<ClockStep>,
    /// The sites that were rising before the clock was moved.
    pub rose_unaided: Vec<u32>,
    /// The time that passed for the subject, if it reads a clock.
    pub time_seen: Option<Span>,
}

impl Evidence {
    pub fn leak(&self, lab: &Lab<'_>, group: &Group) -> Leak {
        let is_subjects = |at: &_| lab.symbols().innermost(std::slice::from_ref(at)).is_some();
        let mut leak = Leak::of(group, (&self.readings, self.laps), is_subjects);
        leak.clock_step = self
            .clock_step
            .filter(|_| !group.sites.iter().any(|id| self.rose_unaided.contains(id)));
        leak
    }

    /// The group that has one of the leak's roots, or else anything that grew with them.
    pub fn group_of(&self, leak: &Leak) -> Option<&Group> {
        let with = |test: &dyn Fn(&Site) -> bool| {
            self.groups
                .iter()
                .find(|group| group.sites.iter().any(|id| test(self.readings.site(*id))))
        };
        // Many buffers may grow in one place, so the leak's own operation comes first.
        with(&|site| leak.is_own_root(site))
            .or_else(|| with(&|site| leak.is_root(site)))
            .or_else(|| with(&|site| leak.covers(site)))
    }
}

type Halted<T> = std::result::Result<T, Halt>;

pub(super) struct Confirmation<'a, 'b> {
    lab: &'a Lab<'a>,
    findings: &'b mut Findings,
    trace: &'b Trace,
    run: Run<'a>,
    lead: Lead,
    /// The leak that a last run is about. A first run is about anything that is not yet known.
    leak: Option<&'b Leak>,
    history: History,
    clock: SubjectsClock,
}

impl<'a, 'b> Confirmation<'a, 'b> {
    /// Runs the trace to a verdict. If stacks seem to have broken the subject, it is run again
    /// without them, and if the moved clock has upset it, at a gentler pace.
    pub fn run(
        lab: &'a Lab<'a>,
        coverage: &mut Coverage<'_>,
        findings: &mut Findings,
        trace: &Trace,
        lead: Lead,
        leak: Option<&Leak>,
    ) -> Result<Verdict> {
        let mut has_early_stacks =
            leak.is_some() && coverage.estimate(trace, 1) < DEAREST_WITH_STACKS;
        let mut pace = Pace::USUAL;
        loop {
            let stacks = if has_early_stacks { Stacks::Early } else { Stacks::Survivors };
            let (job, seed) = (lab.job(trace, Detail { stacks, for_scan: true }), lab.new_seed());
            let factor = if lead.first_allowance.is_some() { 1 } else { PATIENCE };
            let call = lab.patience().call.saturating_mul(factor);
            let mut this = Confirmation {
                lab,
                findings: &mut *findings,
                trace,
                run: lab.runs.start(&job, seed, Patience { call, ..lab.patience() })?,
                lead,
                leak,
                history: History::default(),
                clock: SubjectsClock::new(pace, lab.horizon()),
            };
            let verdict = match this.watch() {
                Ok(verdict) => verdict,
                Err(Halt::Fault(_)) if this.clock.step().is_some() => None,
                Err(Halt::Error(error)) => return Err(error),
                Err(Halt::Fault(fault)) => Some(Verdict::Fault(fault, seed)),
                Err(_) => Some(Verdict::Undecided(this.run.readings.laps, None)),
            };
            this.run.end();
            let Some(verdict) = verdict else {
                pace = pace.gentler(lab.horizon());
                continue;
            };
            if has_early_stacks
                && matches!(&verdict, Verdict::Fault(it, _) if it.cause == Cause::Hang)
            {
                has_early_stacks = false;
            } else {
                if leak.is_none() || matches!(verdict, Verdict::Cleared(_)) {
                    coverage.record(&this.run, trace);
                }
                if let Verdict::Cleared(laps) = verdict {
                    // A cheap cache is quick to follow again, and is then judged afresh in each trace.
                    if leak.is_some() || this.run.effort.own > BENEFIT_WITH_A_KNOWN_CACHE {
                        this.history.learn_bounds(lab, this.findings, &this.run.readings, laps);
                    }
                    let was_moved = this.clock.step().is_some();
                    this.findings.record_cleared(lab, &this.run, trace, was_moved);
                }
                return Ok(verdict);
            }
        }
    }

    fn question(&self) -> Question {
        let stage = match (self.leak, self.findings.was_misled) {
            (Some(_), _) => Stage::Last,
            (None, true) => Stage::Wary,
            (None, false) => Stage::First,
        };
        // What is held, and level at the horizon, is bounded. A rare loss may not have begun by then.
        let (horizon, is_lost) = (self.lab.horizon(), self.leak.is_some_and(|leak| leak.is_lost));
        let seen_at = if is_lost { self.lead.seen_at } else { self.lead.seen_at.min(horizon) };
        Question { stage, horizon, seen_at, wanted: self.lead.laps }
    }

    /// `None` if the moved clock has upset the subject, so that the run shows nothing.
    fn watch(&mut self) -> Halted<Option<Verdict>> {
        let (question, horizon) = (self.question(), self.lab.horizon());
        let until =
            self.lab.timer.after(if self.leak.is_some() { LAST_SHARE } else { FIRST_SHARE });
        // A very slow subject may get no further than the fewest laps that can show a trend.
        let early = Some(FEWEST_LAPS.min(horizon)).filter(|laps| self.lead.seen_at <= *laps);
        let mut to = early.or(checkpoints(horizon).next()).unwrap_or(horizon);
        let (mut judged, mut is_open) = (0, self.lead.seen_at > 0);
        let (mut timed_losses, mut before_the_cut) = (None, None);
        loop {
            let earlier_own_time = self.run.effort.own;
            let halt = self.run.advance(self.leg(to, is_open, until)).err();
            let is_spent = matches!(halt, Some(Halt::Spent));
            let end = match halt {
                None => None,
                Some(Halt::Spent | Halt::Cut) => Some(End::Time),
                Some(Halt::Limit(Limit::Memory)) if let Some(spared) = self.what_is_no_growth() => {
                    if !self.spare(spared) {
                        let laps = self.run.readings.laps;
                        return Ok(Some(Verdict::Undecided(laps, Some(Limit::Memory))));
                    } else if self.run.readings.laps < to {
                        continue;
                    }
                    None
                }
                Some(Halt::Limit(limit)) => Some(End::Limit(limit)),
                Some(other) => return Err(other),
            };
            if self.clock.has_broken_calls(&self.run) {
                // A last run has only one question, and it may have been answered by now.
                return Ok(self
                    .clock
                    .levelled_off_at
                    .filter(|_| self.leak.is_some())
                    .map(Verdict::Cleared));
            }
            judged =
                if end.is_some() { whole_window(self.run.readings.laps).max(judged) } else { to };
            let rising = self.history.rising(
                self.lab,
                self.findings,
                &mut self.run,
                self.leak,
                (judged, end.is_some()),
            )?;
            let mut sight = self.sight(&rising, earlier_own_time, end);
            let mut scans = None;
            let can_double = self.lab.timer.now() + self.run.effort.wall <= until;
            let decision = loop {
                match decide(&question, &sight) {
                    Decision::Scan => {
                        sight.is_lost = Some(match sight.trend {
                            Trend::Steady => self.is_lost(&rising, &mut scans)?,
                            _ => {
                                let losses = Losses::scan(&mut self.run, &rising.late)?;
                                let has_time = can_double && (is_spent || end.is_none());
                                losses.blocks() > 0 || has_time && losses.may_be_hidden()
                            }
                        })
                    }
                    // The next window is as long as all before it, and half of one decides nothing.
                    Decision::GoOn(_) if sight.trend == Trend::Steady && !can_double => {
                        sight.end = Some(End::Time);
                    }
                    decision => break decision,
                }
            };
            is_open = judged < self.lead.seen_at
                || sight.trend != Trend::Level
                || sight.is_lost == Some(true);
            if self.clock.has_hidden_growth(&self.run, judged, decision == Decision::Clear) {
                return Ok(None);
            }
            self.tend_clock(&rising, sight.trend);
            let limit = if let Some(End::Limit(limit)) = end { Some(limit) } else { None };
            match decision {
                Decision::GoOn(next) => {
                    if judged == horizon && sight.trend != Trend::Steady {
                        timed_losses = self.losses_by_the_wall_clock(&rising)?;
                    }
                    let is_cut = judged < horizon && self.run.draws.are_cut_short_by(next);
                    if sight.trend == Trend::Steady && is_cut && !self.stays_small(&rising) {
                        before_the_cut = Some(rising);
                    }
                    to = next;
                }
                // It stopped for want of sizes that the model would have taken.
                Decision::Clear
                    if let Some(rising) = before_the_cut
                        .take()
                        .and_then(|it: Rising| it.that_stayed(&self.run.readings)) =>
                {
                    let scans = self.scan(&rising)?;
                    let mut verdict = self.gather(&rising, scans, Decision::Suspect, None)?;
                    if let Verdict::Growing(evidence) = &mut verdict {
                        evidence.ran_out_of_sizes = true;
                    }
                    return Ok(Some(verdict));
                }
                Decision::Clear if let Some(losses) = timed_losses.take() => {
                    return self.suspect(losses, rising, Some(Limit::WallClock)).map(Some);
                }
                Decision::Clear | Decision::Scan => return Ok(Some(Verdict::Cleared(judged))),
                // The search's allowance is for a trace in which nothing rises.
                Decision::Undecided if is_spent => is_open = true,
                Decision::Undecided if limit.is_none() => {
                    let losses = Losses::scan(&mut self.run, &rising.late)?;
                    return self.suspect(losses, rising, None).map(Some);
                }
                Decision::Undecided => {
                    return Ok(Some(Verdict::Undecided(self.run.readings.laps, limit)));
                }
                Decision::Suspect | Decision::Lost | Decision::Finding => {
                    let scans = scans.map_or_else(|| self.scan(&rising), Ok)?;
                    let can_go_on = sight.end.is_none() && judged < horizon;
                    if self.groups(&rising, &scans).iter().any(|group| self.is_wanted(group)) {
                        return self.gather(&rising, scans, decision, limit).map(Some);
                    }
                    match checkpoints(horizon).find(|next| *next > judged).filter(|_| can_go_on) {
                        Some(next) => to = next,
                        None => return Ok(Some(Verdict::Cleared(judged))),
                    }
                }
            }
        }
    }

    /// Whether it would be a small cache, if it went on at this rate for all the model's sizes.
    fn stays_small(&self, rising: &Rising) -> bool {
        let sites: BTreeSet<u32> = rising.open.iter().flat_map(|it| &it.sites).copied().collect();
        let per_lap = rate(&self.run.readings.sum(&Vec::from_iter(sites)), rising.laps).amount;
        small_cache::stays_small(self.lab, self.findings, &self.run.draws, per_lap)
    }

    /// For a run at the memory limit, the bytes that are no growth, if it got there mostly by those.
    fn what_is_no_growth(&self) -> Option<u64> {
        let (growth, rest) = gains(&self.run.readings);
        (self.run.readings.laps >= FEWEST_LAPS && growth < self.lab.settings.memory_limit / 2)
            .then_some(rest)
    }

    /// Lets the run go on beyond these bytes, if the machine has room for that.
    fn spare(&mut self, bytes: u64) -> bool {
        self.run.spared = bytes;
        // The values of the laps that it did not get to are drawn again.
        self.run.draws = Draws::new(self.lab.schema, self.trace, self.run.seed);
        self.run.draws.next_laps(self.run.readings.laps);
        let needed = bytes.saturating_add(self.lab.settings.memory_limit);
        process::available_memory().is_some_and(|memory| needed < memory / 2)
    }

    /// Tells the clock what a checkpoint showed, and starts to move it once there is a reason.
    fn tend_clock(&mut self, rising: &Rising, trend: Trend) {
        self.clock.observe(trend, rising.laps);
        let Lead { laps: wanted, allowance, is_timed, .. } = self.lead;
        if trend != Trend::Level
            || is_timed
            || is_time_for_timers(&self.run, self.lab.horizon(), wanted, allowance)
        {
            self.clock.start_moving(&self.run, &rising.open);
        }
    }

    /// What a timer on the wall clock may have lost by the horizon. That clock is moved no further,
    /// so it proves nothing if the losses stop there.
    fn losses_by_the_wall_clock(&mut self, rising: &Rising) -> Halted<Option<Losses>> {
        if self.clock.step().is_none() || !self.run.uses_wall_clock {
            return Ok(None);
        }
        // One lost block is no pattern, unless an earlier run has shown the pattern.
        let fewest = if self.leak.is_some_and(|leak| leak.is_lost) { 1 } else { 2 };
        Ok(Some(Losses::scan(&mut self.run, &rising.late)?).filter(|it| it.blocks() >= fewest))
    }

    fn leg(&self, to: u32, is_open: bool, until: Duration) -> Leg {
        let allowance = match self.lead.first_allowance {
            _ if is_open => FOREVER,
            Some(first) if self.run.readings.laps < SCREEN_LAPS => first,
            _ => self.lead.allowance,
        };
        Leg { to, allowance, until, timing: Timing { step: self.clock.step(), is_paced: is_open } }
    }

    fn sight(&self, rising: &Rising, earlier_own_time: Duration, end: Option<End>) -> Sight {
        let (laps, draws) = (rising.laps, &self.run.draws);
        let trend = rising.open.iter().map(|rise| rise.trend).max().unwrap_or(Trend::Level);
        // PERF: finding out whether values will run out can take as long as drawing them.
        let may_double =
            self.leak.is_some() && trend == Trend::Steady && laps >= self.lab.horizon();
        Sight {
            laps,
            own_time: self.run.effort.own,
            earlier_own_time,
            end,
            trend,
            is_fading: rising.is_fading,
            has_late_blocks: !rising.late.is_empty(),
            has_new_values: !(may_double && draws.run_out_by(laps.saturating_mul(2))),
            is_lost: None,
        }
    }

    fn scan(&mut self, rising: &Rising) -> Halted<BTreeMap<u32, SiteScan>> {
        let mut sites: Vec<u32> = rising.all.iter().flat_map(|rise| rise.sites.clone()).collect();
        sites.retain(|id| self.run.readings.site(*id).resource.is_memory());
        self.run.scan(&sites, rising.laps / 2 + 1)
    }

    /// The verdict on a run that could not be followed until its losses were steady, or over. They
    /// are a suspect, however few they are.
    fn suspect(&mut self, losses: Losses, rising: Rising, limit: Option<Limit>) -> Halted<Verdict> {
        let undecided = Verdict::Undecided(self.run.readings.laps, limit);
        let Some((rising, scans)) = losses.into_growth(&self.run, rising) else {
            return Ok(undecided);
        };
        Ok(match self.gather(&rising, scans, Decision::Suspect, limit)? {
            Verdict::Cleared(_) => undecided,
            suspect => suspect,
        })
    }

    /// Whether what grows steadily is lost.
    fn is_lost(
        &mut self,
        rising: &Rising,
        kept: &mut Option<BTreeMap<u32, SiteScan>>,
    ) -> Halted<bool> {
        let scans = kept.insert(self.scan(rising)?);
        Ok(self.groups(rising, scans).iter().any(|group| group.is_lost && self.is_wanted(group)))
    }

    /// The groups that grow, without those that a known leak holds.
    fn groups(&mut self, rising: &Rising, scans: &BTreeMap<u32, SiteScan>) -> Vec<Group> {
        let (lab, readings) = (self.lab, &self.run.readings);
        let is_allowed = |site: &Site, symbols: &mut _| explain::is_allowed(lab, symbols, site);
        let mut groups =
            groups(readings, rising.laps, &rising.all, scans, &mut lab.symbols(), is_allowed);
        let known = &mut self.findings.known;
        let is_open = |known: &Known, group: &Group| {
            let (is_unknown, mut roots) =
                (known.filter(readings), group.roots.iter().map(|id| readings.site(*id)));
            roots.any(|site| is_unknown(site) && !rising.bounded.contains(site))
        };
        groups.retain(|group| match self.leak {
            Some(leak) => leak.covers_part_of(group, readings) || is_open(known, group),
            None => !known.absorb(readings, group) && is_open(known, group),
        });
        groups
    }

    fn is_wanted(&self, group: &Group) -> bool {
        self.leak.is_none_or(|leak| leak.covers_part_of(group, &self.run.readings))
    }

    /// Tears the run down, and scans again.
    fn gather(
        &mut self,
        rising: &Rising,
        mut scans: BTreeMap<u32, SiteScan>,
        decision: Decision,
        limit: Option<Limit>,
    ) -> Halted<Verdict> {
        let (laps, before) = (rising.laps, self.groups(rising, &scans));
        let lost: Vec<u32> =
            before.iter().filter(|it| it.is_lost).flat_map(|it| it.sites.clone()).collect();
        let mut examples = BTreeMap::new();
        for id in before.iter().flat_map(|group| &group.sites) {
            let resource = self.run.readings.site(*id).resource;
            if resource.has_examples() && !examples.contains_key(&resource) {
                examples.insert(resource, self.run.examples(resource)?);
            }
        }
        let time_seen = self.run.time_seen();
        let handles = BTreeMap::from_iter(handle_names(self.lab.schema, self.trace));
        self.run.name_holders(scans.values_mut(), handles.clone())?;
        self.run.teardown()?;
        // What outlives its handles is best described by what holds it then, if anything does.
        let outlives = |id: &u32| outlives_teardown(self.run.readings.series(*id), laps);
        let outliving: Vec<u32> = scans.keys().copied().filter(outlives).collect();
        if !outliving.is_empty() {
            scans.extend(self.scan(rising)?.into_iter().filter(|(id, _)| outliving.contains(id)));
        }

        let mut groups = self.groups(rising, &scans);
        groups.retain(|group| {
            // The roots may be a few bytes that hold far more, so all of the group is weighed.
            let readings = &self.run.readings;
            let is_alike =
                |id: &u32| readings.site(*id).resource == readings.site(group.head).resource;
            let alike: Vec<u32> = group.sites.iter().copied().filter(is_alike).collect();
            let only_replaces = || !group.is_lost && replaces_older_blocks(readings, &alike, laps);
            group.sites.iter().any(|site| lost.contains(site))
                || decision != Decision::Lost && !only_replaces()
        });
        if !groups.iter().any(|group| self.is_wanted(group)) {
            return Ok(Verdict::Cleared(laps));
        }
        let is_head =
            |site: u32| outliving.contains(&site) && groups.iter().any(|it| it.head == site);
        self.run.name_holders(scans.values_mut().filter(|it| is_head(it.site)), handles)?;
        let (readings, is_suspect) = (self.run.readings.clone(), decision == Decision::Suspect);
        Ok(Verdict::Growing(Evidence {
            readings,
            laps,
            groups,
            scans,
            examples,
            limit,
            is_suspect,
            ran_out_of_sizes: false,
            clock_step: self.clock.step(),
            rose_unaided: self.clock.rose_unaided().to_vec(),
            time_seen,
        }))
    }
}
