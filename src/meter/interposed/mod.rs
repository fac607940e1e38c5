//! The hooks that `install!` defines beside those on the heaps: on clocks, on timed waits and on
//! the unwinder.
//!
//! Each has the contract of the C function of the same name, and passes the call on to it. They
//! may unwind, since `pthread_cancel` ends a wait that way.

#![allow(missing_docs, clippy::missing_safety_doc, non_snake_case)]

#[cfg(c_hooks)]
mod clocks;
#[cfg(c_hooks)]
mod deadlines;
#[cfg(c_hooks)]
mod polls;
#[cfg(c_hooks)]
mod sleeps;
#[cfg(c_hooks)]
mod system_call;
#[cfg(c_hooks)]
mod timers;
#[cfg(c_hooks)]
mod unwinder;

#[cfg(c_hooks)]
pub use super::real::{find_all, types};
#[cfg(c_hooks)]
pub use clocks::*;
#[cfg(c_hooks)]
pub use deadlines::*;
#[cfg(c_hooks)]
pub use polls::*;
#[cfg(c_hooks)]
pub use sleeps::*;
#[cfg(c_hooks)]
pub use system_call::*;
#[cfg(c_hooks)]
pub use timers::*;
#[cfg(c_hooks)]
pub use unwinder::*;

/// Hands the list of hooks to another macro. A version is given where glibc has two functions of
/// one name, and names the current one on x86-64.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_interposed {
    ($then:ident) => {
        $crate::$then! {
            clock_gettime(clock: Clock, time: TimeOut) -> Int;
            gettimeofday(time: *mut timeval, zone: Ptr) -> Int;
            time(out: *mut i64) -> i64;
            timespec_get(time: TimeOut, base: Int) -> Int;

            nanosleep(length: Time, left: TimeOut) -> Int;
            clock_nanosleep(clock: Clock, flags: Int, time: Time, left: TimeOut) -> Int;
            thrd_sleep(length: Time, left: TimeOut) -> Int;
            usleep(microseconds: u32) -> Int;
            sleep(seconds: u32) -> u32;

            pthread_cond_timedwait(condition: Ptr, mutex: Ptr, at: Time) -> Int, c"GLIBC_2.3.2";
            pthread_cond_clockwait(condition: Ptr, mutex: Ptr, clock: Clock, at: Time) -> Int;
            pthread_mutex_timedlock(mutex: Ptr, at: Time) -> Int;
            pthread_mutex_clocklock(mutex: Ptr, clock: Clock, at: Time) -> Int;
            pthread_rwlock_timedrdlock(lock: Ptr, at: Time) -> Int;
            pthread_rwlock_timedwrlock(lock: Ptr, at: Time) -> Int;
            pthread_rwlock_clockrdlock(lock: Ptr, clock: Clock, at: Time) -> Int;
            pthread_rwlock_clockwrlock(lock: Ptr, clock: Clock, at: Time) -> Int;
            pthread_timedjoin_np(thread: usize, result: Ptr, at: Time) -> Int;
            pthread_clockjoin_np(thread: usize, result: Ptr, clock: Clock, at: Time) -> Int;
            cnd_timedwait(condition: Ptr, mutex: Ptr, at: Time) -> Int;
            mtx_timedlock(mutex: Ptr, at: Time) -> Int;
            sem_timedwait(semaphore: Ptr, at: Time) -> Int;
            sem_clockwait(semaphore: Ptr, clock: Clock, at: Time) -> Int;
            mq_timedsend(queue: Int, message: Ptr, len: usize, priority: u32, at: Time) -> Int;
            mq_timedreceive(queue: Int, message: Ptr, len: usize, priority: Ptr, at: Time) -> isize;
            timerfd_settime(timer: Int, flags: Int, new: Schedule, old: Ptr) -> Int;
            timer_settime(timer: Ptr, flags: Int, new: Schedule, old: Ptr) -> Int, c"GLIBC_2.3.3";

            poll(files: Ptr, count: usize, milliseconds: Int) -> Int;
            ppoll(files: Ptr, count: usize, length: Time, mask: Mask) -> Int;
            __poll_chk(files: Ptr, count: usize, milliseconds: Int, size: usize) -> Int;
            __ppoll_chk(files: Ptr, count: usize, length: Time, mask: Mask, size: usize) -> Int;
            select(count: Int, read: Ptr, write: Ptr, other: Ptr, length: *mut timeval) -> Int;
            pselect(count: Int, read: Ptr, write: Ptr, other: Ptr, length: Time, mask: Mask) -> Int;
            epoll_wait(set: Int, events: Ptr, most: Int, milliseconds: Int) -> Int;
            epoll_pwait(set: Int, events: Ptr, most: Int, milliseconds: Int, mask: Mask) -> Int;

            syscall(number: Long, a: Long, b: Long, c: Long, d: Long, e: Long, f: Long) -> Long;

            _Unwind_Find_FDE(address: Ptr, bases: Ptr) -> Ptr;
            __register_frame_info_bases(frames: Ptr, object: Ptr, text: Ptr, data: Ptr) -> ();
            __register_frame_info_table_bases(table: Ptr, object: Ptr, text: Ptr, data: Ptr) -> ();
        }
    };
}

/// Defines each hook of the list in the executable.
#[doc(hidden)]
#[macro_export]
macro_rules! __export_interposed {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty $(, $version:literal)?;)*) => {
        const _: () = {
            use $crate::__private::interposed::types::*;

            #[used]
            #[unsafe(link_section = ".init_array")]
            static BEFORE_MAIN: extern "C" fn() = $crate::__private::interposed::find_all;
            $(
                #[unsafe(no_mangle)]
                unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                    // SAFETY: the hook has the contract of the C function that it stands in for.
                    unsafe { $crate::__private::interposed::$name($($argument),*) }
                }
            )*
        };
    };
}

/// Defines, for each hook of the list, a function that returns the one it stands in for.
#[doc(hidden)]
#[macro_export]
macro_rules! __find_interposed {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty $(, $version:literal)?;)*) => {
        #[allow(non_upper_case_globals)]
        mod symbols {
            $(pub static $name: super::Symbol =
                super::Symbol::new(concat!(stringify!($name), "\0"), &[$($version)?]);)*
        }
        static ALL: &[&Symbol] = &[$(&symbols::$name),*];
        $(
            #[inline(always)]
            pub fn $name() -> unsafe extern "C-unwind" fn($($type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: the list gives the signature of the C function.
                unsafe { std::mem::transmute::<Ptr, Function>(symbols::$name.address()) }
            }
        )*
    };
}
