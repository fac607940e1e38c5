//! The functions with which a C program declares its handles, operations and gauges.

use std::ffi::{c_char, c_void};

use super::calls::{CDestroy, CGauge, COperation, LEAKPROOF_MOST_ARGS, Role};
use super::{CApi, edit, text};
use crate::schema::{Access, Domain, Param, Signature, Terms};

/// A kind of handle, such as a model or a tensor. It is never 0.
pub type CKind = u32;

const NO_FUNCTION: &str = "the function is a null pointer";

impl CApi {
    fn kind(&self, kind: CKind) -> Result<usize, String> {
        let index = (kind as usize).checked_sub(1).filter(|it| *it < self.schema.kinds.len());
        index.ok_or_else(|| format!("{kind} is no kind that `leakproof_add_kind` has returned"))
    }

    fn operation(&mut self) -> Result<&mut Signature, String> {
        let last = self.schema.operations.last_mut();
        last.ok_or_else(|| "it must follow `leakproof_add_op`".into())
    }

    /// Adds an argument to the last operation, and returns that.
    fn argument(&mut self, role: Role) -> Result<&mut Signature, String> {
        let name = self.operation()?.name.clone();
        let roles = self.functions.operations.last_mut().map(|(.., roles)| roles);
        let roles = roles.filter(|roles| roles.len() < LEAKPROOF_MOST_ARGS);
        roles.ok_or(format!("`{name}` has more than {LEAKPROOF_MOST_ARGS} arguments"))?.push(role);
        self.operation()
    }

    fn input(&mut self, role: Role, param: Param, terms: Terms) -> Result<(), String> {
        let operation = self.argument(role)?;
        operation.params.push(param);
        operation.terms.push(terms);
        Ok(())
    }

    /// Those of the last input, which must be a handle.
    fn terms(&mut self) -> Result<(Access, &mut Terms), String> {
        let Signature { name, params, terms, .. } = self.operation()?;
        match (params.last(), terms.last_mut()) {
            (Some(Param::Handle { access, .. }), Some(terms)) => Ok((*access, terms)),
            _ => Err(format!("it must follow a handle that `{name}` uses")),
        }
    }
}

/// Declares a kind of handle. `destroy` gets `context`, and is null if a handle owns nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_add_kind(
    api: Option<&mut CApi>,
    name: *const c_char,
    destroy: CDestroy,
    context: *mut c_void,
) -> CKind {
    let mut kind = 0;
    edit(api, "leakproof_add_kind", |api| {
        // SAFETY: the caller's promise.
        api.schema.kinds.push(unsafe { text(name, "name") }?);
        api.functions.destroyers.push((destroy, context));
        kind = api.schema.kinds.len() as CKind;
        Ok(())
    });
    kind
}

/// No trace has more than `most` live handles of this kind, as when each is very large.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_at_most(api: Option<&mut CApi>, kind: CKind, most: usize) {
    edit(api, "leakproof_at_most", |api| {
        api.kind(kind).map(|kind| _ = api.schema.most_live.insert(kind, most))
    });
}

/// Lets a lap on a new thread use handles of this kind that another thread made.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_crosses_threads(api: Option<&mut CApi>, kind: CKind) {
    edit(api, "leakproof_crosses_threads", |api| {
        api.kind(kind).map(|kind| _ = api.schema.crossing.insert(kind))
    });
}

/// Declares a count, such as of device memory. It is read after every lap and judged like a heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_add_gauge(
    api: Option<&mut CApi>,
    name: *const c_char,
    read: CGauge,
    context: *mut c_void,
) {
    edit(api, "leakproof_add_gauge", |api| {
        read.ok_or(NO_FUNCTION)?;
        // SAFETY: the caller's promise.
        api.schema.gauges.push(unsafe { text(name, "name") }?);
        api.functions.gauges.push((read, context));
        Ok(())
    });
}

/// Declares an operation. The functions from here to `leakproof_max_bytes` describe the one that
/// was declared last. Those up to `leakproof_range` each add an argument to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_add_op(
    api: Option<&mut CApi>,
    name: *const c_char,
    function: COperation,
    context: *mut c_void,
) {
    edit(api, "leakproof_add_op", |api| {
        function.ok_or(NO_FUNCTION)?;
        // SAFETY: the caller's promise.
        let name = unsafe { text(name, "name") }?;
        api.schema.operations.push(Signature { name, ..Signature::default() });
        api.functions.operations.push((function, context, Vec::new()));
        Ok(())
    });
}

