//! The functions of the shared library.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use super::callbacks::{self, Callbacks, Foreign};
use super::spec::Spec;
use crate::worker::Declaration;
use crate::worker::invitation::USERS_PRELOAD;
use crate::{Check, Profile, Report};

/// The subject of a report on what could not be read.
const SETTINGS: &str = "the settings";

/// Makes the check that `spec` describes, and returns JSON for [`leakproof_free`]. Its `report` is
/// one element of `results` in the command's JSON, and `cautions` is what the reader of a clean result
/// must not miss. In the worker of that check it serves the parent, and does not return.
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
    let report =
        with_spec(json, foreign, |spec, check, api| spec.run(check, api, cancel.0.clone()))
            .unwrap_or_else(|why| Report::of_error(SETTINGS.into(), None, why));
    to_c(&json!({"report": report.to_json(), "cautions": report.cautions()}))
}

/// As [`leakproof_check`], for a profile. The answer has `profile`, which is its JSON, and its
/// `text` and `table`. Only what the callbacks run through [`leakproof_measure`] is counted.
///
/// # Safety
/// As for [`leakproof_check`].
#[unsafe(no_mangle)]
unsafe extern "C" fn leakproof_profile(
    spec: *const c_char,
    callbacks: &Callbacks,
    context: *mut c_void,
    cancel: &Cancel,
) -> *mut c_char {
    // SAFETY: the caller's promise.
    let (json, foreign) = unsafe { (CStr::from_ptr(spec), Foreign::new(*callbacks, context)) };
    let profile = with_spec(json, foreign.in_a_profile(), |spec, check, api| {
        spec.profile(check, api, cancel.0.clone())
    })
    .unwrap_or_else(|why| Profile::of_error(SETTINGS.into(), why));
    to_c(
        &json!({"profile": profile.to_json(), "text": profile.to_string(), "table": profile.table()}),
    )
}

/// In a callback of a profile: calls `function` with the three arguments, as the subject.
///
/// # Safety
/// That call is sound.
#[unsafe(no_mangle)]
unsafe extern "C" fn leakproof_measure(
    function: unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void) -> *mut c_void,
    first: *mut c_void,
    second: *mut c_void,
    third: *mut c_void,
) -> *mut c_void {
    let mut result = std::ptr::null_mut();
    // SAFETY: the caller's promise.
    callbacks::measure(&mut || result = unsafe { function(first, second, third) });
    result
}

fn with_spec<T>(
    json: &CStr,
    foreign: Foreign,
    work: impl FnOnce(&Spec, Check, &Declaration) -> T,
) -> Result<T, String> {
    let whole = || {
        let spec = Spec::read(json.to_bytes())?;
        Ok(work(&spec, spec.settings.to_check()?, &spec.declaration(foreign.calls(&spec))))
    };
    panic::catch_unwind(AssertUnwindSafe(whole))
        .unwrap_or_else(|_| Err("the engine panicked, which is a bug in leakproof".into()))
}

fn to_c(answer: &Value) -> *mut c_char {
    CString::new(answer.to_string()).expect("JSON has no zero byte").into_raw()
}

/// # Safety
/// `text` was returned by [`leakproof_check`] or [`leakproof_profile`], and is not used again.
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
    unsafe { crate::meter::attach_python() }.is_some()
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
