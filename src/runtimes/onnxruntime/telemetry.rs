//! Turns ONNX Runtime's telemetry off as the program is loaded, before `main`.
//!
//! The environment can be changed safely only while the process has one thread. No function that
//! a user can call knows that, so the dynamic loader calls this one. Where it cannot set the
//! variable, opening the runtime is an error that says so.

use std::ffi::CString;

use super::library::NO_TELEMETRY;

#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static AT_LOAD: unsafe extern "C" fn() = turn_off;

/// # Safety
/// Only the loader may call it.
unsafe extern "C" fn turn_off() {
    if std::env::var_os(NO_TELEMETRY).is_some_and(|value| value == "1") {
        return;
    }
    // There are threads already if an earlier library has started some, or if this code is in a
    // shared library that a running program has opened.
    let has_threads = std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() > 1);
    if let (false, Ok(name)) = (has_threads, CString::new(NO_TELEMETRY)) {
        // SAFETY: both are C strings, and there is no other thread to read the environment.
        unsafe { libc::setenv(name.as_ptr(), c"1".as_ptr(), 1) };
    }
}
