//! Puts traces together step by step, making whatever handles a call needs.

use super::validate::{Part, Scope, clashes};
use super::{Call, HandleId, Input, Recipes, Step, Trace};
use crate::api::{Access, Domain, Param, Schema};

/// The free choices in building a call. Whatever it answers, the trace stays valid.
pub(super) trait Choices {
    /// One of the handles that would do, oldest first, or `None` for a new one.
    fn reuse(&mut self, candidates: &[HandleId]) -> Option<HandleId>;

    /// Whether a new handle that a lap needs is made in the setup, where that is allowed.
    fn prefers_setup(&mut self) -> bool;

    /// One of the operations that make a kind, which come cheapest first.
    fn creator(&mut self, creators: &[usize]) -> usize {
        creators[0]
    }

    /// `Input::Any` becomes the simplest value in the setup.
    fn value(&mut self, domain: &Domain) -> Input;
}

/// Beyond this depth only the cheapest creator is used, which always bottoms out.
const FREE_DEPTH: usize = 3;

pub(super) struct Builder<'a> {
    schema: &'a Schema,
    recipes: &'a Recipes,
    trace: Trace,
    scope: Scope,
    next_handle: HandleId,
    /// Inputs of the calls that are still being put together.
    reserved: Vec<HandleId>,
    depth: usize,
}

impl<'a> Builder<'a> {
    pub fn new(schema: &'a Schema, recipes: &'a Recipes, new_thread: bool) -> Self {
        Self {
            schema,
            recipes,
            trace: Trace { new_thread, ..Trace::default() },
            scope: Scope::new(new_thread),
            next_handle: 0,
            reserved: Vec::new(),
            depth: 0,
        }
    }

    /// Goes on from the end of a valid trace.
    pub fn resume(schema: &'a Schema, recipes: &'a Recipes, trace: &Trace) -> Self {
        let mut builder = Self::new(schema, recipes, trace.new_thread);
        for (position, step) in trace.steps.iter().enumerate() {
            builder.push(trace.part_of(position), step.clone());
        }
        builder.next_handle = trace.steps.iter().filter_map(Step::makes).max().map_or(0, |h| h + 1);
        builder
    }

    pub fn finish(self) -> Trace {
        self.trace.canonical()
    }

    /// Adds a step if it is valid.
    pub fn push(&mut self, part: Part, step: Step) {
        if self.scope.apply(self.schema, part, &step).is_err() {
            return;
        }
        if part == Part::Lap {
            self.trace.steps.push(step);
        } else {
            self.trace.steps.insert(self.trace.setup_len, step);
            self.trace.setup_len += 1;
        }
    }

    /// The handles that a step in `part` could drop, oldest first.
    pub fn droppable(&self, part: Part) -> Vec<HandleId> {
        let handles = self.scope.handles().map(|(handle, _)| handle);
        handles.filter(|handle| self.scope.allows(part, *handle, Access::Take).is_ok()).collect()
    }

    /// Adds a call of a callable operation. `given` fixes handle inputs by their position.
    pub fn call(
        &mut self,
        part: Part,
        operation: usize,
        given: &[(usize, HandleId)],
        choices: &mut dyn Choices,
    ) -> Call {
        let signature = &self.schema.operations[operation];
        let outer = self.reserved.len();
        self.reserved.extend(given.iter().map(|(_, handle)| *handle));
        let fixed = |position| given.iter().find(|(at, _)| *at == position).map(|(_, h)| *h);
        let fixed_ones =
            signature.handles().filter_map(|(at, _, access)| Some((fixed(at)?, access)));
        let mut chosen: Vec<(HandleId, Access)> = fixed_ones.collect();

        let mut inputs = Vec::new();
        for (position, param) in signature.params.iter().enumerate() {
            inputs.push(match (param, fixed(position)) {
                (_, Some(handle)) => Input::Handle(handle),
                (&Param::Handle { kind, access }, None) => {
                    let candidates = self.candidates(part, kind, access, &chosen, outer);
                    let reused = choices.reuse(&candidates);
                    let handle =
                        reused.unwrap_or_else(|| self.make_input(part, kind, access, choices));
                    chosen.push((handle, access));
                    self.reserved.push(handle);
                    Input::Handle(handle)
                }
                (Param::Value { domain, .. }, None) => match choices.value(domain) {
                    Input::Any if part == Part::Setup => Input::Value(domain.simplest().to_owned()),
                    input => input,
                },
            });
        }
        self.reserved.truncate(outer);
        let makes = signature.makes.map(|_| self.new_handle());
        let call = Call { operation, inputs, makes };
        self.push(part, Step::Call(call.clone()));
        call
    }

    /// Adds a call of an operation that makes a handle, and returns the handle.
    pub fn create(&mut self, part: Part, creator: usize, choices: &mut dyn Choices) -> HandleId {
        self.call(part, creator, &[], choices).makes.unwrap_or(HandleId::MAX)
    }

    fn new_handle(&mut self) -> HandleId {
        self.next_handle += 1;
        self.next_handle - 1
    }

    fn candidates(
        &self,
        part: Part,
        kind: usize,
        access: Access,
        chosen: &[(HandleId, Access)],
        outer: usize,
    ) -> Vec<HandleId> {
        // The setup can still grow once the loop has begun, but may not take what the loop uses.
        if access == Access::Take && part == Part::Setup && !self.trace.lap().is_empty() {
            return Vec::new();
        }
        // An outer call's input must not be taken, nor gain a child, before that call is made.
        let is_free = |handle| match access {
            Access::Take | Access::Parent => !self.reserved[..outer].contains(&handle),
            Access::Read | Access::Write => true,
        };
        let of_kind =
            self.scope.handles().filter(|(_, has)| *has == kind).map(|(handle, _)| handle);
        of_kind
            .filter(|h| self.scope.allows(part, *h, access).is_ok() && !clashes(chosen, *h, access))
            .filter(|handle| is_free(*handle))
            .collect()
    }

    fn make_input(
        &mut self,
        part: Part,
        kind: usize,
        access: Access,
        choices: &mut dyn Choices,
    ) -> HandleId {
        let may_be_kept = access != Access::Take && !self.trace.new_thread;
        let part = if may_be_kept && choices.prefers_setup() { Part::Setup } else { part };
        let creators = self.recipes.creators(kind);
        let creator = if self.depth < FREE_DEPTH { choices.creator(creators) } else { creators[0] };
        self.depth += 1;
        let handle = self.create(part, creator, choices);
        self.depth -= 1;
        handle
    }
}
