//! The rules that a trace must keep, so that the harness never misuses an API and blames it.

use std::collections::BTreeMap;

use super::{Call, HandleId, Input, Step, Trace};
use crate::api::{Access, Param, Schema, Signature};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Setup,
    Lap,
}

#[derive(Clone, Debug)]
struct Live {
    kind: usize,
    part: Part,
    parents: Vec<HandleId>,
    children: usize,
}

/// The handles that are live at some point in a trace.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    live: BTreeMap<HandleId, Live>,
    new_thread: bool,
}

impl Scope {
    pub fn new(new_thread: bool) -> Self {
        Self { live: BTreeMap::new(), new_thread }
    }

    /// Each live handle with its kind, oldest first.
    pub fn handles(&self) -> impl Iterator<Item = (HandleId, usize)> {
        self.live.iter().map(|(handle, live)| (*handle, live.kind))
    }

    /// Whether a step in `part` may use `handle` in this way. A drop counts as a take.
    pub fn allows(&self, part: Part, handle: HandleId, access: Access) -> Result<(), &'static str> {
        let live = self.live.get(&handle).ok_or("a handle is used after it is gone")?;
        if live.part != part {
            if part == Part::Setup {
                return Err("the setup uses a handle that the loop makes");
            } else if self.new_thread {
                return Err("a lap on a new thread uses a handle from the setup");
            } else if access == Access::Take {
                return Err("the loop takes or drops a handle from the setup");
            }
        }
        if access == Access::Take && live.children > 0 {
            return Err("a parent is taken or dropped before a handle that depends on it");
        }
        Ok(())
    }

    pub fn apply(&mut self, schema: &Schema, part: Part, step: &Step) -> Result<(), &'static str> {
        match step {
            Step::Drop(handle) => {
                self.allows(part, *handle, Access::Take)?;
                self.remove(*handle);
                Ok(())
            }
            Step::Call(call) => {
                let signature = schema.operations.get(call.operation).ok_or("no such operation")?;
                let handles = self.handle_inputs(signature, part, call)?;
                let mut parents = Vec::new();
                for (handle, access) in handles {
                    match access {
                        Access::Parent => parents.push(handle),
                        Access::Take => parents.extend(self.remove(handle)),
                        Access::Read | Access::Write => {}
                    }
                }
                match (call.makes, signature.makes) {
                    (None, None) => Ok(()),
                    (Some(handle), Some(kind)) => {
                        self.count_children(&parents, 1);
                        let clash =
                            self.live.insert(handle, Live { kind, part, parents, children: 0 });
                        clash.map_or(Ok(()), |_| Err("a handle is made twice"))
                    }
                    (None, Some(_)) => Err("the operation makes a handle, which needs a name"),
                    (Some(_), None) => Err("the operation makes no handle"),
                }
            }
        }
    }

    fn handle_inputs(
        &self,
        signature: &Signature,
        part: Part,
        call: &Call,
    ) -> Result<Vec<(HandleId, Access)>, &'static str> {
        if call.inputs.len() != signature.params.len() {
            return Err("the number of inputs is wrong");
        }
        let mut handles = Vec::new();
        for pair in signature.params.iter().zip(&call.inputs) {
            match pair {
                (&Param::Handle { kind, access }, &Input::Handle(handle)) => {
                    self.allows(part, handle, access)?;
                    if self.live[&handle].kind != kind {
                        return Err("a handle is of the wrong kind");
                    }
                    if clashes(&handles, handle, access) {
                        return Err("a written or taken handle is another input of the same call");
                    }
                    handles.push((handle, access));
                }
                (Param::Value { .. }, Input::Any) if part == Part::Setup => {
                    return Err("`any` is only allowed in the loop");
                }
                (Param::Value { .. }, Input::Any | Input::Value(_)) => {}
                _ => return Err("a handle and a value are mixed up"),
            }
        }
        Ok(handles)
    }

    /// Returns the handle's parents.
    fn remove(&mut self, handle: HandleId) -> Vec<HandleId> {
        let parents = self.live.remove(&handle).map(|live| live.parents).unwrap_or_default();
        self.count_children(&parents, -1);
        parents
    }

    fn count_children(&mut self, parents: &[HandleId], change: isize) {
        for parent in parents {
            if let Some(live) = self.live.get_mut(parent) {
                live.children = live.children.saturating_add_signed(change);
            }
        }
    }
}

/// Whether using `handle` in this way conflicts with a call's other inputs.
pub(super) fn clashes(others: &[(HandleId, Access)], handle: HandleId, access: Access) -> bool {
    others
        .iter()
        .any(|&(other, how)| other == handle && (how.is_exclusive() || access.is_exclusive()))
}

impl Trace {
    pub(super) fn part_of(&self, position: usize) -> Part {
        if position < self.setup_len { Part::Setup } else { Part::Lap }
    }

    /// The position of the first step that breaks a rule, and the rule.
    pub(super) fn validate(&self, schema: &Schema) -> Result<(), (usize, &'static str)> {
        let mut scope = Scope::new(self.new_thread);
        self.steps.iter().enumerate().try_for_each(|(position, step)| {
            scope.apply(schema, self.part_of(position), step).map_err(|rule| (position, rule))
        })
    }
}
