//! Keeps the meter's own system calls out of the subject's `errno`.

use std::ffi::c_int;

#[cfg(target_os = "linux")]
use libc::__errno_location as location;
#[cfg(not(target_os = "linux"))]
use libc::__error as location;

#[inline(always)]
pub(super) fn get() -> c_int {
    // SAFETY: the location is this thread's own.
    unsafe { *location() }
}

#[inline(always)]
pub(super) fn set(number: c_int) {
    // SAFETY: the location is this thread's own.
    unsafe { *location() = number }
}

/// Puts `errno` back when it is dropped.
pub(super) struct Kept(c_int);

impl Kept {
    #[inline(always)]
    pub fn new() -> Self {
        Self(get())
    }
}

impl Drop for Kept {
    #[inline(always)]
    fn drop(&mut self) {
        set(self.0);
    }
}
