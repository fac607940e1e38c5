//! Traces that every check runs, because chance would seldom come up with them.

mod hang_ups;
mod orders;
mod sequences;
mod sweeps;
mod traffic;
mod values;

pub(crate) use hang_ups::hang_ups;
pub(crate) use orders::{orders, reloaded};
pub(crate) use sequences::sequences;
pub(crate) use sweeps::sweeps;
pub(crate) use traffic::traffic;
pub(crate) use values::{ends, fed_by_creators, fed_by_setters, served};

use super::build::{Builder, Choices};
use super::scope::Part;
use super::{HandleId, Input, Recipes, Step, Trace};
use crate::schema::{Access, Domain, Schema};

/// An operation, and the position and access of one of its inputs.
type User = (usize, usize, Access);

#[derive(Clone, Copy)]
struct Fixed {
    /// Whether handles are made in the setup where they can be.
    pub keeps: bool,
    /// Whether arguments in the loop are `any`, or the simplest constant.
    pub varies: bool,
    pub reuses: bool,
}

const SERVER: Fixed = Fixed { keeps: true, varies: true, reuses: false };
const LIFETIME: Fixed = Fixed { keeps: false, varies: false, reuses: true };

impl Choices for Fixed {
    fn reuse(&mut self, _: usize, candidates: &[HandleId]) -> Option<HandleId> {
        candidates.first().copied().filter(|_| self.reuses)
    }

    fn prefers_setup(&mut self, _: usize) -> bool {
        self.keeps
    }

    fn value(&mut self, domain: &Domain) -> Input {
        if self.varies { Input::Any } else { Input::Value(domain.simplest().to_owned()) }
    }
}

/// Keeps every handle that it can, and shares those of the kinds that it accepts.
struct Sharing<'a>(&'a dyn Fn(usize) -> bool);

impl Choices for Sharing<'_> {
    fn reuse(&mut self, kind: usize, candidates: &[HandleId]) -> Option<HandleId> {
        candidates.first().copied().filter(|_| self.0(kind))
    }

    fn prefers_setup(&mut self, _: usize) -> bool {
        true
    }

    fn value(&mut self, _: &Domain) -> Input {
        Input::Any
    }
}

/// Like [`Sharing`], but it takes one of these handles where it can.
struct Preferring(Vec<HandleId>);

impl Choices for Preferring {
    fn reuse(&mut self, _: usize, candidates: &[HandleId]) -> Option<HandleId> {
        self.0.iter().find(|it| candidates.contains(it)).or(candidates.first()).copied()
    }

    fn prefers_setup(&mut self, _: usize) -> bool {
        true
    }

    fn value(&mut self, _: &Domain) -> Input {
        Input::Any
    }
}

/// An API, for making traces by rule. Each kind of trace is a function of this in a file of its own.
#[derive(Clone, Copy)]
pub(crate) struct Systematic<'a> {
    pub schema: &'a Schema,
    pub recipes: &'a Recipes,
}

impl<'a> Systematic<'a> {
    fn builder(self) -> Builder<'a> {
        Builder::new(self.schema, self.recipes, false)
    }

    fn looped(self, operation: usize, mut choices: Fixed) -> Trace {
        let mut builder = self.builder();
        builder.call(Part::Lap, operation, &[], &mut choices);
        builder.finish(&mut choices)
    }

    /// One operation in a loop, with as much as possible in the setup.
    pub fn alone(self, operation: usize) -> Trace {
        self.looped(operation, SERVER)
    }

    /// Like [`Self::alone`], with the simplest value for each argument.
    pub fn constant(self, operation: usize) -> Trace {
        self.looped(operation, Fixed { varies: false, ..SERVER })
    }

    /// Like [`Self::constant`], with each lap on a new thread, as a server may run each request.
    pub fn on_new_threads(self, operation: usize) -> Trace {
        let mut builder = Builder::new(self.schema, self.recipes, true);
        let choices = &mut Fixed { varies: false, ..SERVER };
        builder.call(Part::Lap, operation, &[], choices);
        builder.finish(choices)
    }

    /// One operation, and all that it needs, in a loop.
    pub fn lifetime(self, operation: usize) -> Trace {
        self.looped(operation, LIFETIME)
    }

    /// The inputs that need a handle of this kind, in groups that can share one new handle in each
    /// lap: all that only read it, and then one that takes it. A writer could undo another's work,
    /// and so could a change of state, so each of those is alone.
    fn users_in_groups(self, kind: usize) -> Vec<Vec<User>> {
        let (mut readers, mut takers, mut groups) = (Vec::new(), Vec::new(), Vec::new());
        for operation in self.recipes.callable() {
            let signature = &self.schema.operations[operation];
            for (position, _, access) in signature.handles().filter(|input| input.1 == kind) {
                let user = (operation, position, access);
                match access {
                    _ if !signature.terms[position].when.is_empty() => groups.push(vec![user]),
                    Access::Read if !signature.may_fail => readers.push(user),
                    Access::Take => takers.push(user),
                    _ => groups.push(vec![user]),
                }
            }
        }
        let mut takers = takers.into_iter();
        readers.extend(takers.next());
        groups.extend(takers.map(|taker| vec![taker]));
        groups.extend(Some(readers).filter(|readers| !readers.is_empty()));
        groups
    }

    /// Several operations in one loop. They share one handle of each kind that `is_dear` to make,
    /// and each has its own of the rest.
    pub fn together(self, operations: &[usize], is_dear: &dyn Fn(usize) -> bool) -> Trace {
        let (mut builder, choices) = (self.builder(), &mut Sharing(is_dear));
        for &operation in operations {
            builder.call(Part::Lap, operation, &[], choices);
        }
        builder.finish(choices)
    }

    /// `trace` with one more call at the end of its loop, on its own handles where they fit.
    pub fn followed_by(self, trace: &Trace, operation: usize) -> Trace {
        let mut builder = Builder::resume(self.schema, self.recipes, trace);
        builder.call(Part::Lap, operation, &[], &mut Fixed { keeps: true, ..LIFETIME });
        builder.finish(&mut { LIFETIME })
    }

    /// `trace` with a call of `helper` at the end of its loop. That call is made on the handles that
    /// `operation` uses, or else on those that they were made from.
    pub fn tended_by(self, trace: &Trace, operation: usize, helper: usize) -> Trace {
        let mut used = Vec::new();
        for call in trace.steps.iter().rev().filter_map(Step::call) {
            if call.operation == operation || call.makes.iter().any(|it| used.contains(it)) {
                used.extend(call.inputs.iter().filter_map(|input| match input {
                    Input::Handle(handle) => Some(*handle),
                    _ => None,
                }));
            }
        }
        let mut builder = Builder::resume(self.schema, self.recipes, trace);
        builder.call(Part::Lap, helper, &[], &mut Preferring(used));
        builder.finish(&mut { LIFETIME })
    }
}
