//! Stops the subject's threads for the length of a scan.
//!
//! Each is sent a signal, and waits in the handler. The kernel saves its registers on its stack,
//! above the handler's frame, so scanning the stack covers them.
//!
//! A handler ends some waits with `EINTR` whatever its flags, and a subject that has no signals of
//! its own may take that for fatal. So the system call that a thread was seen to sleep in is made
//! again. One that it began a moment later is made again by its hook, if it has one.

use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::restart;
use crate::meter::context;
use crate::meter::process::{self, SystemCall};

const MOST_THREADS: usize = 4096;
const PATIENCE: Duration = Duration::from_secs(10);

static STOPPING: AtomicU32 = AtomicU32::new(0);
static ARRIVALS: AtomicUsize = AtomicUsize::new(0);
static WAITING: AtomicUsize = AtomicUsize::new(0);
static IS_MOVING_A_BLOCK: AtomicBool = AtomicBool::new(false);
static STACKS: [[AtomicUsize; 2]; MOST_THREADS] =
    [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; MOST_THREADS];

/// The threads that are being stopped. It is valid while `STOPPING` is 1.
static TARGETS: AtomicPtr<Threads> = AtomicPtr::new(std::ptr::null_mut());

/// How often a scan has stopped the calling thread, and may have left a wait of its interrupted.
#[cfg(c_hooks)]
pub(in crate::meter) fn stops_of_this_thread() -> u32 {
    context::with(|thread| thread.stops.get())
}

#[derive(Clone, Copy)]
pub(super) struct ThreadStack {
    pub pointer: usize,
    /// Its `pthread` control block, or 0 if that is not known.
    pub control: usize,
}

impl ThreadStack {
    #[inline(always)]
    pub fn here() -> Self {
        // SAFETY: `pthread_self` has no preconditions, and may be called in a signal handler.
        let control = unsafe { libc::pthread_self() } as usize;
        Self { pointer: std::hint::black_box(&raw const control) as usize, control }
    }
}

pub(super) struct Threads {
    to_signal: Vec<i32>,
    /// The system calls that those threads were asleep in.
    calls: Vec<SystemCall>,
    /// Threads that block the signal, or would take it for their own. They are scanned as they
    /// sleep, without their registers.
    asleep: Vec<ThreadStack>,
}

impl Threads {
    pub fn list() -> Option<Self> {
        let mut threads = Self { to_signal: Vec::new(), calls: Vec::new(), asleep: Vec::new() };
        for thread in process::other_threads().into_iter().filter(|it| !it.has_ended()) {
            let call = thread.system_call();
            if call.is_some_and(os::awaits_signals) || thread.blocks_signal(os::signal()?) {
                threads
                    .asleep
                    .push(ThreadStack { pointer: call?.stack_pointer as usize, control: 0 });
            } else {
                threads.to_signal.push(thread.id);
                threads.calls.extend(call);
            }
        }
        (threads.to_signal.len() <= MOST_THREADS).then_some(threads)
    }

    /// `None` if a thread did not stop.
    pub fn stop(&self) -> Option<Stopped<'_>> {
        let stopped = Stopped(self);
        IS_MOVING_A_BLOCK.store(false, SeqCst);
        if self.to_signal.is_empty() {
            return Some(stopped);
        }
        ARRIVALS.store(0, SeqCst);
        TARGETS.store(std::ptr::from_ref(self).cast_mut(), SeqCst);
        STOPPING.store(1, SeqCst);
        os::handle_signal(wait_until_released);
        self.to_signal.iter().for_each(|id| _ = os::send(*id, true));
        let start = Instant::now();
        while WAITING.load(SeqCst)
            < self.to_signal.iter().filter(|id| os::send(**id, false)).count()
        {
            if start.elapsed() > PATIENCE {
                return None;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        Some(stopped)
    }
}

pub(super) struct Stopped<'a>(&'a Threads);

