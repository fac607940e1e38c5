//! The hooks on the functions that only sleep.

use std::ptr;

use super::types::*;
use crate::meter::clock::timer::{self, Ending, Limit};
use crate::meter::real;
use crate::meter::{errno, hooks};

/// For a function that returns 0 when it has slept, and otherwise sets `errno`.
pub(super) fn ending<T: Into<Long>>(status: T) -> Ending {
    if status.into() == 0 { Ending::TimedOut } else { Ending::of_error(errno::get()) }
}

/// Whether the runner has ended a sleep. Passing its length of zero on would sleep for the
/// kernel's timer slack, which is longer than many laps.
///
/// # Safety
/// `now` is what [`timer::wait`] made of `asked`.
unsafe fn is_over(now: Time, asked: Time) -> bool {
    // SAFETY: a limit that is not the caller's own is the timer's, and readable.
    now != asked && timer::to_nanoseconds(unsafe { now.read_volatile() }) == 0
}

pub unsafe fn nanosleep(length: Time, left: TimeOut) -> Int {
    // SAFETY: the caller's promise.
    unsafe {
        timer::wait(Limit::After, length, ending, |now| {
            if is_over(now, length) { 0 } else { real::nanosleep()(now, left) }
        })
    }
}

/// How `clock_nanosleep` reads its time.
pub(super) fn limit_of_sleep(clock: Clock, flags: Int) -> Limit {
    let is_length = flags & libc::TIMER_ABSTIME == 0 && timer::kind_of(clock).is_some();
    if is_length { Limit::After } else { Limit::At(clock) }
}

pub unsafe fn clock_nanosleep(clock: Clock, flags: Int, time: Time, left: TimeOut) -> Int {
    let limit = limit_of_sleep(clock, flags);
    let ending = |error| if error == 0 { Ending::TimedOut } else { Ending::of_error(error) };
    // SAFETY: the caller's promise.
    unsafe {
        timer::wait(limit, time, ending, |now| {
            if is_over(now, time) { 0 } else { real::clock_nanosleep()(clock, flags, now, left) }
        })
    }
}

pub unsafe fn thrd_sleep(length: Time, left: TimeOut) -> Int {
    let ending = |status| match status {
        0 => Ending::TimedOut,
        -1 => Ending::Interrupted,
        _ => Ending::Otherwise,
    };
    // SAFETY: the caller's promise.
    unsafe { timer::wait(Limit::After, length, ending, |now| real::thrd_sleep()(now, left)) }
}

pub unsafe fn usleep(microseconds: u32) -> Int {
    let length = timer::from_nanoseconds(i128::from(microseconds) * 1000);
    // SAFETY: the length is readable.
    unsafe {
        if hooks::is_on() {
            nanosleep(&length, ptr::null_mut())
        } else {
            real::usleep()(microseconds)
        }
    }
}

pub unsafe fn sleep(seconds: u32) -> u32 {
    let length = libc::timespec { tv_sec: seconds.into(), tv_nsec: 0 };
    let mut left = length;
    // SAFETY: both times are this function's own.
    unsafe {
        if !hooks::is_on() {
            return real::sleep()(seconds);
        }
        if nanosleep(&length, &mut left) == 0 { 0 } else { left.tv_sec as u32 }
    }
}
