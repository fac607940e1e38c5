//! The first laps of a slow subject. A quick one has nothing to do in these phases.
//!
//! Running each operation alone would spend all the time on a dear load, again and again. So the
//! time goes first where a user's goes, to one load and many runs. The cheap operations then share
//! one load, and the dear ones come last.

use std::collections::HashSet;

use super::{Phase, Policy, Scheduler, Situation};
use crate::search::tuning::{CHEAP_OPERATIONS, MAIN_OPERATION, OVERTIME, QUICK};
use crate::trace::{Trace, systematic};
use crate::verdict::SCREEN_LAPS;

/// The operations that have not had their first laps.
fn owed(scheduler: &Scheduler<'_>, situation: &Situation<'_>) -> Vec<usize> {
    let enough = SCREEN_LAPS.min(scheduler.lab.horizon());
    let is_owed = |it: &usize| scheduler.is_slow && situation.coverage.longest_run(*it) < enough;
    scheduler.lab.systematic().recipes.callable().filter(is_owed).collect()
}

/// Whether making a handle of this kind, with all that it needs, is too dear to do in each lap.
fn is_dear(scheduler: &Scheduler<'_>, situation: &Situation<'_>, kind: usize) -> bool {
    let api = scheduler.lab.systematic();
    api.recipes.creators(kind).first().is_some_and(|creator| {
        let signature = &api.schema.operations[*creator];
        // What is cheap to make from a dear handle, such as a session, need not be shared itself.
        let own = situation.coverage.lap_estimate(&api.alone(*creator));
        !signature.may_fail && own * SCREEN_LAPS * 4 > situation.budget.share(QUICK)
    })
}

fn together(
    scheduler: &Scheduler<'_>,
    situation: &Situation<'_>,
    operations: &[usize],
) -> Option<Trace> {
    let is_dear = |kind| is_dear(scheduler, situation, kind);
    (!operations.is_empty()).then(|| scheduler.lab.systematic().together(operations, &is_dear))
}

/// The operation that does the subject's work, on inputs that vary. Unless the front end names it,
/// it is taken to be the one that brings most kinds of handle together.
pub(super) fn main_operation<'a>(
    scheduler: &mut Scheduler<'a>,
    situation: &Situation<'_>,
) -> Phase<'a> {
    let (lab, api) = (scheduler.lab, scheduler.lab.systematic());
    let rank = |operation: &usize| {
        let signature = &lab.schema.operations[*operation];
        let kinds: HashSet<usize> = signature.handles().map(|(_, kind, _)| kind).collect();
        let is_named = lab.main_operation() == Some(*operation);
        (is_named, !signature.may_fail, kinds.len(), api.recipes.depth(*operation))
    };
    let trace = owed(scheduler, situation).into_iter().rev().max_by_key(rank).map(|main| {
        let fed = systematic::fed_by_creators(api).into_iter().filter(|(it, _)| *it == main);
        let served = fed.map(|(_, trace)| trace).filter(|trace| !trace.setup().is_empty());
        let cheapest = served.min_by_key(|trace| situation.coverage.lap_estimate(trace));
        cheapest.unwrap_or_else(|| api.alone(main))
    });
    Phase::new("the main operation", trace, Policy::Close(MAIN_OPERATION))
}

/// A few laps of the operations whose cost is still unknown, on one load.
pub(super) fn unknown_operations<'a>(
    scheduler: &mut Scheduler<'a>,
    situation: &Situation<'_>,
) -> Phase<'a> {
    let (api, mut unknown) = (scheduler.lab.systematic(), owed(scheduler, situation));
    unknown.retain(|operation| {
        let signature = &api.schema.operations[*operation];
        // One that needs no handle has no load to share, and may itself be another way to load.
        !situation.coverage.has_called(*operation) && signature.handles().next().is_some()
    });
    Phase::new(
        "each operation",
        together(scheduler, situation, &unknown),
        Policy::Short(SCREEN_LAPS, OVERTIME),
    )
}

/// The cheap operations that need a dear handle, all in one loop to the horizon.
pub(super) fn cheap_operations<'a>(
    scheduler: &mut Scheduler<'a>,
    situation: &Situation<'_>,
) -> Phase<'a> {
    let (lab, Situation { coverage, budget, .. }) = (scheduler.lab, situation);
    let is_cheap = |operation: &usize| {
        let alone = lab.systematic().alone(*operation);
        scheduler.is_slow
            && coverage.has_called(*operation)
            && coverage.longest_run(*operation) < lab.horizon()
            && !alone.setup().is_empty()
            && coverage.lap_estimate(&alone) * lab.horizon() < budget.share(CHEAP_OPERATIONS / 2.0)
    };
    let cheap: Vec<usize> = lab.systematic().recipes.callable().filter(is_cheap).collect();
    Phase::new(
        "each operation",
        together(scheduler, situation, &cheap),
        Policy::Long(CHEAP_OPERATIONS),
    )
}

/// The rest, cheapest first. Those whose setup costs more than their laps share one.
pub(super) fn dear_operations<'a>(
    scheduler: &mut Scheduler<'a>,
    situation: &Situation<'_>,
) -> Phase<'a> {
    let (api, coverage) = (scheduler.lab.systematic(), situation.coverage);
    let is_mostly_setup = |operation: &usize| {
        let alone = api.alone(*operation);
        coverage.estimate(&alone, 0) > coverage.lap_estimate(&alone) * SCREEN_LAPS
    };
    let (sharing, rest): (Vec<usize>, Vec<usize>) =
        owed(scheduler, situation).into_iter().partition(is_mostly_setup);
    let mut traces: Vec<Trace> = rest.into_iter().map(|operation| api.alone(operation)).collect();
    traces.extend(together(scheduler, situation, &sharing));
    traces.sort_by_key(|trace| coverage.estimate(trace, SCREEN_LAPS));
    Phase::new("each operation", traces, Policy::Owed)
}
