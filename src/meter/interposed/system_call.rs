//! The hook on `syscall`, through which Rust's standard library and libstdc++ wait on a futex.

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME};

use super::deadlines::by_errno;
use super::types::*;
use super::{clocks, real};
use crate::meter::clock::timer::{self, Limit};

/// How a futex operation reads its fourth argument, if that is a time limit.
fn limit_of(operation: Int) -> Option<Limit> {
    const LOCK_PI2: Int = 13;
    let is_realtime = operation & libc::FUTEX_CLOCK_REALTIME != 0;
    match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT => Some(Limit::After),
        libc::FUTEX_LOCK_PI => Some(Limit::At(CLOCK_REALTIME)),
        libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAIT_REQUEUE_PI | LOCK_PI2 => {
            Some(Limit::At(if is_realtime { CLOCK_REALTIME } else { CLOCK_MONOTONIC }))
        }
        _ => None,
    }
}

/// In C the arguments are optional. Those that were not given hold rubbish, which the kernel
/// ignores, as it does when glibc passes them on.
pub unsafe fn syscall(number: Long, a: Long, b: Long, c: Long, d: Long, e: Long, f: Long) -> Long {
    // SAFETY: the caller's promise. Each argument is taken for what this system call takes it for.
    unsafe {
        let call = |d| real::syscall()(number, a, b, c, d, e, f);
        if number == libc::SYS_futex
            && let Some(limit) = limit_of(b as Int)
        {
            return timer::wait(limit, d as Time, by_errno, |time| call(time as Long));
        }
        let result = call(d);
        if number == libc::SYS_clock_gettime && result == 0 {
            clocks::move_forward(a as Clock, b as TimeOut);
        }
        result
    }
}
