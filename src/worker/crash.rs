//! Takes the stack of a runner that is dying of a signal, and then lets it die of that signal.
//!
//! A handler that was there before is called first. If it deals with the signal, as those of some
//! JIT compilers and garbage collectors do, nothing else happens.

#![allow(unsafe_code)]

mod record;
mod spare_stack;

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use record::CrashRecord;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use super::pulse::Shared;

#[rustfmt::skip]
const FATAL: [c_int; 7] = [
    libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP,
    libc::SIGSYS,
];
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

/// Installs the handlers. Call it once.
pub(super) fn record_crashes(shared: &'static Shared) {
    let (_, earlier) = INSTALLED.get_or_init(|| (shared, FATAL.map(action_of)));
    spare_stack::reserve();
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

#[inline(never)]
fn earlier_action(signal: c_int) -> Option<&'static libc::sigaction> {
    let position = FATAL.iter().position(|fatal| *fatal == signal)?;
    INSTALLED.get().map(|(_, earlier)| &earlier[position])
}

/// After a stack overflow this runs twice on one small signal stack, since the standard library's
/// handler aborts. So it keeps nothing large in its frame.
extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(earlier) = earlier_action(signal) else { return };
    if earlier.sa_sigaction == libc::SIG_DFL {
        if !spare_stack::call(signal, take_stack_and_die) {
            die(signal);
        }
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
    if earlier.sa_flags & libc::SA_RESETHAND == 0 && has_default_action(signal) {
        spare_stack::call(signal, take_stack);
    }
}

#[inline(never)]
fn has_default_action(signal: c_int) -> bool {
    action_of(signal).sa_sigaction == libc::SIG_DFL
}

/// The signal is blocked in its own handler, so it arrives when that returns.
fn die(signal: c_int) {
    // SAFETY: both may be called in a handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

extern "C" fn take_stack_and_die(signal: c_int) {
    take_stack(signal);
    die(signal);
}

extern "C" fn take_stack(signal: c_int) {
    let Some((shared, _)) = INSTALLED.get() else { return };
    // A limit on the size of cores does not hold for every `core_pattern`, but this does.
    _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // A child that the subject forked has this handler too.
    if shared.pulse.runner.load(Relaxed) != std::process::id() {
        return;
    }
    // SAFETY: these may be called in a handler, a zeroed `sigaction` is the default action, and all
    // that is changed is put back.
    unsafe {
        // On the spare stack the kernel takes the thread's signal stack to be free, and would start
        // another handler on top of this one. So only the alarm may arrive.
        let (mut blocked, mut mask) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        libc::sigdelset(&mut blocked, libc::SIGALRM);
        let mut on_alarm = std::mem::zeroed();
        libc::sigaction(libc::SIGALRM, &std::mem::zeroed(), &mut on_alarm);
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut mask);
        let alarm = libc::alarm(MOST_SECONDS);
        shared.crash.take(signal, shared.pulse.floor.load(Relaxed));
        libc::alarm(alarm);
        libc::sigaction(libc::SIGALRM, &on_alarm, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
    }
}
