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
#[cfg(test)]
mod tests;

#[cfg(all(test, feature = "cli"))]
pub(crate) use memory::cures::of_the_allocator as allocators_cures;

use std::time::Duration;

pub(crate) use saved::Store;

use crate::report::Report;
use crate::settings::Settings;
use crate::subject::Runs;
use crate::trace::{Trace, TraceFile};
use budget::Budget;
use coverage::Coverage;
use findings::Findings;
use lab::Lab;
use saved::Saved;
use scheduler::Scheduler;

/// An activity that begins with this announces a finding, and should stay on the screen.
pub(crate) const FOUND: &str = "found ";

/// The tool's own failure, which ends the search.
type Result<T> = std::result::Result<T, String>;

/// Runs a whole check in the parent.
pub(crate) fn search<'a>(
    runs: &'a Runs<'a>,
    settings: &'a Settings,
    name: String,
    store: &Store,
) -> Report {
    let lab = &Lab::new(runs, settings);
    let (mut findings, mut coverage) =
        (Findings::default(), Coverage::new(lab.schema, lab.main_operation()));
    let (mut soaked, mut ran_out_of_time) = (None, false);
    let mut search = || {
        let mut warnings = Vec::new();
        let (saved, replayed) = given_traces(lab, store, &mut warnings)?;
        warnings.into_iter().for_each(|warning| findings.warn(warning));
        let (retaining, saved): (Vec<_>, Vec<_>) = saved.into_iter().partition(|it| it.is_retained);
        let traces = |all: Vec<Saved>| all.into_iter().map(|it| it.trace).collect::<Vec<_>>();
        memory::begin(lab, &mut findings, replayed.as_ref(), &traces(retaining))?;

        let scheduler = match (replayed, settings.soak) {
            (Some(trace), _) => {
                coverage.expect_only(&trace);
                // A trace that keeps too much has its verdict, and its laps may be very dear.
                if findings.has_failed() {
                    return Ok(());
                }
                Scheduler::replay(lab, trace)
            }
            (_, Some(limit)) => {
                return soak::soak(lab, limit, &mut coverage, &mut findings, &mut soaked);
            }
            _ => {
                let fatal =
                    lab.settings.first_death.as_ref().and_then(|_| memory::largest_run(lab));
                Scheduler::search(lab, fatal.into_iter().chain(traces(saved)).collect())
            }
        };
        let mut budget = Budget::new(&runs.timer, search_time(lab));
        runs.timer.holding_back(memory::time_needed(lab), || {
            let result = lanes::run(lab, scheduler, &mut budget, &mut coverage, &mut findings);
            ran_out_of_time = budget.is_past(1.0) || runs.timer.is_over();
            result
        })
    };
    let result = search().and_then(|()| memory::finish(lab, &coverage, &mut findings));
    if let Some(death) = lab.settings.first_death.as_ref().filter(|_| !findings.has_a_fault()) {
        findings.doubt(format!(
            "a worker {death} while the model's sizes were being tried, so larger ones were left \
             out; it did not happen again"
        ));
    }
    let ending = conclude::Ending { error: result.err(), ran_out_of_time };
    Report {
        subject: name,
        soak: soaked,
        ..conclude::report(lab, findings, coverage, store, ending)
    }
}

/// The time for new cases. What they turn up needs twice as much again before the deadline, and a
/// model has by now spent some of that on being measured.
fn search_time(lab: &Lab<'_>) -> Duration {
    let (whole, spent) = (lab.settings.search_time(), lab.timer.work() + memory::time_needed(lab));
    match lab.settings.is_model() {
        true => (lab.settings.deadline().saturating_sub(spent) / 3).clamp(whole / 2, whole),
        false => whole,
    }
}

/// The saved traces of a search, or else the one that is replayed.
fn given_traces(
    lab: &Lab<'_>,
    store: &Store,
    warnings: &mut Vec<String>,
) -> Result<(Vec<Saved>, Option<Trace>)> {
    Ok(match (&lab.settings.replay, lab.settings.soak) {
        (Some(text), _) => (Vec::new(), Some(read_replay(lab, text, warnings)?)),
        (_, Some(_)) => (Vec::new(), None),
        _ => (store.load(lab.schema, lab.settings.share(), warnings), None),
    })
}

fn read_replay(lab: &Lab<'_>, text: &str, warnings: &mut Vec<String>) -> Result<Trace> {
    let refuse = |why| format!("the trace cannot be replayed: {why}");
    let file = TraceFile::read(text).map_err(refuse)?;
    let other = file.other_runtime(&lab.settings.provenance);
    let other = other.map(|name| format!("it was found on another runtime, {name}"));
    let trace = file.trace(lab.schema).map_err(|why| match &other {
        Some(other) => refuse(format!("{other} ({why})")),
        None => refuse(why),
    })?;
    warnings.extend(other);
    Ok(trace)
}
