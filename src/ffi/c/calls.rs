//! A C program's functions, as the [`Calls`] of a worker.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use super::text;
use crate::ffi::callbacks::{Handle, cross, unbox};
use crate::meter::as_harness;
use crate::report::Language;
use crate::worker::{Bundle, Call, Calls, Returned, Supply, fork};

/// An operation has at most this many arguments, with the handles that it makes.
pub const LEAKPROOF_MOST_ARGS: usize = 16;

/// One argument of an operation.
#[repr(C)]
#[derive(Clone, Copy)]
pub union CArg {
    /// A handle that the operation uses, or the place for one that it makes.
    pub handle: *mut c_void,
    pub value: i64,
}

/// An operation. It gets its arguments in the order in which they were declared, and returns 0 if it
/// has succeeded. Any other status is a failed call, and so is a handle that is left null.
pub type COperation =
    Option<unsafe extern "C-unwind" fn(args: *mut CArg, context: *mut c_void) -> c_int>;

/// Destroys a handle.
pub type CDestroy = Option<unsafe extern "C-unwind" fn(handle: *mut c_void, context: *mut c_void)>;

/// Reads a count that the subject keeps itself.
pub type CGauge = Option<unsafe extern "C-unwind" fn(context: *mut c_void) -> u64>;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Shared,
    /// The harness still has it after the call.
    Lent,
    Taken,
    Value,
    /// With its kind.
    Made(usize),
}

/// Each function has its context with it.
#[derive(Clone, Default)]
pub(super) struct Functions {
    pub operations: Vec<(COperation, *mut c_void, Vec<Role>)>,
    pub destroyers: Vec<(CDestroy, *mut c_void)>,
    pub gauges: Vec<(CGauge, *mut c_void)>,
}

// SAFETY: one thread calls at a time, and the manual says that it may be a new one.
unsafe impl Send for Functions {}
// SAFETY: as above.
unsafe impl Sync for Functions {}

thread_local! {
    /// While an operation runs whose error is to be quoted, the place for that.
    static ERROR: Cell<*mut Option<String>> = const { Cell::new(null_mut()) };
}

/// In an operation: says why it fails, for a report to quote. Returns a status of failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_fail(why: *const c_char) -> c_int {
    // SAFETY: the place is in the frame that has called the operation, and `why` is a C string.
    as_harness(|| unsafe {
        ERROR.get().as_mut().into_iter().for_each(|error| *error = text(why, "").ok());
    });
    -1
}

/// For `leakproof.hpp`: zeroed memory to keep a handle in, which is not the subject's. It is for
/// `free`, and null if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_uncounted(size: usize, alignment: usize) -> *mut c_void {
    let mut block = null_mut();
    // SAFETY: the block is written only if it was made, and has that size.
    as_harness(|| unsafe {
        if libc::posix_memalign(&raw mut block, alignment.max(size_of::<usize>()), size) == 0 {
            block.write_bytes(0, size);
        }
    });
    block
}

impl Functions {
    pub fn calls(&self, language: Language) -> Calls {
        let shared = Arc::new(self.clone());
        let with = |index| (shared.clone(), index);
        let operation = |(all, index): (Arc<Self>, usize)| -> Call {
            Box::new(move |supply| all.call(index, supply))
        };
        let destroyer = |(all, kind): (Arc<Self>, usize)| {
            Box::new(move |handle: Box<dyn Any>| all.destroy(kind, unbox(&*handle))) as _
        };
        let gauge = |(all, index): (Arc<Self>, usize)| Box::new(move || all.gauge(index)) as _;
        let kinds = 0..self.destroyers.len();
        Calls {
            operations: (0..self.operations.len()).map(with).map(operation).collect(),
            destroyers: kinds.clone().map(with).map(destroyer).collect(),
            releasers: vec![drop; kinds.len()],
            crossers: kinds.map(|kind| (kind, cross as _)).collect(),
            gauges: (0..self.gauges.len()).map(with).map(gauge).collect(),
            own_box: (language == Language::Cpp).then_some(|handle| unbox(handle).0.addr()),
            start: Some(Box::new(fork::let_libraries_stop_their_threads)),
            ..Calls::default()
        }
    }

    fn call(&self, operation: usize, supply: &mut Supply<'_>) -> Returned {
        let (function, context, roles) = &self.operations[operation];
        let mut args = [CArg { handle: null_mut() }; LEAKPROOF_MOST_ARGS];
        for (arg, role) in args.iter_mut().zip(roles) {
            *arg = fetch(*role, supply).expect("a trace is checked before it is run");
        }
        let mut error = None;
        ERROR.set(if supply.quotes_errors { &raw mut error } else { null_mut() });
        // SAFETY: the function was declared with these arguments and this context.
        let status = function.map_or(0, |it| unsafe { it(args.as_mut_ptr(), *context) });
        ERROR.set(null_mut());
        if status != 0 {
            let told = || error.or_else(|| Some(format!("it returned the status {status}")));
            return Err(supply.failure(told));
        }
        let made = roles.iter().zip(&args).filter_map(|(role, arg)| match role {
            // SAFETY: any bits are a pointer.
            Role::Made(kind) => Some((*kind, Handle(unsafe { arg.handle }))),
            _ => None,
        });
        if made.clone().any(|(_, handle)| handle.0.is_null()) {
            let others = made.filter(|(_, handle)| !handle.0.is_null());
            others.for_each(|(kind, handle)| self.destroy(kind, handle));
            return Err(supply.failure(|| Some("it made a null handle".into())));
        }
        let mut boxes = made.clone().map(|(_, handle)| Box::new(handle) as Box<dyn Any>);
        Ok(as_harness(|| match made.count() {
            0 | 1 => boxes.next(),
            _ => Some(Box::new(Bundle::from_iter(boxes)) as _),
        }))
    }

    fn destroy(&self, kind: usize, handle: Handle) {
        if let (Some(destroy), context) = self.destroyers[kind] {
            // SAFETY: the function was declared for this kind, and the engine ends each handle once.
            unsafe { destroy(handle.0, context) }
        }
    }

    fn gauge(&self, index: usize) -> u64 {
        let (read, context) = self.gauges[index];
        // SAFETY: the function was declared with this context.
        read.map_or(0, |read| unsafe { read(context) })
    }
}

fn fetch(role: Role, supply: &mut Supply<'_>) -> Option<CArg> {
    let Handle(handle) = match role {
        Role::Shared => unbox(supply.slots[*supply.shared.next()?].as_deref()?),
        Role::Lent => unbox(supply.exclusive.next()?.as_deref()?),
        Role::Taken => unbox(&*supply.exclusive.next()?.take()?),
        Role::Value => return Some(CArg { value: supply.values.next()?.parse().ok()? }),
        Role::Made(_) => Handle(null_mut()),
    };
    Some(CArg { handle })
}
