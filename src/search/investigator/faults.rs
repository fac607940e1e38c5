//! Shrinks a crash, a hang or a panic, and makes sure that it happens again.

use std::collections::HashSet;
use std::time::Duration;

use super::explain::place_of;
use super::minimise::Shrunk;
use crate::identity::faults::is_same;
use crate::meter::Detail;
use crate::readings::{Cause, Fault};
use crate::search::tuning::{FAULT_AGAIN, HASTIEST, HASTY_FACTOR, SHRINKING, SURE_DEADLOCK, TRIES};
use crate::search::{Coverage, Lab, Result};
use crate::subject::{Halt, Leg, Patience};
use crate::trace::{Input, Trace, shrink};
use crate::verdict::SCREEN_LAPS;
use crate::worker::{Job, Purpose};

/// Once there is a hang, a call that takes this long is taken for another case of it.
pub(super) fn hasty_limit(lab: &Lab<'_>, coverage: &Coverage<'_>) -> Duration {
    (coverage.slowest_call * HASTY_FACTOR).max(HASTIEST).min(lab.settings.call_timeout)
}

/// Each constant, with its operation and its place among that one's inputs.
fn constants(trace: &Trace) -> HashSet<(usize, usize, &Input)> {
    let inputs = trace.calls().flat_map(|call| {
        call.inputs.iter().enumerate().map(|(index, input)| (call.operation, index, input))
    });
    inputs.filter(|(.., input)| matches!(input, Input::Value(_))).collect()
}

/// The smallest trace that has the fault in a fresh subject, and the fault as it showed there.
pub(super) fn shrink_fault(
    lab: &Lab<'_>,
    trace: &Trace,
    (fault, seed): (&Fault, u64),
    hasty: Duration,
) -> Result<Option<(Shrunk, Fault)>> {
    lab.announce("shrinking");
    // A candidate with fewer calls in a lap may need more laps.
    let laps = fault.lap.saturating_mul(trace.lap().len() as u32).saturating_mul(2);
    let laps = laps.min(lab.horizon().max(fault.lap)).max(SCREEN_LAPS);
    let (until, mut error, mut was_cut) = (lab.step_ends(SHRINKING), None, false);
    let hasty = Patience { call: hasty, ..lab.patience() };
    let mut still_fails = |candidate: &Trace| {
        was_cut |= lab.timer.now() > until;
        if error.is_some() || was_cut {
            return false;
        }
        let repeated = repeat(lab, candidate, (fault, seed), Leg::to(laps).until(until), hasty);
        repeated.map_err(|why| error = Some(why)).is_ok_and(|fault| fault.is_some())
    };
    // A rare value is lost when the draws change, and no search among constants would find it.
    let fixed = Some(trace.as_in_lap(lab.schema, seed, fault.lap))
        .filter(|it| it != trace && still_fails(it));
    let start = fixed.unwrap_or_else(|| trace.clone());
    // In haste, an argument can shrink from one that hangs to one that is only slow.
    let mut with_same_values = start.clone();
    let minimal = shrink(lab.schema, start.clone(), &mut |candidate| {
        let fails = still_fails(candidate);
        if fails && constants(candidate).is_subset(&constants(&start)) {
            with_same_values = candidate.clone();
        }
        fails
    });
    error.map_or(Ok(()), Err)?;

    let mut candidates = vec![&minimal, &with_same_values, trace];
    candidates.dedup();
    let sure = Patience { call: lab.settings.call_timeout, deadlock: SURE_DEADLOCK };
    for shown in candidates {
        let until = lab.step_ends(FAULT_AGAIN);
        for _ in (0..TRIES).take_while(|_| lab.timer.now() < until) {
            if let Some(again) =
                repeat(lab, shown, (fault, seed), Leg::to(laps).until(until), sure)?
            {
                return Ok(Some((Shrunk { trace: shown.clone(), was_cut }, again)));
            }
        }
    }
    Ok(None)
}

/// The reason why a fault that did not happen again keeps the outcome from being clean.
pub(in crate::search) fn not_seen_again(lab: &Lab<'_>, trace: &Trace, fault: &Fault) -> String {
    let (place, what) = (place_of(lab, fault), fault.message.replace('\n', ": "));
    let again = match fault.cause {
        _ if lab.timer.is_over() => "the deadline came before that could be confirmed",
        Cause::Hang => {
            "not again in a fresh process with the meter off; if the call is only slow, raise `call_timeout`"
        }
        _ => "not again in a fresh process",
    };
    format!("{place}, {what}, but {again}{}", lab.quote(trace))
}

/// The warning for a fault that did not come again once the clock was moved more gently.
pub(in crate::search) fn only_on_the_moved_clock(lab: &Lab<'_>, fault: &Fault) -> String {
    let (place, what) = (place_of(lab, fault), fault.message.lines().next().unwrap_or_default());
    format!("{place}, {what}, but only while its clock was being moved forward; that is no finding")
}

fn repeat(
    lab: &Lab<'_>,
    trace: &Trace,
    (fault, seed): (&Fault, u64),
    leg: Leg,
    patience: Patience,
) -> Result<Option<Fault>> {
    // The meter can make a call that holds tens of millions of blocks ten times as slow.
    let purpose = if fault.cause == Cause::Hang { Purpose::Timing } else { Purpose::Readings };
    let mut run =
        lab.runs.start(&Job { purpose, ..lab.job(trace, Detail::PLAIN) }, seed, patience)?;
    let ran = match run.advance(leg) {
        Ok(()) | Err(Halt::Limit(_)) => run.teardown(),
        halted => halted,
    };
    match ran {
        Err(Halt::Error(error)) => Err(error),
        Err(Halt::Fault(again)) if is_same(fault, &again) => Ok(Some(again)),
        _ => Ok(None),
    }
}
