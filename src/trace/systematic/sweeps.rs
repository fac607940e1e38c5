//! The traces that run to the horizon.

use std::collections::HashSet;

use super::{Fixed, LIFETIME, SERVER, Systematic, User, hang_ups, traffic};
use crate::schema::Access;
use crate::trace::Trace;
use crate::trace::build::Builder;
use crate::trace::scope::Part;

/// The traces to take to the horizon, whether or not anything rises, since a rare or amortised leak shows in
/// no short run.
pub(crate) fn sweeps(api: Systematic<'_>) -> Vec<Trace> {
    // An operation that takes a handle gets a new one in each lap, so its group stands for it.
    let takes = |o: &usize| api.schema.operations[*o].handles().any(|h| h.2 == Access::Take);
    let mut sweeps: Vec<Trace> =
        api.recipes.callable().filter(|o| !takes(o)).map(|o| api.alone(o)).collect();
    for kind in 0..api.schema.kinds.len() {
        for (rank, &creator) in api.recipes.creators(kind).iter().enumerate() {
            if rank == 0 || !api.schema.operations[creator].may_fail {
                let groups = api.users_in_groups(kind).into_iter();
                sweeps.extend(groups.map(|users| anew(api, (creator, kind), &users)));
            }
        }
    }
    sweeps.push(everything(api, Fixed { varies: true, ..LIFETIME }, false));
    let new_threads = !api.schema.stays_on_its_thread;
    sweeps.push(everything(api, LIFETIME, new_threads));
    // One operation may drain the pool of a handle that is kept, and only another fail for it.
    sweeps.push(match new_threads && !api.schema.crossing.is_empty() {
        true => everything(api, Fixed { keeps: true, ..LIFETIME }, true),
        false => traffic::on_kept_handles(api),
    });
    sweeps.extend(hang_ups::on_everything(api));
    let mut seen = HashSet::new();
    sweeps.retain(|trace| !trace.lap().is_empty() && seen.insert(trace.clone()));
    sweeps
}

/// Operations in a loop, with one input that is made anew in each lap. Each has other inputs of
/// its own.
fn anew(api: Systematic<'_>, creator: (usize, usize), users: &[User]) -> Trace {
    let mut builder = api.builder();
    let handle = builder.create(Part::Lap, creator, &mut { SERVER });
    for &(operation, position, _) in users {
        builder.call(Part::Lap, operation, &[(position, handle)], &mut { SERVER });
    }
    builder.finish(&mut { LIFETIME })
}

/// Every operation in one lap, which is a whole lifetime unless handles are kept. Error paths go
/// last, as they may spoil a handle.
fn everything(api: Systematic<'_>, mut choices: Fixed, new_thread: bool) -> Trace {
    let mut builder = Builder::new(api.schema, api.recipes, new_thread);
    for &kind in api.schema.crossing.iter().filter(move |_| choices.keeps) {
        if let Some(&creator) = api.recipes.creators(kind).first() {
            builder.create(Part::Setup, (creator, kind), &mut choices);
        }
    }
    let mut operations: Vec<usize> = api.recipes.callable().collect();
    operations.sort_by_key(|operation| api.schema.operations[*operation].may_fail);
    for operation in operations {
        // An earlier one may have needed what it makes.
        if !builder.has_in_the_lap(operation) {
            builder.call(Part::Lap, operation, &[], &mut choices);
        }
    }
    builder.finish(&mut { LIFETIME })
}
