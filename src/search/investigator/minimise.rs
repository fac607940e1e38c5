//! Asks of other traces whether they show the same leak: to shrink, and to find what releases it.

use std::collections::HashSet;
use std::time::Duration;

use crate::identity::Leak;
use crate::meter::{Detail, Stacks};
use crate::search::tuning::{NEXT_TO_NOTHING, RELEASERS, SHRINKING};
use crate::search::{Coverage, Lab, Result};
use crate::subject::{Halt, Leg, Run};
use crate::trace::{Call, Trace, shrink};
use crate::verdict::{FIRST_MOVED_LAP, checkpoints, outlives_teardown, rises, whole_window};
use crate::worker::Timing;

#[derive(Clone)]
pub(super) struct Shrunk {
    pub trace: Trace,
    /// Whether time ran out, so that a smaller trace may have been missed.
    pub was_cut: bool,
}

enum Shown {
    /// With the laps that it took.
    Growth(u32),
    Nothing,
    /// The run ended in a way that says nothing either way.
    Unclear,
    OutOfTime,
}

pub(super) fn minimise(
    lab: &Lab<'_>,
    coverage: &Coverage<'_>,
    trace: &Trace,
    leak: &Leak,
) -> Result<Shrunk> {
    lab.announce("shrinking");
    let until = lab.step_ends(SHRINKING);
    let (mut shows_at, mut error, mut was_cut) = (leak.shows_at, None, false);
    let mut still_grows = |candidate: &Trace| {
        if error.is_some() || !leak.is_within_reach(candidate) {
            return false;
        }
        // A candidate that is not the leak must be run four times as long to show that.
        if lab.timer.now() + coverage.estimate(candidate, shows_at.saturating_mul(2)) > until {
            was_cut = true;
            return false;
        }
        let is_enough = |run: &Run<'_>, laps: u32| {
            laps >= leak.confirmed_at.max(lab.horizon())
                || laps / 4 >= shows_at && run.effort.own > NEXT_TO_NOTHING
        };
        match try_trace(lab, candidate, leak, shows_at, is_enough, until) {
            Ok((Shown::Growth(laps), _)) => {
                shows_at = laps;
                return true;
            }
            Ok((shown, _)) => was_cut |= matches!(shown, Shown::OutOfTime),
            Err(why) => error = Some(why),
        }
        false
    };
    // Most often the call that allocates is enough, and a short candidate is also a cheap one.
    let mut operations = HashSet::new();
    let allocating = (trace.setup_len..trace.steps.len()).filter(|at| {
        let call = trace.steps[*at].call().filter(|call| leak.allocates_in(call.operation));
        call.is_some_and(|call| operations.insert(call.operation))
    });
    let mut guesses = allocating.filter_map(|position| trace.needed_for(lab.schema, position));
    let start = guesses.find(|guess| guess != trace && still_grows(guess));
    let trace = shrink(lab.schema, start.unwrap_or_else(|| trace.clone()), &mut still_grows);
    error.map_or(Ok(Shrunk { trace, was_cut }), Err)
}

/// The operations that stop the growth, all the way to the horizon, when they are added to the loop.
pub(super) fn releasers(
    lab: &Lab<'_>,
    coverage: &Coverage<'_>,
    trace: &Trace,
    mut leak: Leak,
) -> Result<Vec<usize>> {
    let (schema, until, mut found) = (lab.schema, lab.step_ends(RELEASERS), Vec::new());
    let horizon = lab.horizon().max(leak.shows_at);
    leak.is_leak = None;
    let changes_state = |call: &&Call| {
        schema.operations[call.operation].terms.iter().any(|terms| terms.then.is_some())
    };
    for operation in lab.systematic().recipes.callable() {
        let (signature, longer) =
            (&schema.operations[operation], lab.systematic().followed_by(trace, operation));
        // The calls that lead to the state in which it is legal may be the real cure.
        let changes = |trace: &Trace| trace.lap_calls().filter(changes_state).count();
        let is_led_there =
            changes(&longer) > changes(trace) && signature.terms.iter().all(|t| t.then.is_none());
        if signature.may_fail
            || is_led_there
            || lab.timer.now() + coverage.estimate(&longer, horizon) > until
        {
            continue;
        }
        let (shown, run) =
            try_trace(lab, &longer, &leak, leak.shows_at, |_, laps| laps >= horizon, until)?;
        let laps = run.readings.laps;
        // An operation that makes the others fail stops the growth too, but is no cure.
        let still_works = |operation: usize| {
            schema.operations[operation].may_fail
                || run.tallies.get(operation).is_some_and(|t| t.good_laps * 2 > laps)
        };
        // Nor is one that only takes the growth over, by sharing its container.
        if matches!(shown, Shown::Nothing)
            && laps >= horizon
            && longer.lap_calls().all(|call| still_works(call.operation))
            && rises(&run.readings, laps, |_| true).is_empty()
        {
            found.push(operation);
        }
    }
    Ok(found)
}

/// Runs on to lap `to`, and moves the clock as the run that showed the leak did.
fn advance(
    run: &mut Run<'_>,
    to: u32,
    leak: &Leak,
    until: Duration,
) -> std::result::Result<(), Halt> {
    let step = leak.clock_step.filter(|_| to > FIRST_MOVED_LAP);
    if step.is_some() && run.readings.laps < FIRST_MOVED_LAP {
        run.advance(Leg::to(FIRST_MOVED_LAP).until(until))?;
    }
    run.advance(Leg { timing: Timing { step, is_paced: false }, ..Leg::to(to).until(until) })
}

/// Looks for the leak at each checkpoint from `first` on, until `is_enough` accepts the run.
fn try_trace<'a>(
    lab: &Lab<'a>,
    trace: &Trace,
    leak: &Leak,
    first: u32,
    is_enough: impl Fn(&Run<'_>, u32) -> bool,
    until: Duration,
) -> Result<(Shown, Run<'a>)> {
    let mut run = lab.start(trace, Detail { stacks: Stacks::Survivors, for_scan: false })?;
    let mut look = || {
        for checkpoint in checkpoints(lab.horizon()).filter(|checkpoint| *checkpoint >= first) {
            let (laps, is_last) = match advance(&mut run, checkpoint, leak, until) {
                Ok(()) => (checkpoint, is_enough(&run, checkpoint)),
                Err(Halt::Limit(_)) => (whole_window(run.readings.laps), true),
                Err(halt) => return Err(halt),
            };
            if let Some(sites) = leak.shown_in(&run.readings, laps) {
                run.teardown()?;
                let is_leak = outlives_teardown(&run.readings.sum(&sites), laps);
                let is_same = leak.is_leak.is_none_or(|was| was == is_leak);
                return Ok(if is_same { Shown::Growth(laps) } else { Shown::Unclear });
            }
            if is_last {
                break;
            }
        }
        Ok(Shown::Nothing)
    };
    let shown = match look() {
        Ok(shown) => shown,
        Err(Halt::Error(error)) => return Err(error),
        Err(Halt::Cut) => Shown::OutOfTime,
        Err(_) => Shown::Unclear,
    };
    run.end();
    Ok((shown, run))
}
