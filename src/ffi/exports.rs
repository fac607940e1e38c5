//! The functions of the shared library.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;

use super::callbacks::{Callbacks, Foreign};
use super::spec::Spec;
use crate::report::Report;
use crate::worker::invitation::USERS_PRELOAD;

/// What a check returns, as JSON.
#[derive(Serialize)]
struct Answer {
    /// One element of `results` in the command's JSON.
    report: String,
    /// What the reader of a clean result must not miss.
    cautions: String,
}

/// Makes the check that `spec` describes, and returns an [`Answer`] for [`leakproof_free`]. In the
/// worker of that check it serves the parent, and does not return.
///
/// # Safety
/// `spec` is a C string, and the callbacks do as their type says with `context`. `cancel` comes from
/// [`leakproof_cancel_new`], and has not been freed.
#[unsafe(no_mangle)]
unsafe extern "C" fn leakproof_check(
    spec: *const c_char,
    callbacks: &Callbacks,
    context: *mut c_void,
    cancel: &Cancel,
) -> *mut c_char {
    // SAFETY: the caller's promise.
    let (json, foreign) = unsafe { (CStr::from_ptr(spec), Foreign::new(*callbacks, context)) };
    let check = || -> Result<Report, String> {
        let spec = Spec::read(json.to_bytes())?;
        let api = spec.declaration(foreign.calls(&spec));
        Ok(spec.run(spec.settings.to_check()?, &api, Arc::clone(&cancel.0)))
    };
    let report = panic::catch_unwind(AssertUnwindSafe(check))
        .unwrap_or_else(|_| Err("the engine panicked, which is a bug in leakproof".into()))
        .unwrap_or_else(|why| Report::of_error("the settings".into(), None, why));
    let answer = Answer { report: report.to_json(), cautions: report.cautions() };
    let json = serde_json::to_string(&answer).expect("an answer is plain data");
    CString::new(json).expect("JSON has no zero byte").into_raw()
}

/// # Safety
/// `text` was returned by [`leakproof_check`], and is not used again.
#[unsafe(no_mangle)]
unsafe extern "C" fn leakproof_free(text: *mut c_char) {
    // SAFETY: the caller's promise.
    drop(unsafe { CString::from_raw(text) });
}

/// Lets one thread end a check that another is making.
struct Cancel(Arc<AtomicBool>);

#[unsafe(no_mangle)]
extern "C" fn leakproof_cancel_new() -> Box<Cancel> {
    Box::new(Cancel(Arc::default()))
}

/// Makes the check end its workers and return.
#[unsafe(no_mangle)]
extern "C" fn leakproof_cancel(cancel: &Cancel) {
    cancel.0.store(true, Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn leakproof_cancel_free(_: Box<Cancel>) {}

/// Whether this process was started to serve a check.
#[unsafe(no_mangle)]
extern "C" fn leakproof_is_worker() -> bool {
    crate::subject::is_worker()
}

/// Whether the meter has recorded a live block that starts at this address.
#[unsafe(no_mangle)]
extern "C" fn leakproof_sees(block: *const c_void) -> bool {
    crate::meter::is_recorded(block.addr())
}

/// Makes the meter count Python's objects as a heap of their own, and put its frames in stacks.
/// Returns whether that could be done.
///
/// # Safety
/// The interpreter takes each of its blocks from `malloc`.
#[cfg(c_hooks)]
#[unsafe(no_mangle)]
unsafe extern "C" fn leakproof_attach_python() -> bool {
    // SAFETY: the caller's promise.
    unsafe { crate::meter::cpython::attach() }.is_some()
}

/// `free`, in the form that allocator tables such as NumPy's have it. A front end puts it in place
/// of a function that would keep the block in a pool.
///
/// # Safety
/// As for `free`.
#[unsafe(no_mangle)]
unsafe extern "C" fn leakproof_free_sized(_context: *mut c_void, block: *mut c_void, _size: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::free(block) }
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = restore_preload;

/// The programs that a worker starts are no workers, and must not get the hooks.
extern "C" fn restore_preload() {
    let Some(users) = std::env::var_os(USERS_PRELOAD) else { return };
    // SAFETY: the variable is set only where the library is preloaded, so `main` has not begun.
    unsafe {
        std::env::remove_var(USERS_PRELOAD);
        match users.is_empty() {
            true => std::env::remove_var("LD_PRELOAD"),
            false => std::env::set_var("LD_PRELOAD", users),
        }
    }
}
