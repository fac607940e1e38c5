//! Puts traces together step by step, making whatever handles a call needs.

use super::scope::{Live, Part, Scope, clash};
use super::states::{is_repeatable, route};
use super::{Call, HandleId, HangUp, Input, Recipes, Step, Trace};
use crate::schema::{Access, Domain, Param, Schema, Terms};

/// The free choices in building a call. Whatever it answers, the trace stays valid.
pub(super) trait Choices {
    /// One of the handles that would do, oldest first, or `None` for a new one.
    fn reuse(&mut self, kind: usize, candidates: &[HandleId]) -> Option<HandleId>;

    /// Whether a new handle that a lap needs is made in the setup, where that is allowed.
    fn prefers_setup(&mut self, kind: usize) -> bool;

    /// One of the operations that make a kind, which come cheapest first.
    fn creator(&mut self, creators: &[usize]) -> usize {
        creators[0]
    }

    /// `Input::Any` becomes the simplest value in the setup.
    fn value(&mut self, domain: &Domain) -> Input;

    fn hang_up(&mut self, _: &Schema, _operation: usize) -> Option<HangUp> {
        None
    }
}

/// Beyond this depth only the cheapest creator is used, which always bottoms out.
const FREE_DEPTH: usize = 3;
/// Two kinds can each need the other in some state. Beyond this depth no state is sought.
const DEEPEST: usize = 16;

/// One handle input of the call that is being put together.
#[derive(Clone, Copy)]
struct Need<'a> {
    kind: usize,
    access: Access,
    terms: &'a Terms,
}

pub(super) struct Builder<'a> {
    schema: &'a Schema,
    recipes: &'a Recipes,
    trace: Trace,
    scope: Scope<'a>,
    next_handle: HandleId,
    /// Inputs of the calls that are still being put together.
    reserved: Vec<(HandleId, Access)>,
    depth: usize,
}

