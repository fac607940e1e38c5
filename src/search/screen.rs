//! A screen: the cheap first run of a trace, which only watches for anything that rises.

use std::collections::HashSet;
use std::time::Duration;

use super::clock::{SubjectsClock, is_time_for_timers};
use super::investigator::{Lead, within_bounds};
use super::scheduler::Task;
use super::tuning::{
    BENEFIT_FOR_A_SERVER, BENEFIT_OF_THE_DOUBT, BENEFIT_WITH_A_KNOWN_CACHE, OVERRUN,
};
use super::{Findings, Lab, Result};
use crate::identity::sites_of;
use crate::meter::{Detail, Stacks};
use crate::readings::{Fault, Site};
use crate::subject::{Halt, Leg, Run};
use crate::verdict::{
    FEWEST_LAPS, Pace, Trend, came_too_soon, checkpoints, late_sites, rises, whole_window,
};
use crate::worker::{Job, Purpose, Timing};

enum Stage {
    /// On its way to this checkpoint.
    Laps(u32),
    Teardown,
    Done(Outcome),
}

pub(super) enum Outcome {
    Clear,
    Lead(Lead),
    Fault(Fault),
}

/// A fault of an earlier try of a screen, in which the clock was being moved.
pub(super) enum EarlierFault {
    /// It has come once at the present pace. If it does not come again, it was a race.
    Once(Fault),
    /// It came twice at a quicker pace. If it does not come again, the clock was its cause.
    OfTheClock(Fault),
}

pub(super) struct Screen<'a> {
    pub task: Task,
    pub run: Run<'a>,
    /// Whether it was stopped for want of time.
    pub was_stopped: bool,
    stage: Stage,
    /// The subject's own time when something began to rise.
    rising_since: Option<Duration>,
    clock: SubjectsClock,
    pub earlier_fault: Option<EarlierFault>,
}

impl<'a> Screen<'a> {
    pub fn start(lab: &Lab<'a>, findings: &Findings, task: Task) -> Result<Self> {
        Self::start_at(Pace::USUAL, lab, findings, task)
    }

    fn start_at(pace: Pace, lab: &Lab<'a>, findings: &Findings, task: Task) -> Result<Self> {
        // Stacks are what tells a leak that is already known from a new one.
        let knows_nothing = findings.known().is_empty() && !passes_caches(lab, findings);
        let stacks = if knows_nothing { Stacks::None } else { Stacks::Survivors };
        let detail = Detail { stacks, for_scan: false };
        let job = Job { purpose: Purpose::Screen, ..lab.job(&task.trace, detail) };
        let run = lab.runs.start(&job, task.seed, lab.patience())?;
        let first = checkpoints(lab.horizon()).next().map_or(task.laps, |first| {
            if task.laps == FEWEST_LAPS { first.min(FEWEST_LAPS) } else { first }
        });
        let mut screen = Self {
            task,
            run,
            was_stopped: false,
            stage: Stage::Laps(first),
            rising_since: None,
            clock: SubjectsClock::new(pace, lab.horizon()),
            earlier_fault: None,
        };
        screen.ask(lab);
        Ok(screen)
    }

    pub fn is_running(&self) -> bool {
        !matches!(self.stage, Stage::Done(_))
    }

    /// What came of it, once it is no longer running.
    pub fn take_outcome(&mut self) -> Outcome {
        match std::mem::replace(&mut self.stage, Stage::Done(Outcome::Clear)) {
            Stage::Done(outcome) => outcome,
            _ => Outcome::Clear,
        }
    }

    /// Takes the subject's reply, and asks for what follows from it.
    pub fn step(&mut self, lab: &Lab<'a>, findings: &Findings) -> Result<()> {
        self.stage = match (self.run.progress().err(), &self.stage) {
            (Some(Halt::Error(error)), _) => return Err(error),
            (Some(Halt::Fault(fault)), _) if self.clock.step().is_some() => {
                return self.start_again(lab, findings, Some(fault));
            }
            _ if self.clock.has_broken_calls(&self.run) => {
                return self.start_again(lab, findings, None);
            }
            (Some(Halt::Fault(fault)), _) => Stage::Done(Outcome::Fault(fault)),
            (halt, &Stage::Laps(checkpoint)) => self.after_laps(lab, findings, checkpoint, halt),
            _ => Stage::Done(Outcome::Clear),
        };
        self.ask(lab);
        Ok(())
    }

