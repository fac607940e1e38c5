//! An object of a C API, with the function that releases it.

#![allow(unsafe_code)]

use std::ffi::c_void;

pub type Release = unsafe extern "C" fn(*mut c_void);

#[derive(Debug)]
pub struct Owned {
    object: *mut c_void,
    release: Release,
}

impl Owned {
    /// # Safety
    /// The caller owns `object` and gives it up, and `release` is the function for its type. The
    /// object belongs to no thread. Its binding makes each call that is not thread-safe through a
    /// `&mut`, or from a type that is not `Sync`.
    pub unsafe fn new(object: *mut c_void, release: Release) -> Self {
        Self { object, release }
    }

    pub fn raw(&self) -> *mut c_void {
        self.object
    }
}

// SAFETY: the caller of `new` promised that the object belongs to no thread.
unsafe impl Send for Owned {}
// SAFETY: the caller of `new` promised that shared references lead only to thread-safe calls.
unsafe impl Sync for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is the object's one owner, and the function is the one for its type.
        unsafe { (self.release)(self.object) }
    }
}