impl<'a> Builder<'a> {
    pub fn new(schema: &'a Schema, recipes: &'a Recipes, new_thread: bool) -> Self {
        Self {
            schema,
            recipes,
            trace: Trace { new_thread, ..Trace::default() },
            scope: Scope::new(schema, new_thread),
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
        builder.next_handle = trace.steps.iter().flat_map(Step::makes).max().map_or(0, |h| h + 1);
        builder
    }

    /// Leads the setup's handles back to states in which the next lap can begin.
    pub fn finish(mut self, choices: &mut dyn Choices) -> Trace {
        let kept = self.scope.handles().filter(|(_, live)| live.part == Part::Setup);
        for handle in kept.map(|(handle, _)| handle).collect::<Vec<_>>() {
            if let Some(terms) = self.first_terms_in_lap(handle) {
                self.lead(Part::Lap, handle, terms, choices);
            }
        }
        self.trace.repaired(self.schema).canonical()
    }

    /// Adds a step if it is valid.
    pub fn push(&mut self, part: Part, step: Step) {
        if self.scope.apply(part, &step).is_err() {
            return;
        }
        if part == Part::Lap {
            self.trace.steps.push(step);
        } else {
            self.trace.steps.insert(self.trace.setup_len, step);
            self.trace.setup_len += 1;
        }
    }

    pub fn has_in_the_lap(&self, operation: usize) -> bool {
        self.trace.lap_calls().any(|call| call.operation == operation)
    }

    /// The handles that a step in `part` could drop, oldest first.
    pub fn droppable(&self, part: Part) -> Vec<HandleId> {
        let handles = self.scope.handles().map(|(handle, _)| handle);
        handles.filter(|handle| self.scope.allows(part, *handle, Access::Take).is_ok()).collect()
    }

    /// Ends one of many short stories in a lap, so that their handles do not pile up.
    pub fn drop_all_of_the_lap(&mut self) {
        while let Some(&newest) = self.droppable(Part::Lap).last() {
            self.push(Part::Lap, Step::Drop(newest));
        }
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
        let fixed = |position| given.iter().find(|(at, _)| *at == position).map(|(_, h)| *h);
        let fixed_ones =
            signature.handles().filter_map(|(at, _, access)| Some((fixed(at)?, access)));
        let mut chosen: Vec<(HandleId, Access)> = fixed_ones.collect();
        self.reserved.extend(&chosen);

        let mut inputs = Vec::new();
        for (position, param) in signature.params.iter().enumerate() {
            inputs.push(match (param, fixed(position)) {
                (_, Some(handle)) => Input::Handle(handle),
                (&Param::Handle { kind, access }, None) => {
                    let need = Need { kind, access, terms: &signature.terms[position] };
                    let handle = self.find_input(part, need, (&chosen, outer), choices);
                    chosen.push((handle, access));
                    self.reserved.push((handle, access));
                    Input::Handle(handle)
                }
                (Param::Value { domain, .. }, None) => match choices.value(domain) {
                    Input::Any if part == Part::Setup => Input::Value(domain.simplest().to_owned()),
                    input => input,
                },
            });
        }
        for (input, terms) in inputs.iter().zip(&signature.terms) {
            if let Input::Handle(handle) = input {
                self.prepare(part, *handle, terms, choices);
            }
        }
        for &kind in &signature.makes {
            self.make_room(part, kind, signature.adds(kind));
        }
        self.reserved.truncate(outer);
        let first = self.next_handle;
        self.next_handle += signature.makes.len() as HandleId;
        let call = Call {
            operation,
            inputs,
            makes: (first..self.next_handle).collect(),
            hang_up: choices.hang_up(self.schema, operation),
        };
        self.push(part, Step::Call(call.clone()));
        call
    }

    /// Adds a call of an operation that makes a handle of `kind`, and returns that handle.
    pub fn create(
        &mut self,
        part: Part,
        (creator, kind): (usize, usize),
        choices: &mut dyn Choices,
    ) -> HandleId {
        let made = self.call(part, creator, &[], choices).makes;
        let index = self.schema.operations[creator].makes.iter().position(|made| *made == kind);
        index.map_or(HandleId::MAX, |index| made[index])
    }

    /// `chosen` are the call's inputs so far, and `outer` is how many of the reserved handles are
    /// those of other calls.
    fn find_input(
        &mut self,
        part: Part,
        need: Need<'_>,
        (chosen, outer): (&[(HandleId, Access)], usize),
        choices: &mut dyn Choices,
    ) -> HandleId {
        let Need { kind, access, terms } = need;
        let api = (self.schema, self.recipes);
        let has_chosen = |how: Access, made_in: Part| {
            let mut handles = chosen.iter().filter(|(_, access)| *access == how);
            handles.any(|(handle, _)| self.scope.get(*handle).is_some_and(|l| l.part == made_in))
        };
        let may_last = access != Access::Take
            && (!self.trace.new_thread || self.schema.crossing.contains(&kind))
            && is_repeatable(api, kind, terms)
            && !(access == Access::Write && has_chosen(Access::Keep, Part::Lap));
        let must_last = access == Access::Keep && has_chosen(Access::Write, Part::Setup);

        let fits = |(handle, live): &(HandleId, &Live<'_>)| {
            let suits = |&other: &(HandleId, Access)| match (access, other.1) {
                (Access::Keep, Access::Write) => self.scope.can_keep(other.0, *handle).is_ok(),
                (Access::Write, Access::Keep) => self.scope.can_keep(*handle, other.0).is_ok(),
                _ => !clash(other, (*handle, access)),
            };
            // An outer call's input must not be taken, nor gain a child if that call takes it.
            let is_free = self.reserved[..outer].iter().all(|&(input, how)| match access {
                Access::Take => input != *handle,
                Access::Parent | Access::Keep => (input, how) != (*handle, Access::Take),
                Access::Read | Access::Write => true,
            });
            live.kind == kind
                && (live.part == part || may_last)
                && self.scope.allows(part, *handle, access).is_ok()
                && is_free
                && chosen.iter().all(suits)
                && route(api, kind, live.state, terms).is_some()
        };
        let mut candidates: Vec<HandleId> =
            self.scope.handles().filter(fits).map(|h| h.0).collect();
        // The setup can still grow once the loop has begun, but may not take what the loop uses.
        if access == Access::Take && part == Part::Setup && !self.trace.lap().is_empty() {
            candidates.clear();
        }
        let at_limit = || candidates.first().copied().filter(|_| !self.scope.has_room(kind, 1));
        if let Some(handle) = choices.reuse(kind, &candidates).or_else(at_limit) {
            return handle;
        }
        let lasts = must_last || may_last && choices.prefers_setup(kind);
        let creators = self.recipes.creators(kind);
        let creator = if self.depth < FREE_DEPTH { choices.creator(creators) } else { creators[0] };
        self.depth += 1;
        let handle = self.create(if lasts { Part::Setup } else { part }, (creator, kind), choices);
        self.depth -= 1;
        handle
    }

    /// The first terms that the loop sets on a handle's state.
    fn first_terms_in_lap(&self, handle: HandleId) -> Option<&'a Terms> {
        let schema = self.schema;
        self.trace.lap_calls().find_map(|call| {
            let mut inputs = call.inputs.iter().zip(&schema.operations[call.operation].terms);
            let has_states = |terms: &Terms| !terms.when.is_empty() || terms.then.is_some();
            inputs.find(|(input, t)| **input == Input::Handle(handle) && has_states(t)).map(|i| i.1)
        })
    }

    /// Puts an input into a state that `terms` admit: once, in the setup, where that can be.
    fn prepare(&mut self, part: Part, handle: HandleId, terms: &Terms, choices: &mut dyn Choices) {
        let is_in_setup = self.scope.get(handle).is_some_and(|live| live.part == Part::Setup);
        if !terms.when.is_empty() {
            let is_once = is_in_setup && self.first_terms_in_lap(handle).is_none();
            self.lead(if is_once { Part::Setup } else { part }, handle, terms, choices);
        }
    }

    fn lead(&mut self, part: Part, handle: HandleId, goal: &Terms, choices: &mut dyn Choices) {
        let Some(live) = self.scope.get(handle).filter(|_| self.depth < DEEPEST) else { return };
        let calls = route((self.schema, self.recipes), live.kind, live.state, goal);
        self.depth += FREE_DEPTH;
        for (operation, position) in calls.unwrap_or_default() {
            self.call(part, operation, &[(position, handle)], choices);
        }
        self.depth -= FREE_DEPTH;
    }

    /// Drops the oldest handles of a kind, with their dependants, until its limit allows `more`.
    fn make_room(&mut self, part: Part, kind: usize, more: isize) {
        while !self.scope.has_room(kind, more) && (part == Part::Lap || self.trace.lap().is_empty())
        {
            let is_spare = |(handle, live): &(HandleId, &Live<'_>)| {
                (live.kind, live.part) == (kind, part)
                    && !self
                        .reserved
                        .iter()
                        .any(|(input, _)| self.scope.depends_on(*input, *handle))
            };
            let Some((oldest, _)) = self.scope.handles().find(is_spare) else { return };
            let mut free = self.droppable(part).into_iter();
            let Some(next) = free.rfind(|h| self.scope.depends_on(*h, oldest)) else { return };
            self.push(part, Step::Drop(next));
        }
    }
}
