//! Makes one report of two for the same subject, such as those of two shards.

use crate::identity::signature::is_same_reported;
use crate::report::{Coverage, Dimension, Note, Outcome, Report};

pub fn join(whole: &mut Report, part: Report, is_shard: bool) {
    let mut outcomes = vec![whole.outcome, part.outcome];
    if is_shard && whole.seed != part.seed && whole.error.is_none() && part.error.is_none() {
        whole.error = Some("its shards have different seeds, so some cases were missed".into());
        outcomes.push(Outcome::Error);
    }
    let outcome = Outcome::gravest(&outcomes);
    // The line that repeats the check must be that of a part which had this outcome.
    if outcome != whole.outcome && outcome == part.outcome && part.repeat.is_some() {
        (whole.repeat, whole.seed) = (part.repeat, part.seed);
        whole.replay_flags = part.replay_flags;
    }
    whole.outcome = outcome;
    whole.is_model |= part.is_model;
    whole.error = whole.error.take().or(part.error);
    whole.runtime = whole.runtime.take().or(part.runtime);
    whole.memory =
        [whole.memory.take(), part.memory].into_iter().flatten().max_by_key(|it| it.retained_bytes);
    whole.soak = whole.soak.take().or(part.soak);

    for (kept, others) in [
        (&mut whole.findings, part.findings),
        (&mut whole.suspects, part.suspects),
        (&mut whole.allowed, part.allowed),
    ] {
        union(kept, others, is_same_reported, |kept, other| {
            if other.calls < kept.calls {
                *kept = other;
            }
        });
    }
    // What one part had no time to settle, another may have confirmed.
    whole.suspects.retain(|suspect| !whole.findings.iter().any(|it| is_same_reported(it, suspect)));

    union(&mut whole.reasons, part.reasons, String::eq, |_, _| {});
    union(&mut whole.warnings, part.warnings, String::eq, |_, _| {});
    let is_same_note =
        |a: &Note, b: &Note| (&a.operation, &a.resource) == (&b.operation, &b.resource);
    union(&mut whole.notes, part.notes, is_same_note, |kept, other| {
        if (other.is_growth(), other.bytes) > (kept.is_growth(), kept.bytes) {
            *kept = other;
        }
    });
    join_coverage(&mut whole.coverage, part.coverage);
}

fn join_coverage(whole: &mut Coverage, part: Coverage) {
    whole.cases = whole.cases.saturating_add(part.cases);
    whole.random_cases = whole.random_cases.saturating_add(part.random_cases);
    whole.rust_allocations = whole.rust_allocations.saturating_add(part.rust_allocations);
    whole.seconds += part.seconds;
    whole.horizon = whole.horizon.max(part.horizon);
    union(&mut whole.meters, part.meters, PartialEq::eq, |_, _| {});
    union(
        &mut whole.operations,
        part.operations,
        |a, b| a.name == b.name,
        |kept, other| {
            kept.calls = kept.calls.saturating_add(other.calls);
            kept.successes = kept.successes.saturating_add(other.successes);
            kept.longest_run = kept.longest_run.max(other.longest_run);
            kept.seconds += other.seconds;
        },
    );
    // Each shard runs only some of the operations to the horizon.
    whole.reached = whole.fewest_laps().max(whole.reached).max(part.reached);

    let widen = |kept: &mut Dimension, other: Dimension| {
        (kept.low, kept.high) = (kept.low.min(other.low), kept.high.max(other.high));
    };
    union(&mut whole.dimensions, part.dimensions, |a, b| a.name == b.name, widen);
    union(&mut whole.sizes_tried, part.sizes_tried, |a, b| a.name == b.name, widen);
    if part.curve.last().map(|end| end.0) > whole.curve.last().map(|end| end.0) {
        whole.curve = part.curve;
    }
}

/// Adds `others` to the list, and calls `join` for each of them that the list has already.
fn union<T>(
    all: &mut Vec<T>,
    others: Vec<T>,
    is_same: fn(&T, &T) -> bool,
    join: impl Fn(&mut T, T),
) {
    let mut is_joined = vec![false; all.len()];
    for other in others {
        // What one check keeps apart stays apart.
        match (0..is_joined.len()).find(|at| !is_joined[*at] && is_same(&all[*at], &other)) {
            Some(at) => {
                is_joined[at] = true;
                join(&mut all[at], other);
            }
            None => all.push(other),
        }
    }
}
