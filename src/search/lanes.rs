//! Runs what the scheduler asks for, side by side, with the results that one job would give.
//!
//! Screens are finished in the order they were started. If one of them leads to a finding, the
//! later ones are run again with that knowledge.

use std::collections::VecDeque;

use super::investigator::{Investigator, Lead, not_seen_again, only_on_the_moved_clock};
use super::scheduler::{Situation, Task};
use super::screen::{EarlierFault, Outcome, Screen};
use super::tuning::MOST_AHEAD;
use super::{Budget, Coverage, Findings, Lab, Result, Scheduler};
use crate::subject::Run;

const CUT_SHORT: &str = "the deadline came before the search was done; raise `deadline`, or use a \
    machine that is less busy";

pub(super) fn run<'a>(
    lab: &'a Lab<'a>,
    mut scheduler: Scheduler<'a>,
    budget: &mut Budget<'_>,
    coverage: &mut Coverage<'_>,
    findings: &mut Findings,
) -> Result<()> {
    let (mut screens, mut again) = (VecDeque::<Screen<'_>>::new(), VecDeque::<Task>::new());
    let jobs = lab.settings.jobs;
    loop {
        if lab.timer.is_over() && screens.is_empty() {
            findings.doubt(CUT_SHORT.into());
            return Ok(());
        }
        let situation = Situation { coverage, budget, has_failed: findings.has_failed() };
        let has_room = screens.iter().filter(|screen| screen.is_running()).count() < jobs
            && screens.len() < jobs * MOST_AHEAD
            && !lab.timer.is_over();
        if let Some(mut screen) = screens.pop_front_if(|screen| !screen.is_running()) {
            scheduler.observe(&screen.task, screen.was_stopped);
            coverage.record(&screen.run, &screen.task.trace);
            let (outcome, lessons) = (screen.take_outcome(), findings.lessons());
            match screen.earlier_fault.as_ref().filter(|_| !matches!(outcome, Outcome::Fault(_))) {
                Some(EarlierFault::Once(fault)) => {
                    findings.doubt(not_seen_again(lab, &screen.task.trace, fault))
                }
                Some(EarlierFault::OfTheClock(fault)) => {
                    findings.warn(only_on_the_moved_clock(lab, fault))
                }
                None => {}
            }
            if let Outcome::Clear = outcome {
                findings.record_cleared(lab, &screen.run, &screen.task.trace, false);
            }
            finish(lab, &screen.task, outcome, budget, coverage, findings)?;
            while let Some(screen) = screens.pop_back_if(|_| findings.lessons() != lessons) {
                again.push_front(screen.task);
            }
        } else if has_room
            && let Some(mut task) = again.pop_front().or_else(|| scheduler.next(&situation))
        {
            findings.look_past_shapes(lab, &mut task.trace);
            match task.close_from_the_start {
                None => screens.push_back(Screen::start(lab, findings, task)?),
                Some(_) => {
                    finish(lab, &task, Outcome::Lead(Lead::of(&task)), budget, coverage, findings)?
                }
            }
        } else if !screens.is_empty() {
            let mut running: Vec<_> = screens.iter_mut().filter(|it| it.is_running()).collect();
            let ready =
                Run::first_ready(&mut running.iter_mut().map(|it| &mut it.run).collect::<Vec<_>>());
            running[ready].step(lab, findings)?;
        } else if !scheduler.next_phase(&situation) {
            return Ok(());
        }
    }
}

fn finish(
    lab: &Lab<'_>,
    task: &Task,
    outcome: Outcome,
    budget: &mut Budget<'_>,
    coverage: &mut Coverage<'_>,
    findings: &mut Findings,
) -> Result<()> {
    coverage.cases += 1;
    coverage.random_cases += u32::from(task.is_random);
    lab.random_cases.set(coverage.random_cases);
    let (began, found) = (lab.timer.work(), findings.found().len());
    let mut investigator = Investigator { lab, coverage, findings };
    match outcome {
        Outcome::Lead(lead) => investigator.follow(&task.trace, lead)?,
        Outcome::Fault(fault) => investigator.follow_fault(&task.trace, fault, task.seed)?,
        Outcome::Clear => {}
    }
    investigator.follow_spells()?;
    budget.account_for(lab.timer.work().saturating_sub(began), findings.found().len() > found);
    lab.announce(task.activity);
    Ok(())
}
