//! The thread that runs the program's own code for the agent.
//!
//! The agent's thread has a table of descriptors to itself, so a finaliser that closed a file there
//! would close the wrong one. And it must go on ticking while Python's lock is held.

use std::ffi::{CString, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32};
use std::time::Duration;

use rustix::thread::futex;

use super::python;
use crate::meter::{threads, watched};

#[derive(Clone, Copy)]
#[repr(u32)]
pub(super) enum Errand {
    CollectGarbage = 1,
    Freeze,
    /// Runs the script that was left with [`exchange`], and leaves its answer there.
    RunScript,
    /// Takes Python's lock, and keeps it until [`let_go`].
    HoldLock,
    /// Ends the process, as the last of the program's threads would have without these two.
    Exit,
    Leave,
}

const COLLECT_GARBAGE: u32 = Errand::CollectGarbage as u32;
const FREEZE: u32 = Errand::Freeze as u32;
const RUN_SCRIPT: u32 = Errand::RunScript as u32;
const HOLD_LOCK: u32 = Errand::HoldLock as u32;
const EXIT: u32 = Errand::Exit as u32;
const NONE: u32 = 0;
const HOLDING: u32 = u32::MAX;

// These are atomics, since a fork could leave a lock held.
static ERRAND: AtomicU32 = AtomicU32::new(NONE);
static TEXT: AtomicPtr<CString> = AtomicPtr::new(std::ptr::null_mut());
static THREAD: AtomicI32 = AtomicI32::new(0);

pub(super) extern "C-unwind" fn run(_: *mut c_void) -> *mut c_void {
    THREAD.store(rustix::thread::gettid().as_raw_pid(), SeqCst);
    loop {
        let errand = ERRAND.load(SeqCst);
        match errand {
            NONE => _ = futex::wait(&ERRAND, futex::Flags::PRIVATE, NONE, None),
            COLLECT_GARBAGE => python::collect_garbage(),
            FREEZE => python::freeze(),
            RUN_SCRIPT => _ = exchange(exchange(None).and_then(|script| python::run(&script))),
            HOLD_LOCK => python::holding_the_lock(wait_until_let_go),
            // SAFETY: no thread of the program's is left.
            EXIT => unsafe { libc::exit(0) },
            _ => return std::ptr::null_mut(),
        }
        if errand != NONE {
            _ = ERRAND.compare_exchange(errand, NONE, SeqCst, SeqCst);
        }
    }
}

fn wait_until_let_go() {
    _ = ERRAND.compare_exchange(HOLD_LOCK, HOLDING, SeqCst, SeqCst);
    while ERRAND.load(SeqCst) == HOLDING {
        _ = futex::wait(&ERRAND, futex::Flags::PRIVATE, HOLDING, None);
    }
}

pub(super) fn let_go() {
    _ = ERRAND.fetch_update(SeqCst, SeqCst, |it| matches!(it, HOLD_LOCK | HOLDING).then_some(NONE));
    _ = futex::wake(&ERRAND, futex::Flags::PRIVATE, 1);
}

pub(super) fn send(errand: Errand) {
    ERRAND.store(errand as u32, SeqCst);
    _ = futex::wake(&ERRAND, futex::Flags::PRIVATE, 1);
}

pub(super) fn is_busy() -> bool {
    !matches!(ERRAND.load(SeqCst), NONE | HOLDING)
}

/// Leaves a text for the other thread, and returns the one that was there.
pub(super) fn exchange(text: Option<CString>) -> Option<CString> {
    watched::unmetered(|| {
        let new = text.map_or(std::ptr::null_mut(), |text| Box::into_raw(Box::new(text)));
        let old = TEXT.swap(new, SeqCst);
        // SAFETY: it came from `Box::into_raw`, and the swap has made this its only owner.
        (!old.is_null()).then(|| *unsafe { Box::from_raw(old) })
    })
}

pub(super) fn processor_time() -> Duration {
    match THREAD.load(SeqCst) {
        0 => Duration::ZERO,
        thread => threads::processor_time(thread),
    }
}

pub(super) fn dismiss() {
    send(Errand::Leave);
}

/// For a fork, which does not have the parent's companion.
pub(super) fn reset() {
    ERRAND.store(NONE, SeqCst);
    THREAD.store(0, SeqCst);
}
