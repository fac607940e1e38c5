//! Stops the subject's threads for the length of a scan.
//!
//! Each is sent a signal, and waits in the handler. The kernel saves its registers on its stack,
//! above the handler's frame, so scanning the stack covers them.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::meter::process;

const MOST_THREADS: usize = 4096;
const PATIENCE: Duration = Duration::from_secs(10);

static STOPPING: AtomicU32 = AtomicU32::new(0);
static ARRIVALS: AtomicUsize = AtomicUsize::new(0);
static WAITING: AtomicUsize = AtomicUsize::new(0);
static STACKS: [[AtomicUsize; 2]; MOST_THREADS] =
    [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; MOST_THREADS];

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
    /// Threads that block the signal. They are scanned as they sleep, without their registers.
    asleep: Vec<ThreadStack>,
}

impl Threads {
    pub fn list() -> Option<Self> {
        let mut threads = Self { to_signal: Vec::new(), asleep: Vec::new() };
        for thread in process::other_threads() {
            if thread.blocks_signal(os::signal()?) {
                threads.asleep.push(ThreadStack { pointer: thread.stack_pointer()?, control: 0 });
            } else {
                threads.to_signal.push(thread.id);
            }
        }
        (threads.to_signal.len() <= MOST_THREADS).then_some(threads)
    }

    /// `None` if a thread did not stop.
    pub fn stop(&self) -> Option<Stopped<'_>> {
        let stopped = Stopped(self);
        if self.to_signal.is_empty() {
            return Some(stopped);
        }
        ARRIVALS.store(0, SeqCst);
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

extern "C" fn wait_until_released(_: libc::c_int) {
    if STOPPING.load(SeqCst) == 0 {
        return;
    }
    let Some([pointer, control]) = STACKS.get(ARRIVALS.fetch_add(1, SeqCst)) else { return };
    let here = ThreadStack::here();
    pointer.store(here.pointer, SeqCst);
    control.store(here.control, SeqCst);
    WAITING.fetch_add(1, SeqCst);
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

    pub fn handle_signal(handler: extern "C" fn(libc::c_int)) {
        // SAFETY: a zeroed `sigaction` is valid, and the handler is safe to run in a signal.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_RESTART;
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
    pub fn handle_signal(_: extern "C" fn(libc::c_int)) {}
    pub fn send(_: i32, _: bool) -> bool {
        false
    }
    pub fn wait_while_one(_: &AtomicU32) {}
    pub fn wake_all(_: &AtomicU32) {}
}