    /// The moved clock may have upset the subject. If it has not, the same draws show that again.
    fn start_again(
        &mut self,
        lab: &Lab<'a>,
        findings: &Findings,
        fault: Option<Fault>,
    ) -> Result<()> {
        self.run.end();
        let gentler = self.clock.pace.gentler(lab.horizon());
        let (pace, earlier_fault) = match (fault, self.earlier_fault.take()) {
            (Some(fault), None) => (self.clock.pace, Some(EarlierFault::Once(fault))),
            (Some(fault), Some(_)) => (gentler, Some(EarlierFault::OfTheClock(fault))),
            (None, earlier) => (gentler, earlier),
        };
        *self = Self { earlier_fault, ..Self::start_at(pace, lab, findings, self.task.clone())? };
        Ok(())
    }

    fn ask(&mut self, lab: &Lab<'_>) {
        match self.stage {
            Stage::Laps(to) => {
                let is_in_doubt = lab.schema.is_remote && self.rising_since.is_some();
                let allowance = self.task.allowance + BENEFIT_FOR_A_SERVER * u32::from(is_in_doubt);
                let until = lab.timer.now() + allowance * OVERRUN + Duration::from_secs(1);
                let timing =
                    Timing { step: self.clock.step(), is_paced: self.rising_since.is_some() };
                self.run.ask_to_advance(Leg { to, allowance, until, timing });
            }
            Stage::Teardown => self.run.ask_for_teardown(),
            Stage::Done(_) => self.run.end(),
        }
    }

    /// The sites that have changed after the first quarter of the run, and are within a known cache's bound.
    fn bounded(&self, lab: &Lab<'_>, findings: &Findings) -> HashSet<Site> {
        if !passes_caches(lab, findings) {
            return HashSet::new();
        }
        let (readings, quarter) = (&self.run.readings, self.run.readings.laps / 4);
        let mut ids = readings.select(|_| true);
        ids.retain(|id| readings.series(*id).changes_after(quarter));
        sites_of(readings, &within_bounds(lab, findings, readings, &ids))
    }

    fn after_laps(
        &mut self,
        lab: &Lab<'_>,
        findings: &Findings,
        checkpoint: u32,
        halt: Option<Halt>,
    ) -> Stage {
        let (readings, own_time) = (&self.run.readings, self.run.effort.own);
        let judged = if halt.is_some() { whole_window(readings.laps) } else { checkpoint };
        self.was_stopped = matches!(halt, Some(Halt::Spent | Halt::Cut));
        let is_last = halt.is_some() || checkpoint >= lab.horizon();
        let next = checkpoints(lab.horizon()).find(|next| *next > checkpoint).filter(|_| !is_last);
        let is_timed = self.clock.step().is_some();
        let lead = |seen_at| {
            Stage::Done(Outcome::Lead(Lead { seen_at, is_timed, ..Lead::of(&self.task) }))
        };

        let is_unjudged = matches!(halt, Some(Halt::Limit(limit)) if came_too_soon(limit, judged));
        let (is_unknown, bounded) =
            (findings.known().filter(readings), self.bounded(lab, findings));
        let is_open = |site: &Site| is_unknown(site) && !bounded.contains(site);
        let rising = rises(readings, judged, is_open);
        if is_unjudged || !rising.is_empty() {
            // It would level off only because a range of sizes was cut short.
            let is_steady = rising.iter().any(|rise| rise.trend == Trend::Steady);
            let next = next.filter(|next| !(is_steady && self.run.draws.are_cut_short_by(*next)));
            let benefit = match findings.bounds().is_empty() {
                _ if lab.schema.is_remote => BENEFIT_FOR_A_SERVER,
                true => BENEFIT_OF_THE_DOUBT,
                false => BENEFIT_WITH_A_KNOWN_CACHE,
            };
            let since = *self.rising_since.get_or_insert(own_time);
            return next.filter(|_| own_time - since < benefit).map_or(lead(judged), Stage::Laps);
        }
        self.rising_since = None;
        if let Some(next) = next.filter(|_| checkpoint < self.task.laps) {
            if is_time_for_timers(&self.run, lab.horizon(), self.task.laps, self.task.allowance) {
                self.clock.start_moving(&self.run, &[]);
            }
            Stage::Laps(next)
        } else if self.task.is_long && !late_sites(readings, is_open).is_empty() {
            // Only a scan can tell whether they are lost.
            lead(readings.laps)
        } else if self.was_stopped {
            // Time is up, and the teardown of a slow subject takes more of it.
            Stage::Done(Outcome::Clear)
        } else {
            Stage::Teardown
        }
    }
}

/// Whether a screen looks past known caches by itself. Otherwise a close run does, with a scan to make
/// sure that their blocks are not lost. For a server that would be a new start and seconds of scanning
/// for most traces, and its caches are known by their whole stack.
fn passes_caches(lab: &Lab<'_>, findings: &Findings) -> bool {
    lab.schema.is_remote && !findings.bounds().is_empty()
}
