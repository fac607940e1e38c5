//! The hooks on the functions that wait for descriptors, for a given length of time.

use std::ptr;

use super::deadlines::by_errno;
use super::types::*;
use crate::meter::clock::timer::{self, Ending, Limit};
use crate::meter::hooks;
use crate::meter::real;

const MILLISECOND: i128 = 1_000_000;
const MICROSECOND: i128 = 1000;

/// For a function that returns how many descriptors are ready.
fn ending(ready: Int) -> Ending {
    if ready == 0 { Ending::TimedOut } else { by_errno(ready) }
}

/// Makes a wait whose limit is a whole number of `unit`s, each so many nanoseconds long.
fn wait_in_units(units: i128, unit: i128, mut call: impl FnMut(i128) -> Int) -> Int {
    if units <= 0 || !hooks::is_on() {
        return timer::despite_scans(ending, || call(units));
    }
    let length = timer::from_nanoseconds(units * unit);
    // SAFETY: the length is readable, and so is what the timer makes of it.
    unsafe {
        timer::wait(Limit::After, &length, ending, |now| {
            call(timer::to_nanoseconds(now.read_volatile()) / unit)
        })
    }
}

/// # Safety
/// `mask` is null or readable.
unsafe fn with_wakeable(mask: Mask, call: impl FnOnce(Mask) -> Int) -> Int {
    // SAFETY: the caller's promise.
    call(unsafe { timer::wakeable(mask) }.as_ref().map_or(ptr::null(), |mask| mask))
}

pub unsafe fn poll(files: Ptr, count: usize, milliseconds: Int) -> Int {
    // SAFETY: the caller's promise.
    let call = |limit| unsafe { real::poll()(files, count, limit as Int) };
    wait_in_units(milliseconds.into(), MILLISECOND, call)
}

pub unsafe fn ppoll(files: Ptr, count: usize, length: Time, mask: Mask) -> Int {
    // SAFETY: the caller's promise.
    unsafe {
        with_wakeable(mask, |mask| {
            timer::wait(Limit::After, length, ending, |now| real::ppoll()(files, count, now, mask))
        })
    }
}

/// `_FORTIFY_SOURCE` compiles `poll` to this, and inside glibc it would pass no hook.
pub unsafe fn __poll_chk(files: Ptr, count: usize, milliseconds: Int, size: usize) -> Int {
    // SAFETY: the caller's promise.
    let call = |limit| unsafe { real::__poll_chk()(files, count, limit as Int, size) };
    wait_in_units(milliseconds.into(), MILLISECOND, call)
}

pub unsafe fn __ppoll_chk(files: Ptr, count: usize, length: Time, mask: Mask, size: usize) -> Int {
    // SAFETY: the caller's promise.
    unsafe {
        with_wakeable(mask, |mask| {
            let call = |now| real::__ppoll_chk()(files, count, now, mask, size);
            timer::wait(Limit::After, length, ending, call)
        })
    }
}

pub unsafe fn select(count: Int, read: Ptr, write: Ptr, other: Ptr, length: *mut timeval) -> Int {
    // SAFETY: the caller's promise. Linux writes the time that is left to `length`, so it is
    // writable.
    unsafe {
        let call = || real::select()(count, read, write, other, length);
        let Some(&timeval { tv_sec: seconds @ 0.., tv_usec: rest @ 0..1_000_000 }) =
            length.as_ref()
        else {
            return timer::despite_scans(ending, call);
        };
        wait_in_units(i128::from(seconds) * 1_000_000 + i128::from(rest), MICROSECOND, |limit| {
            let limit = timer::from_nanoseconds(limit * MICROSECOND);
            *length = timeval { tv_sec: limit.tv_sec, tv_usec: limit.tv_nsec / 1000 };
            call()
        })
    }
}

pub unsafe fn pselect(
    count: Int,
    read: Ptr,
    write: Ptr,
    other: Ptr,
    length: Time,
    mask: Mask,
) -> Int {
    // SAFETY: the caller's promise.
    unsafe {
        with_wakeable(mask, |mask| {
            let call = |now| real::pselect()(count, read, write, other, now, mask);
            timer::wait(Limit::After, length, ending, call)
        })
    }
}

pub unsafe fn epoll_wait(set: Int, events: Ptr, most: Int, milliseconds: Int) -> Int {
    // SAFETY: the caller's promise.
    let call = |limit| unsafe { real::epoll_wait()(set, events, most, limit as Int) };
    wait_in_units(milliseconds.into(), MILLISECOND, call)
}

pub unsafe fn epoll_pwait(set: Int, events: Ptr, most: Int, milliseconds: Int, mask: Mask) -> Int {
    // SAFETY: the caller's promise.
    unsafe {
        with_wakeable(mask, |mask| {
            let call = |limit| real::epoll_pwait()(set, events, most, limit as Int, mask);
            wait_in_units(milliseconds.into(), MILLISECOND, call)
        })
    }
}
