//! The signals that the command gets while it watches. They are meant for the program.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};

const ENDING: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGQUIT];
/// A server takes `SIGHUP` as a request to reload, unless it comes from a terminal that has closed.
const PASSED_ON: [c_int; 3] = [libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2];

/// The first signal that ends the watch, negated if it came from the terminal.
static FIRST: AtomicI32 = AtomicI32::new(0);
static ENDINGS: AtomicU32 = AtomicU32::new(0);
/// A bit for each signal that is still to be passed on.
static PENDING: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Signal {
    pub number: c_int,
    /// The program then has it already.
    pub is_from_terminal: bool,
}

pub(super) fn catch() {
    extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: the kernel passes this to a handler with `SA_SIGINFO`.
        let is_from_terminal = unsafe { (*info).si_code } == libc::SI_KERNEL;
        if is_from_terminal || ENDING.contains(&signal) {
            let first = if is_from_terminal { -signal } else { signal };
            _ = FIRST.compare_exchange(0, first, SeqCst, SeqCst);
            ENDINGS.fetch_add(1, SeqCst);
        } else {
            PENDING.fetch_or(1 << signal, SeqCst);
        }
    }
    for signal in ENDING.into_iter().chain(PASSED_ON) {
        // SAFETY: a zeroed `sigaction` is valid, and the handler only writes atomics.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            // Under `nohup`, the program must inherit that it is ignored.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = note as *const () as usize;
                action.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

pub(super) fn ending() -> Option<Signal> {
    let first = Some(FIRST.load(SeqCst)).filter(|first| *first != 0)?;
    Some(Signal { number: first.abs(), is_from_terminal: first < 0 })
}

/// Whether Ctrl-C has been pressed again. Tools such as `timeout` send one signal twice, so for them
/// it takes a third.
pub(super) fn is_impatient() -> bool {
    ending().is_some_and(|first| ENDINGS.load(SeqCst) > if first.is_from_terminal { 1 } else { 2 })
}

pub(super) fn take_to_pass_on() -> impl Iterator<Item = c_int> {
    let pending = PENDING.swap(0, SeqCst);
    PASSED_ON.into_iter().filter(move |signal| pending >> signal & 1 == 1)
}
