//! The hooks on libgcc's table of registered frames, which JIT compilers add to.
//!
//! libgcc allocates while it holds that table's lock: up to GCC 12 in the first search after a
//! registration, and from GCC 13 in the registration itself. Taking the stack of such a block
//! would wait for the same lock, so it is recorded without one.

use super::types::Ptr;
use crate::meter::context;
use crate::meter::real;

fn without_stacks<R>(call: impl FnOnce() -> R) -> R {
    let was = context::with(|context| context.in_unwinder.replace(true));
    let result = call();
    context::with(|context| context.in_unwinder.set(was));
    result
}

pub unsafe fn _Unwind_Find_FDE(address: Ptr, bases: Ptr) -> Ptr {
    // SAFETY: the caller's promise.
    without_stacks(|| unsafe { real::_Unwind_Find_FDE()(address, bases) })
}

pub unsafe fn __register_frame_info_bases(frames: Ptr, object: Ptr, text: Ptr, data: Ptr) {
    // SAFETY: the caller's promise.
    without_stacks(|| unsafe { real::__register_frame_info_bases()(frames, object, text, data) })
}

pub unsafe fn __register_frame_info_table_bases(table: Ptr, object: Ptr, text: Ptr, data: Ptr) {
    let register = real::__register_frame_info_table_bases();
    // SAFETY: the caller's promise.
    without_stacks(|| unsafe { register(table, object, text, data) })
}
