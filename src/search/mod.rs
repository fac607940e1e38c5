//! The search: what runs when, and what comes of it.
//!
//! It has three parts, each with its own state. The [`Scheduler`] says which trace runs next, and
//! for how long. A trace in which something rises is a *lead*, and goes to an [`Investigator`],
//! which confirms it, shrinks it and explains it. The [`Findings`] hold what is known so far, so
//! that later traces can look past it.

mod budget;
mod clock;
mod conclude;
mod coverage;
mod findings;
mod investigator;
mod lab;
mod lanes;
mod memory;
mod merge;
mod notes;
mod saved;
mod scheduler;
mod screen;
mod soak;
mod spells;
#[cfg(test)]
mod tests;
mod tuning;

#[cfg(all(test, feature = "cli"))]
pub(crate) use memory::cures::of_the_allocator as allocators_cures;

use std::time::Duration;

pub(crate) use saved::Store;

use crate::plan::{Goal, Plan};
use crate::report::{Report, Shard};
use crate::settings::Settings;
use crate::subject::Runs;
use budget::Budget;
use conclude::Ending;
use coverage::Coverage;
use findings::Findings;
use lab::Lab;
use saved::Saved;
use scheduler::Scheduler;

/// The tool's own failure, which ends the search.
type Result<T> = std::result::Result<T, String>;

/// Carries out a plan, in the parent. The report has no name for its subject yet.
pub(crate) fn search<'a>(
    runs: &'a Runs<'a>,
    settings: &'a Settings,
    plan: &'a Plan,
    store: &Store,
) -> Report {
    let lab = &Lab::new(runs, settings, plan);
    let coverage = Coverage::new(lab.schema, lab.main_operation());
    let mut search =
        Search { lab, findings: Findings::default(), coverage, ending: Ending::default() };
    let result = match &plan.goal {
        Goal::Check(shard) => search.check(store, *shard),
        Goal::Replay(text) => search.replay(store, text),
        Goal::Soak { resident_limit } => search.soak(*resident_limit),
    };
    let Search { mut findings, coverage, ending, .. } = search;
    let error = result.and_then(|()| memory::finish(lab, &coverage, &mut findings)).err();
    if let Some(doubt) = doubt_of_the_largest_sizes(plan).filter(|_| !findings.has_a_fault()) {
        findings.doubt(doubt.clone());
    }
    conclude::report(lab, findings, coverage, store, Ending { error, ..ending })
}

fn doubt_of_the_largest_sizes(plan: &Plan) -> Option<&String> {
    plan.survey.as_ref()?.doubt_of_the_largest_sizes.as_ref()
}

/// A search that is under way, with a method for each goal.
struct Search<'a> {
    lab: &'a Lab<'a>,
    findings: Findings,
    coverage: Coverage<'a>,
    ending: Ending,
}

impl<'a> Search<'a> {
    fn check(&mut self, store: &Store, shard: Shard) -> Result<()> {
        let lab = self.lab;
        let saved = store.load(lab.schema, shard, &mut |warning| self.findings.warn(warning));
        let (retaining, growing): (Vec<_>, Vec<_>) =
            saved.into_iter().partition(|it| it.is_retained);
        let traces = |all: Vec<Saved>| all.into_iter().map(|it| it.trace).collect::<Vec<_>>();
        memory::begin(lab, &mut self.findings, None, &traces(retaining))?;
        let fatal = doubt_of_the_largest_sizes(lab.plan).and_then(|_| memory::largest_run(lab));
        self.run(Scheduler::search(lab, shard, fatal.into_iter().chain(traces(growing)).collect()))
    }

    fn replay(&mut self, store: &Store, text: &str) -> Result<()> {
        let trace = store.read_replay(self.lab.schema, text, &mut |it| self.findings.warn(it))?;
        memory::begin(self.lab, &mut self.findings, Some(&trace), &[])?;
        self.coverage.expect_only(&trace);
        // A trace that keeps too much has its verdict, and its laps may be very dear.
        if self.findings.has_failed() {
            return Ok(());
        }
        self.run(Scheduler::replay(self.lab, trace))
    }

    fn soak(&mut self, resident_limit: Option<u64>) -> Result<()> {
        let Self { lab, findings, coverage, ending } = self;
        memory::begin(lab, findings, None, &[])?;
        soak::soak(lab, resident_limit, coverage, findings, &mut ending.soak)
    }

    fn run(&mut self, scheduler: Scheduler<'a>) -> Result<()> {
        let Self { lab, findings, coverage, ending } = self;
        let mut budget = Budget::new(lab.timer, search_time(lab));
        lab.timer.holding_back(memory::time_needed(lab), || {
            let result = lanes::run(lab, scheduler, &mut budget, coverage, findings);
            ending.ran_out_of_time = budget.is_past(1.0) || lab.timer.is_over();
            result
        })
    }
}

/// The time for new cases. What they turn up needs twice as much again before the deadline, and a
/// survey has by now spent some of that.
fn search_time(lab: &Lab<'_>) -> Duration {
    let (whole, spent) = (lab.settings.search_time(), lab.timer.work() + memory::time_needed(lab));
    match lab.plan.survey {
        Some(_) => (lab.settings.deadline().saturating_sub(spent) / 3).clamp(whole / 2, whole),
        None => whole,
    }
}
