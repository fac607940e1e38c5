//! Traces that every check runs, because chance would seldom come up with them.

use std::collections::HashSet;

use super::build::{Builder, Choices};
use super::scope::Part;
use super::{HandleId, Input, Recipes, Trace};
use crate::schema::{Access, Domain, Schema};

/// An operation, and the position and access of one of its inputs.
pub(super) type User = (usize, usize, Access);

#[derive(Clone, Copy)]
pub(super) struct Fixed {
    /// Whether handles are made in the setup where they can be.
    pub keeps: bool,
    /// Whether arguments in the loop are `any`, or the simplest constant.
    pub varies: bool,
    pub reuses: bool,
}

const SERVER: Fixed = Fixed { keeps: true, varies: true, reuses: false };
pub(super) const LIFETIME: Fixed = Fixed { keeps: false, varies: false, reuses: true };

impl Choices for Fixed {
    fn reuse(&mut self, candidates: &[HandleId]) -> Option<HandleId> {
        candidates.first().copied().filter(|_| self.reuses)
    }

    fn prefers_setup(&mut self) -> bool {
        self.keeps
    }

    fn value(&mut self, domain: &Domain) -> Input {
        if self.varies { Input::Any } else { Input::Value(domain.simplest().to_owned()) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Systematic<'a> {
    pub schema: &'a Schema,
    pub recipes: &'a Recipes,
}

impl<'a> Systematic<'a> {
    pub(super) fn builder(self) -> Builder<'a> {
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

    /// One operation, and all that it needs, in a loop.
    pub fn lifetime(self, operation: usize) -> Trace {
        self.looped(operation, LIFETIME)
    }

    /// The traces to take to the horizon, suspect or not, since a rare or amortised leak shows in
    /// no short run.
    pub fn sweeps(self) -> Vec<Trace> {
        // An operation that takes a handle gets a new one in each lap, so its group stands for it.
        let takes = |o: &usize| self.schema.operations[*o].handles().any(|h| h.2 == Access::Take);
        let mut sweeps: Vec<Trace> =
            self.recipes.callable().filter(|o| !takes(o)).map(|o| self.alone(o)).collect();
        for kind in 0..self.schema.kinds.len() {
            for (rank, &creator) in self.recipes.creators(kind).iter().enumerate() {
                if rank == 0 || !self.schema.operations[creator].may_fail {
                    let groups = self.users_in_groups(kind).into_iter();
                    sweeps.extend(groups.map(|users| self.anew((creator, kind), &users)));
                }
            }
        }
        sweeps.push(self.everything(Fixed { varies: true, ..LIFETIME }, false));
        sweeps.push(self.everything(LIFETIME, true));
        if !self.schema.crossing.is_empty() {
            sweeps.push(self.everything(Fixed { keeps: true, ..LIFETIME }, true));
        }
        let mut seen = HashSet::new();
        sweeps.retain(|trace| !trace.lap().is_empty() && seen.insert(trace.clone()));
        sweeps
    }

    /// The inputs that need a handle of this kind, in groups that can share one new handle in each
    /// lap: all that only read it, and then one that takes it. A writer could undo another's work,
    /// and so could a change of state, so each of those is alone.
    pub(super) fn users_in_groups(self, kind: usize) -> Vec<Vec<User>> {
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

    /// Operations in a loop, with one input that is made anew in each lap. Each has other inputs of
    /// its own.
    fn anew(self, creator: (usize, usize), users: &[User]) -> Trace {
        let mut builder = self.builder();
        let handle = builder.create(Part::Lap, creator, &mut { SERVER });
        for &(operation, position, _) in users {
            builder.call(Part::Lap, operation, &[(position, handle)], &mut { SERVER });
        }
        builder.finish(&mut { LIFETIME })
    }

    /// Every operation in one lap, which is a whole lifetime unless handles are kept. Error paths go last, as they may spoil a handle.
    fn everything(self, mut choices: Fixed, new_thread: bool) -> Trace {
        let mut builder = Builder::new(self.schema, self.recipes, new_thread);
        for &kind in self.schema.crossing.iter().filter(move |_| choices.keeps) {
            if let Some(&creator) = self.recipes.creators(kind).first() {
                builder.create(Part::Setup, (creator, kind), &mut choices);
            }
        }
        let mut operations: Vec<usize> = self.recipes.callable().collect();
        operations.sort_by_key(|operation| self.schema.operations[*operation].may_fail);
        for operation in operations {
            builder.call(Part::Lap, operation, &[], &mut choices);
        }
        builder.finish(&mut { LIFETIME })
    }

    /// A server's mixed traffic: every operation in each lap, on one handle of each kind that lives
    /// throughout. A kind that is made from values alone, such as a tensor, is new in each lap, and
    /// an operation that takes a handle gets one from each of its creators.
    pub fn traffic(self) -> Trace {
        let (mut builder, choices) = (self.builder(), &mut Fixed { reuses: true, ..SERVER });
        let mut handles = Vec::new();
        for kind in 0..self.schema.kinds.len() {
            handles.push(self.recipes.creators(kind).first().map(|&creator| {
                let signature = &self.schema.operations[creator];
                let varies = signature.handles().count() == 0 && signature.values().count() > 0;
                let part = if varies { Part::Lap } else { Part::Setup };
                builder.create(part, (creator, kind), &mut { SERVER })
            }));
        }
        for operation in self.recipes.callable() {
            let inputs: Vec<_> = self.schema.operations[operation].handles().collect();
            if let Some(&(position, kind, _)) = inputs.iter().find(|input| input.2 == Access::Take)
            {
                for &creator in self.recipes.creators(kind) {
                    let taken = builder.create(Part::Lap, (creator, kind), choices);
                    builder.call(Part::Lap, operation, &[(position, taken)], choices);
                }
                continue;
            }
            let is_only = |kind: usize| inputs.iter().filter(|input| input.1 == kind).count() == 1;
            let given = inputs.iter().filter(|input| is_only(input.1));
            let given: Vec<_> =
                given.filter_map(|&(at, kind, _)| Some((at, handles[kind]?))).collect();
            builder.call(Part::Lap, operation, &given, choices);
        }
        builder.finish(choices)
    }

    /// `trace` with one more call at the end of its loop, on its own handles where they fit.
    pub fn followed_by(self, trace: &Trace, operation: usize) -> Trace {
        let mut builder = Builder::resume(self.schema, self.recipes, trace);
        builder.call(Part::Lap, operation, &[], &mut Fixed { keeps: true, ..LIFETIME });
        builder.finish(&mut { LIFETIME })
    }
}
