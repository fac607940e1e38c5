//! The trace: a setup and a loop, as a plain value.

mod build;
mod draws;
mod file;
mod generate;
mod ladder;
mod parse;
mod print;
mod recipes;
mod scope;
mod shrink;
mod sizes;
mod states;
pub(crate) mod systematic;
#[cfg(test)]
mod tests;
mod validate;

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::schema::Schema;
pub(crate) use draws::Draws;
pub(crate) use file::{Provenance, TraceFile};
pub(crate) use generate::traces;
pub(crate) use ladder::rungs;
pub(crate) use print::handle_names;
pub(crate) use recipes::Recipes;
pub(crate) use shrink::shrink;
pub(crate) use systematic::Systematic;

/// A handle within one trace.
pub(crate) type HandleId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Input {
    Handle(HandleId),
    /// A constant, as text.
    Value(String),
    /// A new value in each lap.
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Call {
    pub operation: usize,
    pub inputs: Vec<Input>,
    pub makes: Vec<HandleId>,
    pub hang_up: Option<HangUp>,
}

/// The moment at which a client goes away in the middle of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum HangUp {
    /// After the first part of the response.
    Reading,
    /// After the whole request, before any response.
    Waiting,
    /// After half of the request.
    Sending,
}

impl HangUp {
    pub const ALL: [Self; 3] = [Self::Reading, Self::Waiting, Self::Sending];
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Step {
    Call(Call),
    Drop(HandleId),
}

impl Step {
    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::Call(call) => Some(call),
            Self::Drop(_) => None,
        }
    }

    pub fn makes(&self) -> &[HandleId] {
        self.call().map_or(&[], |call| &call.makes)
    }

    pub fn uses(&self, mut test: impl FnMut(HandleId) -> bool) -> bool {
        match self {
            Self::Call(call) => {
                call.inputs.iter().any(|i| matches!(i, Input::Handle(h) if test(*h)))
            }
            Self::Drop(handle) => test(*handle),
        }
    }

    fn map_uses(&mut self, mut map: impl FnMut(HandleId) -> HandleId) {
        match self {
            Self::Call(call) => call.inputs.iter_mut().for_each(|input| {
                if let Input::Handle(handle) = input {
                    *handle = map(*handle);
                }
            }),
            Self::Drop(handle) => *handle = map(*handle),
        }
    }
}

/// The harness destroys what a lap made when the lap ends, and the setup's handles after the last
/// lap, newest first as far as their dependants allow. So deleting a step never fakes a leak.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Trace {
    pub steps: Vec<Step>,
    /// How many of the steps are the setup. The rest are the loop.
    pub setup_len: usize,
    /// Whether each lap runs on a thread of its own, or for a remote subject on a connection of its own.
    pub new_thread: bool,
    /// Whether its sizes keep to a few shapes, so that a cache of shapes stays small. It is no part
    /// of a trace's text.
    pub has_few_shapes: bool,
}

impl Trace {
    pub fn setup(&self) -> &[Step] {
        &self.steps[..self.setup_len]
    }

    /// Whether it has only what its last step needs.
    pub fn is_one_call(&self, schema: &Schema) -> bool {
        let last = self.steps.len().checked_sub(1);
        last.and_then(|last| self.needed_for(schema, last)).as_ref() == Some(self)
    }

    pub fn lap(&self) -> &[Step] {
        &self.steps[self.setup_len..]
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.steps.iter().filter_map(Step::call)
    }

    pub fn lap_calls(&self) -> impl Iterator<Item = &Call> {
        self.lap().iter().filter_map(Step::call)
    }

    /// Each handle with its kind, in the order they are made.
    pub fn handles<'a>(&'a self, schema: &'a Schema) -> impl Iterator<Item = (HandleId, usize)> {
        self.calls().flat_map(|call| {
            call.makes.iter().copied().zip(schema.operations[call.operation].makes.iter().copied())
        })
    }

    #[cfg(feature = "cli")]
    pub fn hangs_up(&self) -> bool {
        self.lap_calls().any(|call| call.hang_up.is_some())
    }

    pub fn calls_operation(&self, operation: usize) -> bool {
        self.calls().any(|call| call.operation == operation)
    }

    /// The step at `position` and the calls that make its handles, if those alone are valid.
    pub fn needed_for(&self, schema: &Schema, position: usize) -> Option<Self> {
        let mut kept = vec![position];
        for earlier in (0..position).rev() {
            let made = self.steps[earlier].makes();
            if kept.iter().any(|at| self.steps[*at].uses(|handle| made.contains(&handle))) {
                kept.push(earlier);
            }
        }
        Some(self.without(|at| !kept.contains(&at)).canonical())
            .filter(|it| it.validate(schema).is_ok())
    }

    /// Without the steps at the positions that `is_doomed` picks, and all that need their handles.
    fn without(&self, mut is_doomed: impl FnMut(usize) -> bool) -> Self {
        let mut rest = Self { new_thread: self.new_thread, ..Self::default() };
        let mut gone = HashSet::new();
        for (position, step) in self.steps.iter().enumerate() {
            if is_doomed(position) || step.uses(|handle| gone.contains(&handle)) {
                gone.extend(step.makes().iter().copied());
            } else {
                rest.steps.push(step.clone());
                rest.setup_len += usize::from(position < self.setup_len);
            }
        }
        rest
    }

    /// With handles numbered in the order they are made, so that equal traces compare equal.
    fn canonical(mut self) -> Self {
        let mut numbers = HashMap::new();
        for step in &mut self.steps {
            step.map_uses(|old| numbers.get(&old).copied().unwrap_or(HandleId::MAX));
            let Step::Call(call) = step else { continue };
            for handle in &mut call.makes {
                let number = numbers.len() as HandleId;
                numbers.insert(*handle, number);
                *handle = number;
            }
        }
        self.new_thread &= !self.lap().is_empty();
        self
    }
}
