//! The hooks on the functions that tell the time.

use super::types::*;
use crate::meter::clock::{self, Kind, timer};
use crate::meter::real;

/// Turns a reading of real time into the caller's time.
///
/// # Safety
/// `time` has just been written.
#[inline]
pub(super) unsafe fn move_forward(clock: Clock, time: TimeOut) {
    if let Some(offset @ 1..) = timer::kind_of(clock).and_then(clock::consult) {
        // SAFETY: the caller's promise.
        unsafe { *time = timer::from_nanoseconds(timer::to_nanoseconds(*time) + offset as i128) };
    }
}

/// The time of day for the caller, or `None` if that is the real one.
fn moved_time_of_day() -> Option<libc::timespec> {
    let offset = clock::consult(Kind::Wall).filter(|offset| *offset > 0)?;
    Some(timer::from_nanoseconds(timer::real_now(libc::CLOCK_REALTIME) + i128::from(offset)))
}

pub unsafe fn clock_gettime(clock: Clock, time: TimeOut) -> Int {
    // SAFETY: the caller's promise, and a call that succeeds has written the time.
    unsafe {
        let status = real::clock_gettime()(clock, time);
        if status == 0 {
            move_forward(clock, time);
        }
        status
    }
}

pub unsafe fn timespec_get(time: TimeOut, base: Int) -> Int {
    const TIME_UTC: Int = 1;
    // SAFETY: the caller's promise, and a call that returns the base has written the time.
    unsafe {
        let status = real::timespec_get()(time, base);
        if status == TIME_UTC {
            move_forward(libc::CLOCK_REALTIME, time);
        }
        status
    }
}

pub unsafe fn gettimeofday(time: *mut timeval, zone: Ptr) -> Int {
    // SAFETY: the caller's promise.
    unsafe {
        let status = real::gettimeofday()(time, zone);
        if let (0, Some(time), Some(now)) = (status, time.as_mut(), moved_time_of_day()) {
            *time = timeval { tv_sec: now.tv_sec, tv_usec: now.tv_nsec / 1000 };
        }
        status
    }
}

pub unsafe fn time(out: *mut i64) -> i64 {
    // SAFETY: the caller promises that `out` is null or writable.
    unsafe {
        let Some(now) = moved_time_of_day() else { return real::time()(out) };
        if let Some(out) = out.as_mut() {
            *out = now.tv_sec;
        }
        now.tv_sec
    }
}