/// The operation stores a new handle in this argument. After a failed call it is not looked at.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_makes(api: Option<&mut CApi>, kind: CKind) {
    edit(api, "leakproof_makes", |api| {
        let kind = api.kind(kind)?;
        api.argument(Role::Made(kind)).map(|operation| operation.makes.push(kind))
    });
}

fn uses(api: Option<&mut CApi>, name: &str, kind: CKind, (role, access): (Role, Access)) {
    edit(api, name, |api| {
        let only_if_ok = matches!((role, access), (Role::Lent, Access::Take));
        let param = Param::Handle { kind: api.kind(kind)?, access };
        api.input(role, param, Terms { only_if_ok, ..Terms::default() })
    });
}

/// A handle that the operation only reads.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_reads(api: Option<&mut CApi>, kind: CKind) {
    uses(api, "leakproof_reads", kind, (Role::Shared, Access::Read));
}

/// A handle that the operation changes. It is no other argument of the same call.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_writes(api: Option<&mut CApi>, kind: CKind) {
    uses(api, "leakproof_writes", kind, (Role::Lent, Access::Write));
}

/// A handle that must outlive those that the operation makes.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_parent(api: Option<&mut CApi>, kind: CKind) {
    uses(api, "leakproof_parent", kind, (Role::Shared, Access::Parent));
}

/// A handle that must outlive those that the operation writes or makes, which keep a pointer to it.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_keeps(api: Option<&mut CApi>, kind: CKind) {
    uses(api, "leakproof_keeps", kind, (Role::Shared, Access::Keep));
}

/// A handle that the operation owns from then on, also if it fails.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_takes(api: Option<&mut CApi>, kind: CKind) {
    uses(api, "leakproof_takes", kind, (Role::Taken, Access::Take));
}

/// A handle that the operation owns if it succeeds. If it fails, the handle is destroyed.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_takes_if_ok(api: Option<&mut CApi>, kind: CKind) {
    uses(api, "leakproof_takes_if_ok", kind, (Role::Lent, Access::Take));
}

/// A whole number from `low` to `high`, with both. Traces show it under `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_range(
    api: Option<&mut CApi>,
    name: *const c_char,
    low: i64,
    high: i64,
) {
    edit(api, "leakproof_range", |api| {
        // SAFETY: the caller's promise.
        let name = unsafe { text(name, "name") }?;
        if low > high {
            let operation = &api.operation()?.name;
            return Err(format!("`{name}` of `{operation}` has no value from {low} to {high}"));
        }
        let domain = Domain::of_integers(low, high, 1);
        api.input(Role::Value, Param::Value { name, domain }, Terms::default())
    });
}

/// The operation is called only while the handle that was added last is in this state. Repeat it to
/// allow several. A handle begins in the state "new".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_when(api: Option<&mut CApi>, state: *const c_char) {
    edit(api, "leakproof_when", |api| {
        // SAFETY: the caller's promise.
        let state = unsafe { text(state, "state") }?;
        api.terms().map(|(_, terms)| terms.when.push(state))
    });
}

/// A call that succeeds leaves the handle that was added last in this state. It must write it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_then(api: Option<&mut CApi>, state: *const c_char) {
    edit(api, "leakproof_then", |api| {
        let name = api.operation()?.name.clone();
        let (Access::Write, terms) = api.terms()? else {
            return Err(format!("`{name}` changes the state of a handle that it does not write"));
        };
        // SAFETY: the caller's promise.
        terms.then = Some(unsafe { text(state, "state") }?);
        Ok(())
    });
}

/// Marks an error path, which need never succeed.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_may_fail(api: Option<&mut CApi>) {
    edit(api, "leakproof_may_fail", |api| api.operation().map(|it| it.may_fail = true));
}

/// A budget for `leakproof_api_profile`: once warm, no call may allocate more often.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_max_allocations(api: Option<&mut CApi>, allocations: u64) {
    edit(api, "leakproof_max_allocations", |api| {
        api.operation().map(|it| it.budget.allocations = Some(allocations))
    });
}

/// A budget for `leakproof_api_profile`: once warm, no call may ask for more bytes in all.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_max_bytes(api: Option<&mut CApi>, bytes: u64) {
    edit(api, "leakproof_max_bytes", |api| api.operation().map(|it| it.budget.bytes = Some(bytes)));
}
