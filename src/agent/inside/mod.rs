//! Starts an agent in each process of a watched program.

#![allow(unsafe_code)]

mod companion;
mod python;
mod reader;
mod ticker;

use std::ffi::c_void;
use std::sync::OnceLock;

use super::protocol::{Hello, VARIABLE};
use crate::meter::{self, cpython, process, watched};

/// What was found out before `main`. A fork has the same.
struct Setup {
    socket: String,
    password: String,
    hello: Hello,
}

static SETUP: OnceLock<Setup> = OnceLock::new();

/// Runs before the program's `main`.
pub(crate) extern "C" fn start() {
    // The answer is a block that the meter must see, so this comes first.
    let other_allocator = meter::other_allocator();
    watched::unmetered(|| {
        let address = std::env::var(VARIABLE).unwrap_or_default();
        let Some((socket, password)) = address.split_once(':') else { return meter::stop() };
        let is_metered = other_allocator.is_none();
        let hello = Hello {
            executable: process::executable::path().into(),
            other_allocator,
            is_python: is_metered && python::attach(),
            unknown_python: cpython::unknown_version(),
        };
        _ = SETUP.set(Setup { socket: socket.into(), password: password.into(), hello });
        if is_metered {
            watched::start();
            let (before, in_parent) = (watched::before_fork, watched::after_fork_in_parent);
            // SAFETY: this library is never closed.
            unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
            spawn(companion::run);
        } else {
            meter::stop();
        }
        spawn(tick);
        // SAFETY: a lookup that failed above would be taken by the program for its own.
        unsafe { libc::dlerror() };
    });
}

extern "C" fn in_child() {
    if watched::after_fork_in_child() {
        companion::reset();
        watched::unmetered(|| [companion::run, tick].map(spawn));
    }
}

extern "C-unwind" fn tick(_: *mut c_void) -> *mut c_void {
    watched::unmetered(|| {
        _ = std::panic::catch_unwind(|| SETUP.get().map(ticker::run));
        // The command has gone. The program runs on, as it would have without it.
        meter::stop();
        companion::dismiss();
    });
    std::ptr::null_mut()
}

/// Starts a thread that takes none of the program's signals.
///
/// Python ends a thread that wants its lock too late with `pthread_exit`, which the standard
/// library's threads do not survive.
fn spawn(body: extern "C-unwind" fn(*mut c_void) -> *mut c_void) {
    type Body = extern "C" fn(*mut c_void) -> *mut c_void;
    // SAFETY: the sets and the id are this function's own, and the two kinds of function are called alike.
    unsafe {
        let (mut all, mut before, mut thread) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let body = std::mem::transmute::<extern "C-unwind" fn(_) -> _, Body>(body);
        if libc::pthread_create(&mut thread, std::ptr::null(), body, std::ptr::null_mut()) == 0 {
            libc::pthread_setname_np(thread, c"leakproof".as_ptr());
            libc::pthread_detach(thread);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}
