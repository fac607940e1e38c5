//! The trace of a soak.

use super::{Fixed, SERVER, Systematic};
use crate::schema::Access;
use crate::trace::Trace;
use crate::trace::scope::Part;

/// A server's mixed traffic: every operation in each lap, on one handle of each kind that lives
/// throughout. A kind that is made from values alone, such as a tensor, is new in each lap, and
/// an operation that takes a handle gets one from each of its creators.
pub(crate) fn traffic(api: Systematic<'_>) -> Trace {
    with_creators(api, &|_, _| true)
}

/// The same, without the pairs of a creator and a taker that use no other handle. Each of those has a sweep of
/// its own. The taker is still called once.
pub(super) fn on_kept_handles(api: Systematic<'_>) -> Trace {
    let inputs = |operation: usize| api.schema.operations[operation].handles().count();
    with_creators(api, &|creator, taker| {
        inputs(creator) > 0 || inputs(taker) > 1 || api.schema.operations[creator].may_fail
    })
}

fn with_creators(api: Systematic<'_>, is_wanted: &dyn Fn(usize, usize) -> bool) -> Trace {
    let (mut builder, choices) = (api.builder(), &mut Fixed { reuses: true, ..SERVER });
    let mut handles = Vec::new();
    for kind in 0..api.schema.kinds.len() {
        handles.push(api.recipes.creators(kind).first().map(|&creator| {
            let signature = &api.schema.operations[creator];
            let varies = signature.handles().count() == 0 && signature.values().count() > 0;
            let part = if varies { Part::Lap } else { Part::Setup };
            builder.create(part, (creator, kind), &mut { SERVER })
        }));
    }
    // An operation that overwrites one handle with another of its kind goes last, or the others
    // would never see what is new in each lap.
    let mut operations: Vec<usize> = api.recipes.callable().collect();
    operations.sort_by_key(|operation| {
        let inputs = || api.schema.operations[*operation].handles();
        let is_shared = |kind| inputs().filter(|input| input.1 == kind).count() > 1;
        inputs().any(|(_, kind, access)| access == Access::Write && is_shared(kind))
    });
    for operation in operations {
        let inputs: Vec<_> = api.schema.operations[operation].handles().collect();
        if let Some(&(position, kind, _)) = inputs.iter().find(|input| input.2 == Access::Take) {
            let all = api.recipes.creators(kind);
            let wanted = Vec::from_iter(all.iter().copied().filter(|it| is_wanted(*it, operation)));
            for &creator in if wanted.is_empty() { &all[..1] } else { &wanted } {
                let taken = builder.create(Part::Lap, (creator, kind), choices);
                builder.call(Part::Lap, operation, &[(position, taken)], choices);
            }
            continue;
        }
        let is_only = |kind: usize| inputs.iter().filter(|input| input.1 == kind).count() == 1;
        let given = inputs.iter().filter(|input| is_only(input.1));
        let given: Vec<_> = given.filter_map(|&(at, kind, _)| Some((at, handles[kind]?))).collect();
        builder.call(Part::Lap, operation, &given, choices);
    }
    builder.finish(choices)
}
