//! The handles that are live at some point in a trace, and what the next step may do with them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Call, HandleId, Input, Step};
use crate::schema::{Access, NEW, Param, Schema, Signature, Terms};

type Verdict<T = ()> = Result<T, &'static str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Setup,
    Lap,
}

#[derive(Clone, Debug)]
pub(super) struct Live<'a> {
    pub kind: usize,
    pub part: Part,
    pub state: &'a str,
    /// What must outlive it.
    parents: Vec<HandleId>,
    children: usize,
}

/// One handle input of a call.
struct Use<'a> {
    handle: HandleId,
    access: Access,
    terms: &'a Terms,
}

#[derive(Clone, Debug)]
pub(super) struct Scope<'a> {
    schema: &'a Schema,
    new_thread: bool,
    live: BTreeMap<HandleId, Live<'a>>,
    /// The handles that have been taken or dropped, in that order.
    pub gone: Vec<HandleId>,
    has_changed_a_state: bool,
}

impl<'a> Scope<'a> {
    pub fn new(schema: &'a Schema, new_thread: bool) -> Self {
        let (live, gone) = (BTreeMap::new(), Vec::new());
        Self { schema, new_thread, live, gone, has_changed_a_state: false }
    }

    /// Oldest first.
    pub fn handles(&self) -> impl DoubleEndedIterator<Item = (HandleId, &Live<'a>)> {
        self.live.iter().map(|(handle, live)| (*handle, live))
    }

