//! Turns what the search found, and what it did not get to, into a report.

use super::findings::{Found, Harvest};
use super::merge::{merge_caches, merge_routes};
use super::saved::Saved;
use super::tuning::QUOTING;
use super::{Coverage, Findings, Lab, Store};
use crate::meter::Detail;
use crate::plan::Goal;
use crate::render::{count, why_undecided};
use crate::report::{self, Report, Soak};
use crate::subject::Leg;
use crate::verdict::{SCREEN_LAPS, outcome};
use crate::worker::{Job, Purpose};

/// How the search came to its end.
#[derive(Default)]
pub(super) struct Ending {
    pub soak: Option<Soak>,
    pub error: Option<String>,
    pub ran_out_of_time: bool,
}

pub(super) fn report(
    lab: &Lab<'_>,
    findings: Findings,
    coverage: Coverage<'_>,
    store: &Store,
    Ending { soak, error, ran_out_of_time }: Ending,
) -> Report {
    let Harvest { found, used_allowances, mut notes, memory, doubts, mut warnings } =
        findings.harvest();
    let allowances = lab.settings.allowances.iter().enumerate();
    for (_, unused) in allowances.filter(|(at, _)| !used_allowances.contains(at)) {
        warnings.push(format!("the allowance for {unused} matched nothing"));
    }
    warnings.extend(fallbacks(lab));
    let explained: Vec<_> =
        found.iter().filter_map(Found::place).map(|place| place.actor).collect();
    let (mut findings, mut suspects, mut allowed) = (Vec::new(), Vec::new(), Vec::new());
    for Found { mut finding, trace, is_suspect, .. } in
        merge_caches(merge_routes(lab, &coverage, found))
    {
        if finding.is_allowed() {
            allowed.push(finding);
            continue;
        }
        if lab.settings.save && !lab.is_replay() {
            let saved = Saved { trace, is_retained: finding.retention.is_some() };
            match store.save(lab.schema, &saved, &finding.headline()) {
                Ok(path) => finding.saved = Some(path),
                Err(warning) if warnings.contains(&warning) => {}
                Err(warning) => warnings.push(warning),
            }
        }
        if is_suspect { &mut suspects } else { &mut findings }.push(finding);
    }

    let mut reasons: Vec<String> = suspects.iter().map(why_undecided).chain(doubts).collect();
    if error.is_none() {
        reasons.extend(lab.runs.ready().blind_spots);
        // A lone call with no inputs has no valid ones to miss, so it has not been tested at all.
        let is_lone = matches!(&lab.schema.operations[..], [only] if only.params.is_empty());
        if is_lone { &mut reasons } else { &mut warnings }.extend(seldom_succeeded(lab, &coverage));
        if findings.is_empty() {
            reasons.extend(gaps(lab, &coverage, ran_out_of_time));
        }
    }
    let outcome = outcome(!findings.is_empty(), error.is_some(), !reasons.is_empty());
    let curve = std::mem::take(&mut notes.longest.1);
    Report {
        findings,
        suspects,
        allowed,
        error,
        reasons,
        notes: notes.report(lab.schema, |actor| explained.contains(&actor)),
        warnings,
        memory,
        coverage: report::Coverage { curve, ..summarise(lab, coverage) },
        soak,
        ..Report::new(outcome, lab.seed)
    }
}

/// A warning for each thing that the check had to do without.
fn fallbacks(lab: &Lab<'_>) -> Vec<String> {
    let mut warnings = Vec::new();
    // A Rust program starts in milliseconds, but others must load or import everything again.
    let ready = lab.runs.ready();
    if let (Some(left), Some(_)) = (ready.obstacle_to_forks, ready.host) {
        warnings.push(format!(
            "the code before the check left {left}, so the program was started anew for each run, \
             which is slow; do that inside an operation instead"
        ));
    }
    if let Some(version) = ready.unknown_python {
        warnings.push(format!(
            "this release of leakproof cannot read the frames of Python {version}, so stacks have \
             no lines of Python, and two leaks may show as one; upgrade leakproof"
        ));
    }
    if lab.runs.has_missed_a_scan() {
        warnings.push(
            "memory could not be scanned, so lost blocks were not told from held ones, and a rare \
             leak may have been missed; the usual cause is a busy thread that blocks all signals"
                .into(),
        );
    }
    warnings
}

