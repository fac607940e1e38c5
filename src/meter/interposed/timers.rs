//! The hooks on the functions that set one of the kernel's timers.
//!
//! Such a timer runs in real time. Only a first expiry that is given as a moment needs a change,
//! since the subject worked that out from its own clock.

use libc::{CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_TAI, itimerspec, timespec};

use super::types::*;
use crate::meter::clock::{self, Kind, timer};
use crate::meter::real;

/// A moment that no clock has reached, and that the kernel can still count in nanoseconds.
const FAR_AWAY: timespec = timespec { tv_sec: 1 << 33, tv_nsec: 0 };
const CLOCKS: [Clock; 4] = [CLOCK_MONOTONIC, CLOCK_BOOTTIME, CLOCK_REALTIME, CLOCK_TAI];

/// Sets a timer through `set`, which takes a schedule and a place for the old one, and returns 0
/// if it succeeds.
///
/// No call says which clock a timer runs on, and it may count processor time. So the timer is first
/// set to a far moment. How long that leaves it tells the time on its clock, and so the clock.
///
/// # Safety
/// `new` is null or readable.
pub(super) unsafe fn set_timer(
    flags: Int,
    new: Schedule,
    old: Ptr,
    set: impl Fn(Schedule, Ptr) -> Int,
) -> Int {
    let is_moved = clock::consult(Kind::Monotonic).is_some_and(|offset| offset > 0);
    // SAFETY: the caller's promise.
    let schedule = unsafe { new.as_ref() }.filter(|_| is_moved && flags & libc::TIMER_ABSTIME != 0);
    // A first expiry of zero stops the timer.
    let Some((&schedule, Some(first @ 1..))) =
        schedule.map(|it| (it, timer::if_valid(it.it_value)))
    else {
        return set(new, old);
    };
    let far = itimerspec { it_value: FAR_AWAY, ..schedule };
    let status = set(&far, old);
    if status != 0 {
        return status;
    }
    let (before, mut left) = (CLOCKS.map(timer::real_now), far);
    set(&far, (&raw mut left).cast());
    let now = timer::to_nanoseconds(FAR_AWAY) - timer::to_nanoseconds(left.it_value);
    let mut clocks = CLOCKS.into_iter().zip(before);
    let its_own = clocks.find(|(clock, before)| (*before..=timer::real_now(*clock)).contains(&now));
    let offset = its_own.and_then(|(clock, _)| clock::consult(timer::kind_of(clock)?));
    let it_value = timer::from_nanoseconds((first - i128::from(offset.unwrap_or(0))).max(1));
    set(&itimerspec { it_value, ..schedule }, std::ptr::null_mut())
}

pub unsafe fn timerfd_settime(timer: Int, flags: Int, new: Schedule, old: Ptr) -> Int {
    // SAFETY: the caller's promise.
    unsafe {
        set_timer(flags, new, old, |new, old| real::timerfd_settime()(timer, flags, new, old))
    }
}

pub unsafe fn timer_settime(timer: Ptr, flags: Int, new: Schedule, old: Ptr) -> Int {
    // SAFETY: the caller's promise.
    unsafe { set_timer(flags, new, old, |new, old| real::timer_settime()(timer, flags, new, old)) }
}