    pub fn get(&self, handle: HandleId) -> Option<&Live<'a>> {
        self.live.get(&handle)
    }

    pub fn has_changed_a_state(&self) -> bool {
        self.has_changed_a_state
    }

    /// Whether a step in `part` may use `handle` in this way. A drop counts as a take.
    pub fn allows(&self, part: Part, handle: HandleId, access: Access) -> Verdict {
        let live = self.live.get(&handle).ok_or("a handle is used after it is gone")?;
        if live.part != part {
            if part == Part::Setup {
                return Err("the setup uses a handle that the loop makes");
            } else if self.new_thread && !self.schema.crossing.contains(&live.kind) {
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

    /// Whether `kept` could be made to outlive `keeper`.
    pub fn can_keep(&self, keeper: HandleId, kept: HandleId) -> Verdict {
        let part = |handle| self.live.get(&handle).map(|live| live.part);
        if part(keeper) == Some(Part::Setup) && part(kept) == Some(Part::Lap) {
            return Err("a handle from the setup keeps one that the loop makes");
        }
        if self.depends_on(kept, keeper) { Err("two handles keep each other") } else { Ok(()) }
    }

    /// Also true of a handle and itself.
    pub fn depends_on(&self, child: HandleId, ancestor: HandleId) -> bool {
        let (mut open, mut seen) = (vec![child], BTreeSet::new());
        while let Some(handle) = open.pop() {
            if seen.insert(handle) {
                open.extend(self.live.get(&handle).into_iter().flat_map(|live| &live.parents));
            }
        }
        seen.contains(&ancestor)
    }

    /// Whether the kind's limit leaves room for `more` handles. It may be negative.
    pub fn has_room(&self, kind: usize, more: isize) -> bool {
        let count = || self.live.values().filter(|live| live.kind == kind).count();
        let most = self.schema.most_live.get(&kind);
        most.is_none_or(|most| count().saturating_add_signed(more) <= *most)
    }

    /// A step that breaks a rule changes nothing.
    pub fn apply(&mut self, part: Part, step: &Step) -> Verdict {
        match step {
            Step::Drop(handle) => {
                self.allows(part, *handle, Access::Take).map(|()| self.remove(*handle))
            }
            Step::Call(call) => self.call(part, call),
        }
    }

    /// Newest first, as far as their dependants allow.
    pub fn destroy_all(&mut self, part: Part) {
        let is_free = |(_, live): &(HandleId, &Live<'_>)| live.part == part && live.children == 0;
        while let Some(handle) = { self.handles().rfind(is_free).map(|(handle, _)| handle) } {
            self.remove(handle);
        }
    }

    fn call(&mut self, part: Part, call: &Call) -> Verdict {
        let signature = self.schema.operations.get(call.operation).ok_or("no such operation")?;
        let uses = self.uses(signature, part, call)?;
        self.may_make(signature, call)?;
        if call.hang_up.is_some() && !self.schema.allows_a_hang_up(call.operation) {
            return Err(
                "only a request that neither makes nor destroys a handle can be hung up on",
            );
        }

        // What the new handles depend on, and of that, what the written ones do from now on.
        let (mut parents, mut kept) = (Vec::new(), Vec::new());
        for Use { handle, access, terms } in &uses {
            let passed_on = match access {
                Access::Parent | Access::Keep => std::slice::from_ref(handle),
                Access::Take => &self.live[handle].parents,
                Access::Read | Access::Write => &[],
            };
            parents.extend(passed_on);
            kept.extend(passed_on.iter().filter(|_| *access == Access::Keep || terms.only_if_ok));
        }
        let written = || uses.iter().filter(|used| used.access == Access::Write);
        kept.retain(|handle| written().all(|keeper| keeper.handle != *handle));
        for keeper in written() {
            kept.iter().try_for_each(|kept| self.can_keep(keeper.handle, *kept))?;
        }

        for Use { handle, access, terms } in &uses {
            match (access, self.live.get_mut(handle)) {
                (Access::Take, _) => self.remove(*handle),
                (Access::Write, Some(live)) => {
                    live.state = terms.then.as_deref().unwrap_or(live.state);
                    live.parents.extend(&kept);
                    self.has_changed_a_state |= terms.then.is_some();
                    self.count_children(&kept, 1);
                }
                _ => {}
            }
        }
        for (&handle, &kind) in call.makes.iter().zip(&signature.makes) {
            self.count_children(&parents, 1);
            let parents = parents.clone();
            self.live.insert(handle, Live { kind, part, state: NEW, parents, children: 0 });
        }
        Ok(())
    }

    fn may_make(&self, signature: &Signature, call: &Call) -> Verdict {
        match (call.makes.len(), signature.makes.len()) {
            (named, made) if named == made => {}
            (0, _) => return Err("the operation makes a handle, which needs a name"),
            (_, 0) => return Err("the operation makes no handle"),
            _ => return Err("the operation makes another number of handles"),
        }
        if call.makes.iter().any(|handle| self.live.contains_key(handle)) {
            return Err("a handle is made twice");
        }
        match signature.makes.iter().all(|kind| self.has_room(*kind, signature.adds(*kind))) {
            true => Ok(()),
            false => Err("more handles of a kind are live than `at_most` allows"),
        }
    }

    fn uses(&self, signature: &'a Signature, part: Part, call: &Call) -> Verdict<Vec<Use<'a>>> {
        if call.inputs.len() != signature.params.len() {
            return Err("the number of inputs is wrong");
        }
        let mut uses: Vec<Use<'a>> = Vec::new();
        for (pair, terms) in signature.params.iter().zip(&call.inputs).zip(&signature.terms) {
            match pair {
                (&Param::Handle { kind, access }, &Input::Handle(handle)) => {
                    self.allows(part, handle, access)?;
                    if self.live[&handle].kind != kind {
                        return Err("a handle is of the wrong kind");
                    }
                    if uses.iter().any(|u| clash((u.handle, u.access), (handle, access))) {
                        return Err("a written or taken handle is another input of the same call");
                    }
                    if !terms.admit(self.live[&handle].state) {
                        return Err("a handle is in a state in which this call is not legal");
                    }
                    uses.push(Use { handle, access, terms });
                }
                (Param::Value { .. }, Input::Any) if part == Part::Setup => {
                    return Err("`any` is only allowed in the loop");
                }
                (Param::Value { .. }, Input::Any | Input::Value(_)) => {}
                _ => return Err("a handle and a value are mixed up"),
            }
        }
        Ok(uses)
    }

    fn remove(&mut self, handle: HandleId) {
        let parents = self.live.remove(&handle).map(|live| live.parents).unwrap_or_default();
        self.count_children(&parents, -1);
        self.gone.push(handle);
    }

    fn count_children(&mut self, parents: &[HandleId], change: isize) {
        for parent in parents {
            if let Some(live) = self.live.get_mut(parent) {
                live.children = live.children.saturating_add_signed(change);
            }
        }
    }
}

/// Whether two inputs of one call conflict.
pub(super) fn clash(a: (HandleId, Access), b: (HandleId, Access)) -> bool {
    a.0 == b.0 && (a.1.is_exclusive() || b.1.is_exclusive())
}
