//! What the kernel and libc tell of a thread of this process.

use std::time::Duration;

/// A runner gives up on a thread that wants a core and has had none for this long.
pub(crate) const LONGEST_STARVATION: Duration = Duration::from_secs(20);

/// The calling thread's id. It always makes a system call.
#[cfg(c_hooks)]
pub(super) fn own_id() -> i32 {
    // SAFETY: `gettid` has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// The processor time that a thread has used, or zero if it has ended.
pub(crate) fn processor_time(thread: i32) -> Duration {
    // Linux derives the id of a thread's clock from the thread's own, as `pthread_getcpuclockid` does.
    const SCHEDULED_TIME_OF_A_THREAD: i32 = 6;
    let clock = !thread << 3 | SCHEDULED_TIME_OF_A_THREAD;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock as libc::clockid_t, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The addresses that the calling thread's stack may have.
pub(super) fn own_stack() -> Option<std::ops::Range<usize>> {
    // SAFETY: the settings are made before they are read, and are destroyed once.
    unsafe {
        let (mut settings, mut start, mut len) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut settings) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(&settings, &mut start, &mut len);
        libc::pthread_attr_destroy(&mut settings);
        Some(start.addr()..start.addr() + len)
    }
}
