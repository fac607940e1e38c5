//! Whether two leaks are one fault, reached by two routes.
//!
//! They are if their stacks end alike, unless what they share is only a helper, such as a wrapper
//! around `malloc`. A helper gives itself away by also serving callers that free what they get,
//! or by making blocks of two sizes for one operation. Blocks of one size in one container are one
//! fault even so. Two leaks are never one if the call that releases the first is in the second's loop,
//! or if two of Python's containers hold them.

use std::collections::HashSet;

use crate::readings::{Actor, Resource, Site};
use crate::report::Frame;
use crate::schema::Schema;
use crate::trace::{Call, Step, Trace};

#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub resource: Resource,
    pub actor: Actor,
    /// The subject's frames, innermost first.
    pub stack: Vec<Frame>,
    pub sizes: Vec<u64>,
    /// The leak's own sites.
    pub roots: HashSet<Site>,
    /// The operations in its minimal loop, and every site that grows there.
    pub lap: Vec<Actor>,
    pub growing: HashSet<Site>,
    /// The size and the maker of each block through which it is held.
    pub held_through: Vec<(u64, Option<Frame>)>,
    /// The Python container that it is kept in, such as `app.CACHE`.
    pub container: Option<String>,
    /// The operations that release it, if it outlives every handle.
    pub cures: Vec<Actor>,
    /// Whether it is held, and only new shapes of a model's inputs add to it.
    pub is_per_shape: bool,
}

impl Place {
    /// A call that overwrites a pointer loses its own last block, or, the first time, the one that
    /// the handle was made with. Then the second leak needs the first one's call, has blocks of
    /// its size, and takes its place.
    fn displaces(&self, other: &Self) -> bool {
        self.actor != other.actor
            && other.lap.contains(&self.actor)
            && !self.sizes.is_empty()
            && self.sizes == other.sizes
            && self.roots.is_disjoint(&other.growing)
    }

    fn survives_the_cure_of(&self, other: &Self) -> bool {
        other.cures.iter().any(|cure| self.lap.contains(cure))
    }

    fn fills_the_container_of(&self, other: &Self) -> bool {
        !self.held_through.is_empty()
            && (&self.held_through, &self.sizes) == (&other.held_through, &other.sizes)
    }
}

/// `serves_tidy_callers` says whether a stack that does not leak ends in the given frames.
pub(crate) fn is_same_fault(
    a: &Place,
    b: &Place,
    serves_tidy_callers: impl FnOnce(&[Frame]) -> bool,
) -> bool {
    let shared = a.stack.iter().zip(&b.stack).take_while(|(a, b)| a.is_same_place(b)).count();
    if a.resource != b.resource || a.survives_the_cure_of(b) || b.survives_the_cure_of(a) {
        return false;
    }
    if a.displaces(b) || b.displaces(a) || shared > 0 && shared == a.stack.len().max(b.stack.len())
    {
        return true;
    }
    let are_kept_apart =
        a.container.as_ref().zip(b.container.as_ref()).is_some_and(|(a, b)| a != b);
    shared > 0
        && !are_kept_apart
        && (a.actor != b.actor || a.sizes == b.sizes)
        && (a.fills_the_container_of(b) || !serves_tidy_callers(&a.stack[..shared]))
}

/// Whether a stack that frees what it allocates ends in the `shared` frames, and is no part of any
/// leak. If so, those frames are only a helper.
pub(crate) fn is_tidy_caller(stack: &[Frame], shared: &[Frame], leaking: &[Vec<Frame>]) -> bool {
    let begins_with = |start: &[Frame]| {
        stack.len() >= start.len() && stack.iter().zip(start).all(|(a, b)| a.is_same_place(b))
    };
    // One line can hold two calls of the helper. gcc puts all the initialisers of a class on one.
    let has_its_calls = |leak: &[Frame]| {
        stack.iter().zip(leak).skip(shared.len()).take(1).all(|(a, b)| a.offset == b.offset)
    };
    begins_with(shared) && !leaking.iter().any(|leak| begins_with(leak) && has_its_calls(leak))
}

