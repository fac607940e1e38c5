//! Runs code on a thread whose `pthread_self()` no earlier thread of the process has had.
//!
//! That identity is the address of the thread's control block, at the top of its stack. glibc
//! gives a finished thread's stack to the next one, so a subject that keeps state for each
//! identity would seem to keep it only once. Here each stack ends a little higher than the last,
//! in a range of addresses that is reserved for good. No meter sees that range.

use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::{io, mem, ptr};

use super::context::InMeter;

/// As much as a main thread has, so that no call overflows only because it is on a new thread.
const STACK: usize = 8 << 20;
/// glibc rounds the top of a stack down to the alignment of thread-locals, which is less than this.
const STEP: usize = 4096;
/// The usable part of the range is moved on, and emptied, after this much. It is whole pages.
const BATCH: usize = 64 * STEP;
/// Room for 65,000 threads, after which another range is reserved.
const RANGE: usize = STACK + 1024 * BATCH;
/// A handler for a stack overflow needs a stack of its own.
const SIGNAL_STACK: usize = 256 << 10;

/// Starts threads, one at a time.
#[derive(Default)]
pub(crate) struct FreshThreads {
    /// Where the last thread's stack ended. All three are 0 before the first thread.
    top: usize,
    usable_end: usize,
    range_end: usize,
    signal_stack: usize,
}

struct Task<'a> {
    body: &'a mut (dyn FnMut() + Send),
    signal_stack: usize,
}

impl FreshThreads {
    /// Returns when the thread has ended, with `None` if `body` panicked.
    pub fn run<R: Send>(&mut self, body: impl FnOnce() -> R + Send) -> io::Result<Option<R>> {
        let (mut body, mut result) = (Some(body), None);
        self.start_and_join(&mut || {
            result = body.take().and_then(|body| panic::catch_unwind(AssertUnwindSafe(body)).ok());
        })?;
        Ok(result)
    }

    fn start_and_join(&mut self, body: &mut (dyn FnMut() + Send)) -> io::Result<()> {
        self.move_on()?;
        let mut task = Task { body, signal_stack: self.signal_stack };
        // SAFETY: the settings are made before they are used. The stack is mapped, and no other
        // thread is on it. The task outlives the thread, which is joined here.
        unsafe {
            let (mut settings, mut thread) = (mem::zeroed(), mem::zeroed());
            libc::pthread_attr_init(&mut settings);
            libc::pthread_attr_setstack(&mut settings, (self.top - STACK) as *mut c_void, STACK);
            let error = libc::pthread_create(&mut thread, &settings, begin, (&raw mut task).cast());
            libc::pthread_attr_destroy(&mut settings);
            if error != 0 {
                return Err(io::Error::from_raw_os_error(error));
            }
            if libc::pthread_join(thread, ptr::null_mut()) != 0 {
                eprintln!("the subject detached the thread that called it");
                std::process::abort();
            }
        }
        Ok(())
    }

    /// Makes the next stack usable. What is below it stays inaccessible, and is its guard.
    fn move_on(&mut self) -> io::Result<()> {
        if self.top == self.usable_end {
            let _meter = InMeter::enter();
            let writable = libc::PROT_READ | libc::PROT_WRITE;
            if self.top == 0 {
                self.signal_stack = map(None, SIGNAL_STACK, writable)?;
            } else {
                map(Some(self.top - BATCH - STACK), STACK + BATCH, libc::PROT_NONE)?;
            }
            if self.top == self.range_end {
                let start = map(None, RANGE, libc::PROT_NONE)?;
                (self.top, self.range_end) = (start + BATCH + STACK, start + RANGE);
            }
            self.usable_end = self.top + BATCH;
            map(Some(self.top - STACK), STACK + BATCH, writable)?;
        }
        self.top += STEP;
        Ok(())
    }
}

/// Maps empty pages anywhere, or in place of those at `at`, which must be unused and this module's.
fn map(at: Option<usize>, len: usize, protection: i32) -> io::Result<usize> {
    let fixed = if at.is_some() { libc::MAP_FIXED } else { 0 };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | fixed;
    // SAFETY: only pages of a reserved range are replaced, and no thread is on them.
    let start = unsafe { libc::mmap(at.unwrap_or(0) as _, len, protection, flags, -1, 0) };
    if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(start as usize) }
}

extern "C" fn begin(task: *mut c_void) -> *mut c_void {
    // SAFETY: this is the task of `start_and_join`, which waits for this thread. The signal stack
    // is mapped for good, and its last thread has ended.
    let task = unsafe {
        let task = &mut *task.cast::<Task<'_>>();
        let ss_sp = task.signal_stack as *mut c_void;
        let stack = libc::stack_t { ss_sp, ss_flags: 0, ss_size: SIGNAL_STACK };
        libc::sigaltstack(&stack, ptr::null_mut());
        task
    };
    (task.body)();
    ptr::null_mut()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_identity_comes_twice_even_in_another_range() {
        let (mut threads, mut seen) = (FreshThreads::default(), std::collections::HashSet::new());
        for turn in 0..1000 {
            // SAFETY: `pthread_self` has no preconditions.
            let identity = threads.run(|| unsafe { libc::pthread_self() } as usize);
            assert!(seen.insert(identity.unwrap().unwrap()));
            if turn % 200 == 0 {
                (0..RANGE / STEP - 100).for_each(|_| threads.move_on().unwrap());
            }
        }
    }
}
