//! Systematic traces for faults that depend on the order of calls. They need only a few laps.

use super::{Fixed, LIFETIME, Systematic, User};
use crate::random::Random;
use crate::schema::Access;
use crate::trace::build::Builder;
use crate::trace::scope::Part;
use crate::trace::{Call, Input, Step, Trace};

/// The number of triples grows with the cube of this.
const MOST_IN_TRIPLES: usize = 12;

pub(crate) fn orders(api: Systematic<'_>, random: &mut Random) -> Vec<Trace> {
    let mut orders = Vec::new();
    for operation in api.recipes.callable() {
        if api.schema.operations[operation].handles().next().is_some() {
            orders.push(there_and_back(api, operation));
            orders.extend(orphans(api, operation));
        }
    }
    for kind in 0..api.schema.kinds.len() {
        let mut users: Vec<User> = Vec::new();
        for operation in api.recipes.callable() {
            let mut handles = api.schema.operations[operation].handles();
            let first = handles.find(|(_, of, _)| *of == kind);
            users.extend(first.map(|(position, _, access)| (operation, position, access)));
        }
        random.shuffle(&mut users);
        users.truncate(MOST_IN_TRIPLES);
        let firsts = users.iter().filter(|(_, _, access)| *access != Access::Take);
        orders.extend(firsts.map(|first| triples(api, kind, *first, &users)));
    }
    orders
}

/// An operation, the same with two inputs of one kind swapped, and then the oldest handle
/// destroyed first.
fn there_and_back(api: Systematic<'_>, operation: usize) -> Trace {
    let mut builder = api.builder();
    let choices = &mut Fixed { reuses: false, ..LIFETIME };
    let Call { inputs, .. } = builder.call(Part::Lap, operation, &[], choices);
    let kept: Vec<(usize, usize, Access)> = api.schema.operations[operation]
        .handles()
        .filter(|(_, _, access)| *access != Access::Take)
        .collect();
    let swapped = kept.iter().filter_map(|&(position, kind, _)| {
        let alike = || kept.iter().filter(|other| other.1 == kind).map(|other| other.0);
        let next = alike().find(|other| *other > position).or_else(|| alike().next())?;
        match inputs[next] {
            Input::Handle(handle) => Some((position, handle)),
            _ => None,
        }
    });
    builder.call(Part::Lap, operation, &swapped.collect::<Vec<_>>(), choices);
    drop_oldest_first(&mut builder);
    builder.finish(&mut { LIFETIME })
}

fn drop_oldest_first(builder: &mut Builder<'_>) {
    while let Some(&oldest) = builder.droppable(Part::Lap).first() {
        builder.push(Part::Lap, Step::Drop(oldest));
    }
}

/// Two lifetimes of an operation in each lap, as when a server loads a new model before it releases
/// the old one.
pub(crate) fn reloaded(api: Systematic<'_>, operation: usize) -> Trace {
    let (mut builder, choices) = (api.builder(), &mut Fixed { reuses: false, ..LIFETIME });
    builder.call(Part::Lap, operation, &[], choices);
    builder.call(Part::Lap, operation, &[], choices);
    drop_oldest_first(&mut builder);
    builder.finish(choices)
}

/// Each use of what an operation makes, after the handles that it was made from are destroyed.
fn orphans(api: Systematic<'_>, creator: usize) -> Option<Trace> {
    let (mut builder, choices) = (api.builder(), &mut Fixed { reuses: false, ..LIFETIME });
    let mut has_orphans = false;
    for (index, &kind) in api.schema.operations[creator].makes.iter().enumerate() {
        for (operation, position, _) in api.users_in_groups(kind).concat() {
            let Call { inputs, makes, .. } = builder.call(Part::Lap, creator, &[], choices);
            for handle in builder.droppable(Part::Lap) {
                if inputs.contains(&Input::Handle(handle)) {
                    builder.push(Part::Lap, Step::Drop(handle));
                    has_orphans = true;
                }
            }
            builder.call(Part::Lap, operation, &[(position, makes[index])], choices);
            builder.drop_all_of_the_lap();
        }
    }
    has_orphans.then(|| builder.finish(choices))
}

/// Every three calls in a row that begin with `first`, each time on a new handle.
fn triples(api: Systematic<'_>, kind: usize, first: User, users: &[User]) -> Trace {
    let mut builder = api.builder();
    let choices = &mut Fixed { keeps: true, varies: false, reuses: true };
    for second in users.iter().filter(|(_, _, access)| *access != Access::Take) {
        for third in users {
            let handle = builder.create(Part::Lap, (api.recipes.creators(kind)[0], kind), choices);
            for &(operation, position, _) in [&first, second, third] {
                builder.call(Part::Lap, operation, &[(position, handle)], choices);
            }
            builder.drop_all_of_the_lap();
        }
    }
    builder.finish(&mut { LIFETIME })
}
