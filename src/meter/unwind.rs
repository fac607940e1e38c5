//! Takes the current stack with the unwinder that the standard library already links.

use std::ffi::{c_int, c_void};

const MOST_FRAMES: usize = 128;
const GO_ON: c_int = 0;
const END_OF_STACK: c_int = 5;

type Visit = extern "C" fn(*mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// Return addresses, innermost first.
pub(super) struct Stack {
    frames: [usize; MOST_FRAMES],
    len: usize,
    floor: usize,
}

impl Stack {
    /// Frames above `floor` are left out, so a stack is the same wherever the harness called from.
    #[inline(always)]
    pub fn take(floor: usize) -> Self {
        let floor = if floor == 0 { usize::MAX } else { floor };
        let mut stack = Self { frames: [0; MOST_FRAMES], len: 0, floor };
        // SAFETY: `visit` takes the data for what it is, and `stack` outlives the call.
        unsafe { _Unwind_Backtrace(visit, (&raw mut stack).cast()) };
        stack
    }

    pub fn frames(&self) -> &[usize] {
        &self.frames[..self.len]
    }
}

extern "C" fn visit(frame: *mut c_void, data: *mut c_void) -> c_int {
    // SAFETY: `take` passed its own `Stack`, and the unwinder passes a live frame.
    let (stack, address, base) =
        unsafe { (&mut *data.cast::<Stack>(), _Unwind_GetIP(frame), _Unwind_GetCFA(frame)) };
    if address == 0 || base > stack.floor || stack.len == MOST_FRAMES {
        return END_OF_STACK;
    }
    stack.frames[stack.len] = address;
    stack.len += 1;
    GO_ON
}
