//! Takes the stack of a runner that is dying of a signal, and then lets it die of that signal.
//!
//! A handler that was there before is called first. If it deals with the signal, as those of some
//! JIT compilers and garbage collectors do, nothing else happens.

#![allow(unsafe_code)]

mod record;

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use record::CrashRecord;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use super::pulse::Shared;

#[rustfmt::skip]
const FATAL: [c_int; 7] = [
    libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP,
    libc::SIGSYS,
];
/// The unwinder needs more than the small signal stack that the standard library gives a thread.
const SIGNAL_STACK_BYTES: usize = 256 << 10;
/// The unwinder may wait for a lock that the crash left held. An alarm then ends the process.
const MOST_SECONDS: u32 = 10;

/// The shared memory, and what each signal did before.
static INSTALLED: OnceLock<(&'static Shared, [libc::sigaction; FATAL.len()])> = OnceLock::new();

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: a zeroed `sigaction` is valid and writable, and nothing is changed.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// Call it once, on the thread that will call the subject.
pub(super) fn record_crashes(shared: &'static Shared) {
    let (_, earlier) = INSTALLED.get_or_init(|| (shared, FATAL.map(action_of)));
    record::prepare_unwinder();
    enlarge_signal_stack();
    for (signal, earlier) in FATAL.into_iter().zip(earlier) {
        if earlier.sa_sigaction != libc::SIG_IGN {
            let mut action = *earlier;
            action.sa_sigaction = on_signal as Handler as usize;
            action.sa_flags |= libc::SA_SIGINFO;
            // SAFETY: the handler has the type that `SA_SIGINFO` asks for.
            unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
        }
    }
}

fn enlarge_signal_stack() {
    // SAFETY: the mapping is new and is never unmapped, and a zeroed `stack_t` is valid.
    unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut stack);
        let access = ProtFlags::READ | ProtFlags::WRITE;
        if (1..SIGNAL_STACK_BYTES).contains(&stack.ss_size)
            && let Ok(start) =
                mmap_anonymous(ptr::null_mut(), SIGNAL_STACK_BYTES, access, MapFlags::PRIVATE)
        {
            (stack.ss_sp, stack.ss_size) = (start, SIGNAL_STACK_BYTES);
            libc::sigaltstack(&stack, ptr::null_mut());
        }
    }
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let (Some((shared, earlier)), Some(position)) =
        (INSTALLED.get(), FATAL.iter().position(|fatal| *fatal == signal))
    else {
        return;
    };
    let earlier = &earlier[position];
    if earlier.sa_sigaction == libc::SIG_DFL {
        // SAFETY: `signal` may be called in a handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
        take_stack(shared, signal);
        // SAFETY: `raise` may be called in a handler. The signal arrives when this one returns.
        unsafe { libc::raise(signal) };
        return;
    }
    // SAFETY: the flags say which of the two types the earlier handler has.
    unsafe {
        if earlier.sa_flags & libc::SA_SIGINFO != 0 {
            std::mem::transmute::<usize, Handler>(earlier.sa_sigaction)(signal, info, context);
        } else {
            std::mem::transmute::<usize, extern "C" fn(c_int)>(earlier.sa_sigaction)(signal);
        }
    }
    // A handler gives up by restoring the default, as the standard library's does. The fault then
    // happens again, and ends the process.
    if action_of(signal).sa_sigaction == libc::SIG_DFL && earlier.sa_flags & libc::SA_RESETHAND == 0
    {
        take_stack(shared, signal);
    }
}

fn take_stack(shared: &Shared, signal: c_int) {
    // A limit on the size of cores does not hold for every `core_pattern`, but this does.
    _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // A child that the subject forked has this handler too.
    if shared.pulse.runner.load(Relaxed) != std::process::id() {
        return;
    }
    // SAFETY: both may be called in a handler, and a zeroed `sigaction` is the default action.
    let (alarm_action, alarm) = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGALRM, &std::mem::zeroed(), &mut action);
        (action, libc::alarm(MOST_SECONDS))
    };
    shared.crash.take(signal, shared.pulse.floor.load(Relaxed));
    // SAFETY: this puts back what was there.
    unsafe {
        libc::alarm(alarm);
        libc::sigaction(libc::SIGALRM, &alarm_action, ptr::null_mut());
    }
}
