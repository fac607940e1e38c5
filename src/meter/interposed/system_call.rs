//! The hook on `syscall`, through which Rust's standard library and libstdc++ wait on a futex.
//!
//! A subject that reads its clock here gets the moved time, so every call that takes a moment must
//! turn that back into real time.

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME};

use super::deadlines::by_errno;
use super::types::*;
use super::{clocks, sleeps, timers};
use crate::meter::clock::timer::{self, Limit};
use crate::meter::real;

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
        let arguments = [a, b, c, d, e, f];
        let call = |[a, b, c, d, e, f]: [Long; 6]| real::syscall()(number, a, b, c, d, e, f);
        let wait = |limit, position: usize, ending| {
            timer::wait(limit, arguments[position] as Time, ending, |time| {
                let mut changed = arguments;
                changed[position] = time as Long;
                call(changed)
            })
        };
        match number {
            libc::SYS_futex if let Some(limit) = limit_of(b as Int) => wait(limit, 3, by_errno),
            libc::SYS_futex_waitv => wait(Limit::At(e as Clock), 3, by_errno),
            libc::SYS_nanosleep => wait(Limit::After, 0, sleeps::ending),
            libc::SYS_clock_nanosleep => {
                wait(sleeps::limit_of_sleep(a as Clock, b as Int), 2, sleeps::ending)
            }
            libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => {
                wait(Limit::At(CLOCK_REALTIME), 4, by_errno)
            }
            libc::SYS_timer_settime | libc::SYS_timerfd_settime => {
                let set = |new, old| call([a, b, new as Long, old as Long, e, f]) as Int;
                timers::set_timer(b as Int, c as Schedule, d as Ptr, set).into()
            }
            _ => {
                let result = call(arguments);
                if number == libc::SYS_clock_gettime && result == 0 {
                    clocks::move_forward(a as Clock, b as TimeOut);
                }
                result
            }
        }
    }
}
