//! Ctrl-C, for a run that has a report to write all the same.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// From now on the first SIGINT or SIGTERM only sets a flag. A second one ends the process.
pub(crate) fn catch() {
    extern "C" fn note(signal: libc::c_int) {
        HAS_COME.store(true, Relaxed);
        // SAFETY: `signal` may be called in a handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler does only what a handler may.
        unsafe { libc::signal(signal, note as *const () as libc::sighandler_t) };
    }
}

pub(crate) fn has_come() -> bool {
    HAS_COME.load(Relaxed)
}