impl Stopped<'_> {
    pub fn is_moving_a_block(&self) -> bool {
        IS_MOVING_A_BLOCK.load(SeqCst)
    }

    pub fn stacks(&self) -> impl Iterator<Item = ThreadStack> {
        let signalled = STACKS.iter().take(WAITING.load(SeqCst)).map(|[pointer, control]| {
            ThreadStack { pointer: pointer.load(SeqCst), control: control.load(SeqCst) }
        });
        signalled.chain(self.0.asleep.iter().copied())
    }
}

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        STOPPING.store(0, SeqCst);
        os::wake_all(&STOPPING);
        while WAITING.load(SeqCst) > 0 {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

type Handler = extern "C" fn(libc::c_int, *mut libc::siginfo_t, *mut libc::c_void);

extern "C" fn wait_until_released(
    _: libc::c_int,
    _: *mut libc::siginfo_t,
    context: *mut libc::c_void,
) {
    context::with(|thread| thread.stops.update(|stops| stops.wrapping_add(1)));
    if STOPPING.load(SeqCst) == 0 {
        return;
    }
    let Some([pointer, control]) = STACKS.get(ARRIVALS.fetch_add(1, SeqCst)) else { return };
    let here = ThreadStack::here();
    pointer.store(here.pointer, SeqCst);
    control.store(here.control, SeqCst);
    IS_MOVING_A_BLOCK.fetch_or(context::with(|thread| thread.is_moving_a_block.get()), SeqCst);
    WAITING.fetch_add(1, SeqCst);
    if STOPPING.load(SeqCst) == 1 {
        // SAFETY: `Stopped` borrows the list, and is not gone until this thread has left `WAITING`.
        // The context is the one that the kernel gave this handler.
        unsafe { restart::if_interrupted(context, &(*TARGETS.load(SeqCst)).calls) };
    }
    while STOPPING.load(SeqCst) == 1 {
        os::wait_while_one(&STOPPING);
    }
    WAITING.fetch_sub(1, SeqCst);
}

#[cfg(target_os = "linux")]
mod os {
    use std::sync::atomic::AtomicU32;

    /// Libraries that take real-time signals count up from the lowest, and Valgrind has the top.
    pub fn signal() -> Option<i32> {
        Some(libc::SIGRTMAX() - 5)
    }

    /// During `sigwait`, the signals that it waits for are not shown as blocked.
    pub fn awaits_signals(call: super::SystemCall) -> bool {
        call.number == libc::SYS_rt_sigtimedwait as u64
    }

    pub fn handle_signal(handler: super::Handler) {
        // SAFETY: a zeroed `sigaction` is valid, and the handler is safe to run in a signal.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO;
            libc::sigaction(signal().unwrap_or(0), &action, std::ptr::null_mut());
        }
    }

    /// Returns whether the thread still exists. Sends nothing unless `for_real`.
    pub fn send(thread: i32, for_real: bool) -> bool {
        let signal = signal().filter(|_| for_real).unwrap_or(0);
        // SAFETY: the signal has a handler, and goes to a thread of this process.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, signal) == 0 }
    }

    pub fn wait_while_one(word: &AtomicU32) {
        // SAFETY: the word is live, and `errno` is put back for the code that was interrupted.
        unsafe {
            let errno = *libc::__errno_location();
            libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, 1, 0usize);
            *libc::__errno_location() = errno;
        }
    }

    pub fn wake_all(word: &AtomicU32) {
        // SAFETY: the word is live.
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
    }
}

/// Elsewhere there is no `/proc`, so no scan gets as far as this.
#[cfg(not(target_os = "linux"))]
mod os {
    use std::sync::atomic::AtomicU32;

    pub fn signal() -> Option<i32> {
        None
    }
    pub fn awaits_signals(_: super::SystemCall) -> bool {
        false
    }
    pub fn handle_signal(_: super::Handler) {}
    pub fn send(_: i32, _: bool) -> bool {
        false
    }
    pub fn wait_while_one(_: &AtomicU32) {}
    pub fn wake_all(_: &AtomicU32) {}
}
