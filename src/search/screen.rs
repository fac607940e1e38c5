//! Runs one trace and watches for anything that rises.

use std::time::{Duration, Instant};

use super::pursue::Lead;
use super::{Result, Search, last_whole_window};
use crate::meter::{Detail, Stacks};
use crate::readings::Fault;
use crate::subject::{Halt, Run};
use crate::trace::Trace;
use crate::verdict::{FEWEST_LAPS, suspects};

/// Most suspects are a cache that is filling, and are cheapest to clear where they are. One that
/// takes longer than this goes to a fresh process, where a scan may end the matter early.
const BENEFIT_OF_THE_DOUBT: Duration = Duration::from_millis(250);

/// A trace, and the seed of its draws.
#[derive(Clone)]
pub(super) struct Case {
    pub trace: Trace,
    pub seed: u64,
}

pub(super) enum Stage {
    /// On its way to this checkpoint.
    Laps(u32),
    Teardown,
    Done(Outcome),
}

pub(super) enum Outcome {
    Clear,
    Suspect(Lead),
    Fault(Fault),
}

/// A run of at least `laps`, if the deadline allows, and on from there while something rises.
pub(super) struct Screen<'a> {
    pub case: Case,
    pub run: Run<'a>,
    pub stage: Stage,
    laps: u32,
    deadline: Instant,
    suspected_since: Option<Instant>,
}

impl Screen<'_> {
    /// Makes up for time in which nobody attended to it.
    pub fn extend(&mut self, time: Duration) {
        self.deadline += time;
        self.run.cut_at(self.deadline);
        if let Stage::Done(Outcome::Suspect(lead)) = &mut self.stage {
            lead.wanted.1 = self.deadline;
        }
    }
}

impl<'a> Search<'a> {
    pub(super) fn start_screen(
        &mut self,
        case: Case,
        laps: u32,
        deadline: Instant,
    ) -> Result<Screen<'a>> {
        // Stacks are what tells a leak that is already known from a new one.
        let stacks = if self.known.is_empty() { Stacks::None } else { Stacks::Survivors };
        let job = self.job(&case.trace, Detail { stacks, for_scan: false });
        let mut run = self.start_with(&job, case.seed, self.patience_in_search())?;
        let first = self.checkpoints().next().unwrap_or(laps);
        run.ask_to_advance(first, false, deadline);
        Ok(Screen { case, run, stage: Stage::Laps(first), laps, deadline, suspected_since: None })
    }

    /// Takes the runner's answer, and asks for what follows from it.
    pub(super) fn step_screen(&mut self, screen: &mut Screen<'_>) -> Result<()> {
        screen.stage = match (screen.run.progress().err(), &screen.stage) {
            (Some(Halt::Error(error)), _) => return Err(error),
            (Some(Halt::Fault(fault)), _) => Stage::Done(Outcome::Fault(fault)),
            (halt, &Stage::Laps(checkpoint)) => self.after_laps(screen, checkpoint, halt),
            _ => Stage::Done(Outcome::Clear),
        };
        match screen.stage {
            Stage::Laps(to) => {
                screen.run.ask_to_advance(to, screen.suspected_since.is_some(), screen.deadline);
            }
            Stage::Teardown => screen.run.ask_for_teardown(),
            Stage::Done(_) => self.end(&mut screen.run),
        }
        Ok(())
    }

    fn after_laps(&self, screen: &mut Screen<'_>, checkpoint: u32, halt: Option<Halt>) -> Stage {
        let readings = &screen.run.readings;
        let judged = if halt.is_some() { last_whole_window(readings.laps) } else { checkpoint };
        let is_suspect = !suspects(readings, judged, self.known.filter(readings)).is_empty();
        let is_unjudged = matches!(halt, Some(Halt::Limit(_))) && judged < FEWEST_LAPS;
        let is_last = halt.is_some() || checkpoint >= self.settings.laps;
        let next = self.checkpoints().find(|next| *next > checkpoint).filter(|_| !is_last);
        if is_suspect || is_unjudged {
            let since = screen.suspected_since.get_or_insert_with(Instant::now);
            let lead = Lead { seen_at: judged, wanted: (screen.laps, screen.deadline) };
            let next = next.filter(|_| since.elapsed() < BENEFIT_OF_THE_DOUBT);
            return next.map_or(Stage::Done(Outcome::Suspect(lead)), Stage::Laps);
        }
        screen.suspected_since = None;
        match (next, halt) {
            (Some(next), _) if checkpoint < screen.laps => Stage::Laps(next),
            // Time is up, and the teardown of a slow subject takes more of it.
            (_, Some(Halt::Cut)) => Stage::Done(Outcome::Clear),
            _ => Stage::Teardown,
        }
    }

    /// Records a screen that is done, and pursues what it saw.
    pub(super) fn finish_screen(&mut self, screen: Screen<'_>) -> Result<()> {
        let Screen { case: Case { trace, seed }, run, stage, .. } = screen;
        self.coverage.cases += 1;
        self.coverage.record(&run, &trace);
        match stage {
            Stage::Done(Outcome::Fault(fault)) => self.pursue_fault(&trace, fault, seed),
            Stage::Done(Outcome::Suspect(lead)) => self.pursue(&trace, lead),
            _ => {
                self.notes.record(&run, &trace, &self.known);
                Ok(())
            }
        }
    }
}
