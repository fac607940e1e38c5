//! The hooks on the functions that wait until a given moment.
//!
//! The subject works that moment out from its own clock, so each must turn it into real time.

use std::mem::{self, MaybeUninit};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME};

use super::types::*;
use crate::meter::clock::timer::{self, Ending, Limit};
use crate::meter::errno;
use crate::meter::real;

/// Defines hooks whose last argument is the deadline, each with its clock and how it reports.
macro_rules! waits {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty, $clock:expr, $ending:expr;)*) => {$(
        pub unsafe fn $name($($argument: $type,)* at: Time) -> $result {
            // SAFETY: the caller's promise.
            unsafe {
                timer::wait(Limit::At($clock), at, $ending, |at| real::$name()($($argument,)* at))
            }
        }
    )*};
}

waits! {
    pthread_cond_timedwait(it: Ptr, mutex: Ptr) -> Int, clock_of(it), Ending::of_error;
    pthread_cond_clockwait(it: Ptr, mutex: Ptr, clock: Clock) -> Int, clock, Ending::of_error;
    pthread_mutex_timedlock(it: Ptr) -> Int, CLOCK_REALTIME, Ending::of_error;
    pthread_mutex_clocklock(it: Ptr, clock: Clock) -> Int, clock, Ending::of_error;
    pthread_rwlock_timedrdlock(it: Ptr) -> Int, CLOCK_REALTIME, Ending::of_error;
    pthread_rwlock_timedwrlock(it: Ptr) -> Int, CLOCK_REALTIME, Ending::of_error;
    pthread_rwlock_clockrdlock(it: Ptr, clock: Clock) -> Int, clock, Ending::of_error;
    pthread_rwlock_clockwrlock(it: Ptr, clock: Clock) -> Int, clock, Ending::of_error;
    pthread_timedjoin_np(it: usize, result: Ptr) -> Int, CLOCK_REALTIME, Ending::of_error;
    pthread_clockjoin_np(it: usize, result: Ptr, clock: Clock) -> Int, clock, Ending::of_error;
    cnd_timedwait(it: Ptr, mutex: Ptr) -> Int, CLOCK_REALTIME, by_c11_status;
    mtx_timedlock(it: Ptr) -> Int, CLOCK_REALTIME, by_c11_status;
    sem_timedwait(it: Ptr) -> Int, CLOCK_REALTIME, by_errno;
    sem_clockwait(it: Ptr, clock: Clock) -> Int, clock, by_errno;
    mq_timedsend(it: Int, data: Ptr, len: usize, rank: u32) -> Int, CLOCK_REALTIME, by_errno;
    mq_timedreceive(it: Int, data: Ptr, len: usize, rank: Ptr) -> isize, CLOCK_REALTIME, by_errno;
}

/// For a function that returns -1 and sets `errno`.
pub(super) fn by_errno<T: From<i8> + PartialEq>(status: T) -> Ending {
    if status == T::from(-1) { Ending::of_error(errno::get()) } else { Ending::Otherwise }
}

fn by_c11_status(status: Int) -> Ending {
    const THRD_TIMEDOUT: Int = 4;
    if status == THRD_TIMEDOUT { Ending::TimedOut } else { Ending::Otherwise }
}

/// The clock that a condition variable was made with.
///
/// glibc keeps it in one bit, whose place differs between versions. That bit is all that is set
/// in a new condition variable on the monotonic clock.
///
/// # Safety
/// `condition` is a live `pthread_cond_t`.
unsafe fn clock_of(condition: Ptr) -> Clock {
    const SIZE: usize = size_of::<libc::pthread_cond_t>();
    let (mut settings, mut sample) = (MaybeUninit::uninit(), libc::PTHREAD_COND_INITIALIZER);
    // SAFETY: the settings are made before they are used, and neither they nor the sample own
    // anything. The byte that is read is inside the caller's condition variable.
    unsafe {
        libc::pthread_condattr_init(settings.as_mut_ptr());
        libc::pthread_condattr_setclock(settings.as_mut_ptr(), CLOCK_MONOTONIC);
        libc::pthread_cond_init(&mut sample, settings.as_ptr());
        let sample = mem::transmute::<libc::pthread_cond_t, [u8; SIZE]>(sample);
        let is_monotonic = sample.iter().position(|byte| *byte != 0).is_some_and(|place| {
            AtomicU8::from_ptr(condition.cast::<u8>().add(place)).load(Relaxed) & sample[place] != 0
        });
        if is_monotonic { CLOCK_MONOTONIC } else { CLOCK_REALTIME }
    }
}