/// Of two traces with one fault, whether the first is the better one to show.
///
/// A loop that makes what the other trace keeps, such as one that loads a model again and again,
/// looks harmless. The loop on the kept handle is the one that a server repeats. Otherwise the
/// shorter is better, and then the one whose operation was declared first.
pub(crate) fn is_plainer_route(schema: &Schema, a: &Trace, b: &Trace) -> bool {
    let kinds = |call: &Call| schema.operations[call.operation].makes.clone();
    let rank = |trace: &Trace, other: &Trace| {
        let kept: Vec<usize> =
            other.setup().iter().filter_map(Step::call).flat_map(kinds).collect();
        let last = trace.calls().last();
        let is_input = |kind: &usize| {
            last.is_some_and(|it| schema.operations[it.operation].handles().any(|h| h.1 == *kind))
        };
        let sets_up =
            last.into_iter().flat_map(kinds).any(|it| kept.contains(&it) && !is_input(&it));
        (sets_up, trace.calls().count(), last.map(|call| call.operation))
    };
    rank(a, b) < rank(b, a)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(operation: u16, size: u64, stack: &str) -> Place {
        let frame = |name: &str| Frame {
            function: Some(name.into()),
            file: Some("engine.rs".into()),
            line: Some(1),
            library: None,
            offset: 0,
        };
        let stack = stack.split(' ').map(frame).collect();
        Place {
            resource: Resource::CHeap,
            actor: Actor::Operation(operation),
            stack,
            sizes: vec![size],
            roots: HashSet::new(),
            lap: vec![Actor::Operation(operation)],
            growing: HashSet::new(),
            held_through: Vec::new(),
            container: None,
            cures: Vec::new(),
            is_per_shape: false,
        }
    }

    #[test]
    fn another_call_on_the_line_of_a_leak_can_be_tidy() {
        let leak = place(0, 8, "xmalloc open").stack;
        let beside_it = [leak[0].clone(), Frame { offset: 9, ..leak[1].clone() }];
        let is_tidy = |stack| is_tidy_caller(stack, &leak[..1], std::slice::from_ref(&leak));
        assert!(is_tidy(&beside_it) && !is_tidy(&leak));
    }

    #[test]
    fn routes_merge_and_helpers_do_not() {
        let tidy = place(9, 8, "xmalloc scratch run");
        let is_tidy = |frames: &[Frame]| tidy.stack.starts_with(frames);
        let held = |bytes, place| Place { held_through: vec![(bytes, None)], ..place };
        let cured_by = |cure, place| Place { cures: vec![Actor::Operation(cure)], ..place };
        for (a, b, same) in [
            (held(64, place(0, 8, "xmalloc put")), held(64, place(1, 8, "xmalloc add")), true),
            (held(64, place(0, 8, "xmalloc put")), held(96, place(1, 8, "xmalloc add")), false),
            (held(64, place(0, 8, "xmalloc put")), held(64, place(1, 9, "xmalloc add")), false),
            (cured_by(1, place(0, 8, "node new")), place(1, 8, "node new"), false),
            (cured_by(2, place(0, 8, "node new")), place(1, 8, "node new"), true),
            (place(0, 8, "info input"), place(1, 8, "info output"), true),
            (place(0, 8, "xmalloc info input"), place(1, 16, "xmalloc info output"), true),
            (place(0, 8, "xmalloc info input"), place(1, 8, "xmalloc data get"), false),
            (place(0, 8, "stage copy"), place(0, 8, "label copy"), false),
            (place(0, 8, "lose small copy"), place(0, 4096, "lose big copy"), false),
        ] {
            assert_eq!(is_same_fault(&a, &b, is_tidy), same, "{a:?} {b:?}");
            assert_eq!(is_same_fault(&b, &a, is_tidy), same, "{b:?} {a:?}");
        }
    }
}
