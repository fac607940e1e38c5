//! One timed wait of the subject's, with its time limit turned into real time.

use std::ffi::c_int;
use std::time::Duration;

use libc::{clockid_t, timespec};

use super::Kind;
use super::waiters::{self, Waiter};
use crate::meter::real;
use crate::meter::{context, errno, hooks, scan};

const SECOND: i128 = 1_000_000_000;

/// `None` for a clock that counts processor time, and so is not moved.
pub(in crate::meter) fn kind_of(clock: clockid_t) -> Option<Kind> {
    use libc::{CLOCK_REALTIME, CLOCK_REALTIME_ALARM, CLOCK_REALTIME_COARSE, CLOCK_TAI};
    match clock {
        CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_REALTIME_ALARM | CLOCK_TAI => {
            Some(Kind::Wall)
        }
        libc::CLOCK_MONOTONIC | libc::CLOCK_MONOTONIC_RAW..=libc::CLOCK_BOOTTIME_ALARM => {
            Some(Kind::Monotonic)
        }
        _ => None,
    }
}

pub fn to_nanoseconds(time: timespec) -> i128 {
    i128::from(time.tv_sec) * SECOND + i128::from(time.tv_nsec)
}

pub fn from_nanoseconds(time: i128) -> timespec {
    timespec { tv_sec: (time / SECOND) as i64, tv_nsec: (time % SECOND) as i64 }
}

/// The nanoseconds of a time that the kernel would accept.
pub fn if_valid(time: timespec) -> Option<i128> {
    (time.tv_sec >= 0 && (0..SECOND as i64).contains(&time.tv_nsec)).then(|| to_nanoseconds(time))
}

pub fn real_now(clock: clockid_t) -> i128 {
    let mut now = timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable.
    unsafe { real::clock_gettime()(clock, &mut now) };
    to_nanoseconds(now)
}

/// How a time limit is to be read.
#[derive(Clone, Copy)]
pub enum Limit {
    /// As a length of time.
    After,
    /// As a moment on this clock of the subject's.
    At(clockid_t),
}

/// How a wait ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    TimedOut,
    Interrupted,
    Otherwise,
}

impl Ending {
    pub fn of_error(number: c_int) -> Self {
        match number {
            libc::ETIMEDOUT => Self::TimedOut,
            libc::EINTR => Self::Interrupted,
            _ => Self::Otherwise,
        }
    }
}

/// Makes a wait that has a time limit.
///
/// `call` is given the limit in real time. If the clock is moved past it meanwhile, that limit is
/// set to zero and the thread is interrupted. Some functions then read it again by themselves,
/// and the others are called again here. Either way the subject sees an ordinary timeout.
/// A wait that a scan has interrupted is begun again too, even if it has no limit.
///
/// # Safety
/// `time` is null or readable.
pub unsafe fn wait<R: Copy>(
    limit: Limit,
    time: *const timespec,
    ending: fn(R) -> Ending,
    mut call: impl FnMut(*const timespec) -> R,
) -> R {
    let mut call = |time| despite_scans(ending, || call(time));
    // SAFETY: the caller's promise.
    let Some(timer) = (unsafe { Timer::new(limit, time) }) else { return call(time) };
    let is_in_call = context::with(context::Context::is_in_call);
    // The clock is only moved between calls, and never in a child that the subject has forked.
    let may_be_ended = !is_in_call && hooks::is_on() && !timer.length.is_zero();
    let waiter =
        may_be_ended.then(|| Waiter::enter(timer.real, timer.length, timer.kind)).flatten();
    let errno_before = errno::get();
    loop {
        let result = call(waiter.as_ref().map_or(&raw const timer.real, Waiter::limit));
        match ending(result) {
            Ending::Interrupted if waiter.as_ref().is_some_and(Waiter::is_ended) => {
                errno::set(errno_before);
            }
            Ending::TimedOut if is_in_call => {
                super::count_sleep(timer.length);
                return result;
            }
            _ => return result,
        }
    }
}

/// Makes a wait, and makes it again for as long as it is only a scan's signal that ends it.
pub fn despite_scans<R: Copy>(ending: fn(R) -> Ending, mut call: impl FnMut() -> R) -> R {
    let errno_before = errno::get();
    loop {
        let stops = scan::stops_of_this_thread();
        let result = call();
        if ending(result) != Ending::Interrupted || scan::stops_of_this_thread() == stops {
            return result;
        }
        errno::set(errno_before);
    }
}

/// A copy of a signal mask that is to hold during a wait, which lets the wait be ended.
///
/// # Safety
/// `mask` is null or readable.
pub unsafe fn wakeable(mask: *const libc::sigset_t) -> Option<libc::sigset_t> {
    // SAFETY: the caller's promise.
    let mut mask = *unsafe { mask.as_ref() }?;
    if hooks::is_on() {
        // SAFETY: the set is this function's own.
        unsafe { libc::sigdelset(&mut mask, waiters::signal()) };
    }
    Some(mask)
}

struct Timer {
    /// The limit to pass on.
    real: timespec,
    length: Duration,
    /// The clock that makes it due.
    kind: Kind,
}

impl Timer {
    /// `None` if the limit is to be passed on as it is.
    ///
    /// # Safety
    /// `time` is null or readable.
    unsafe fn new(limit: Limit, time: *const timespec) -> Option<Self> {
        // SAFETY: the caller's promise.
        let time = if_valid(*unsafe { time.as_ref() }?).filter(|time| *time > 0)?;
        let (real, length, kind) = match limit {
            Limit::After => {
                super::consult(Kind::Monotonic).map(|_| (time, time, Kind::Monotonic))?
            }
            Limit::At(clock) => {
                let kind = kind_of(clock)?;
                let real = (time - i128::from(super::consult(kind)?)).max(0);
                (real, (real - real_now(clock)).max(0), kind)
            }
        };
        let length = Duration::from_nanos(u64::try_from(length).unwrap_or(u64::MAX));
        Some(Self { real: from_nanoseconds(real), length, kind })
    }
}
