//! The calls that lead a handle from one state to another.

use std::collections::{HashSet, VecDeque};

use super::Recipes;
use crate::schema::{Schema, Terms};

/// An operation, and the position of the input whose state it changes.
pub(super) type Transition = (usize, usize);

/// The fewest calls that take a handle from `state` to one that `goal` admits. An error path is
/// used only where nothing else leads there.
pub(super) fn route(
    (schema, recipes): (&Schema, &Recipes),
    kind: usize,
    state: &str,
    goal: &Terms,
) -> Option<Vec<Transition>> {
    if goal.admit(state) {
        return Some(Vec::new());
    }
    [false, true].into_iter().find_map(|takes_error_paths| {
        let is_usable = |operation: usize| {
            recipes.is_callable(operation)
                && (takes_error_paths || !schema.operations[operation].may_fail)
        };
        let (mut open, mut seen) = (VecDeque::from([(state, Vec::new())]), HashSet::from([state]));
        while let Some((state, calls)) = open.pop_front() {
            if goal.admit(state) {
                return Some(calls);
            }
            for (operation, position, terms) in schema.transitions(kind) {
                let next = terms.then.as_deref().unwrap_or(state);
                if is_usable(operation) && terms.admit(state) && seen.insert(next) {
                    open.push_back((next, [&calls[..], &[(operation, position)]].concat()));
                }
            }
        }
        None
    })
}

/// Whether a call on these terms can ever be made on the same handle again.
pub(super) fn is_repeatable(api: (&Schema, &Recipes), kind: usize, terms: &Terms) -> bool {
    terms.then.as_ref().is_none_or(|after| route(api, kind, after, terms).is_some())
}