fn summarise(lab: &Lab<'_>, coverage: Coverage<'_>) -> report::Coverage {
    let meters = lab.runs.ready().meters.into_iter().map(|meter| lab.schema.metered(meter));
    let gauges = lab.schema.gauges.iter().cloned().map(Into::into);
    report::Coverage {
        cases: coverage.cases,
        random_cases: coverage.random_cases,
        horizon: lab.horizon(),
        reached: coverage.reached(lab.horizon()),
        seconds: lab.timer.now().as_secs_f64(),
        rust_allocations: coverage.allocations,
        meters: meters.chain(gauges).collect(),
        operations: coverage.report(),
        sizes_tried: coverage.sizes_tried,
        ..report::Coverage::default()
    }
}

fn seldom_succeeded(lab: &Lab<'_>, coverage: &Coverage<'_>) -> Vec<String> {
    let warning = |(operation, successes, calls): (usize, u64, u64)| {
        let (name, calls) = (&lab.schema.operations[operation].name, count(calls as f64, "call"));
        let (error, _) = quote_error(lab, operation);
        format!(
            "`{name}` succeeded in only {successes} of {calls}, so little of it was tested ({error})"
        )
    };
    coverage.seldom_succeeded().into_iter().map(warning).collect()
}

/// What was tested too little for a clean verdict.
fn gaps(lab: &Lab<'_>, coverage: &Coverage<'_>, ran_out_of_time: bool) -> Vec<String> {
    let name = |operation: usize| &lab.schema.operations[operation].name;
    let (failing, mut gaps) = (coverage.never_succeeded(), Vec::new());
    let advice = lab.plan.advice_on_error_paths();
    for &operation in &failing {
        let (error, traceback) = quote_error(lab, operation);
        gaps.push(format!("`{}` never succeeded ({error}){advice}{traceback}", name(operation)));
    }
    for operation in coverage.never_ran() {
        let why = if !lab.systematic().recipes.is_callable(operation) {
            "no operation makes a handle that it needs"
        } else if failing.is_empty() && ran_out_of_time {
            "raise `time`"
        } else {
            "a handle that it needs was never made"
        };
        gaps.push(format!("`{}` never ran: {why}", name(operation)));
    }
    let setting = if lab.horizon() < SCREEN_LAPS { "laps" } else { "time" };
    for operation in coverage.ran_too_little().into_iter().filter(|it| !failing.contains(it)) {
        gaps.push(format!(
            "`{}` ran fewer than {SCREEN_LAPS} laps: raise `{setting}`",
            name(operation)
        ));
    }
    let is_searched = matches!(lab.plan.goal, Goal::Check(_)) && gaps.is_empty();
    for operation in coverage.hung_up_too_little().into_iter().filter(|_| is_searched) {
        let name = name(operation);
        gaps.push(format!(
            "`{name}` was hung up on for fewer than {SCREEN_LAPS} laps: raise `{setting}`"
        ));
    }
    gaps
}

/// The first line of an operation's error, and the lines of its traceback if it has one.
///
/// Formatting an error can allocate for good, so it gets a run of its own, which is not judged.
fn quote_error(lab: &Lab<'_>, operation: usize) -> (String, String) {
    let job = Job {
        purpose: Purpose::Errors,
        ..lab.job(&lab.systematic().alone(operation), Detail::PLAIN)
    };
    let (until, mut failed) = (lab.step_ends(QUOTING), None);
    if let Ok(mut run) = lab.runs.start(&job, lab.seed, lab.patience()) {
        let mut laps = (1..=SCREEN_LAPS).map_while(|lap| {
            run.advance(Leg::to(lap).until(until)).ok().and(run.tallies.get(operation).cloned())
        });
        failed = laps.find(|tally| tally.successes < tally.calls);
    }
    let error = match failed.map(|tally| tally.error) {
        Some(Some(error)) => error,
        Some(None) => "only `try_call` and `try_create` can quote its error".into(),
        None => "it did not fail again in the time for quoting its error".into(),
    };
    let mut lines = error.lines();
    let first = lines.next().unwrap_or_default().to_owned();
    let traceback = lines.filter(|_| lab.plan.is_interpreted);
    (first, traceback.map(|line| format!("\n    {line}")).collect())
}
