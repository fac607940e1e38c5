//! Memory that is bounded by time is clean, whichever way the subject tells the time or waits.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::{Condvar, Mutex, Once, mpsc};
use std::time::{Duration, Instant, SystemTime};
use std::{mem, thread};

use leakproof::{Outcome, Report};
use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, ETIMEDOUT, timespec};

use crate::{assert_clean, block, only_finding, repeat};

pub const LAPS: u32 = 4096;
const PERIOD: Duration = Duration::from_secs(5);
const PERIOD_IN_C: timespec = timespec { tv_sec: 5, tv_nsec: 0 };

unsafe extern "C" {
    fn pthread_cond_clockwait(
        condition: *mut libc::pthread_cond_t,
        mutex: *mut libc::pthread_mutex_t,
        clock: libc::clockid_t,
        at: *const timespec,
    ) -> i32;
    fn sem_clockwait(it: *mut libc::sem_t, clock: libc::clockid_t, at: *const timespec) -> i32;
    fn __poll_chk(files: *mut libc::pollfd, count: usize, milliseconds: i32, size: usize) -> i32;
    fn timespec_get(time: *mut timespec, base: i32) -> i32;
}

pub fn from_now(clock: libc::clockid_t, length: Duration) -> timespec {
    let mut now = PERIOD_IN_C;
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut now) }, 0);
    let then = Duration::new(now.tv_sec as u64, now.tv_nsec as u32) + length;
    timespec { tv_sec: then.as_secs() as i64, tv_nsec: then.subsec_nanos().into() }
}

fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap()
}

/// Each call adds an entry, and drops those that are more than `lifetime` seconds old.
fn expiring(lifetime: i64, seconds_now: impl Fn() -> i64 + Send + Sync + 'static) -> Report {
    let entries = Mutex::new(VecDeque::<(i64, Vec<u8>)>::new());
    repeat(LAPS, move || {
        let (mut entries, now) = (entries.lock().unwrap(), seconds_now());
        while entries.pop_front_if(|(made, _)| now - *made > lifetime).is_some() {}
        entries.push_back((now, block(128)));
    })
}

/// Defines a test for each way to read the time in seconds.
macro_rules! clocks {
    ($($name:ident: $now:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_clean(&expiring(60, $now));
        }
    )*};
}

clocks! {
    entries_expire_by_instant: {
        let start = Instant::now();
        move || start.elapsed().as_secs() as i64
    };
    entries_expire_by_system_time: || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    entries_expire_by_time: || unsafe { libc::time(null_mut()) };
    entries_expire_by_a_coarse_clock: || from_now(libc::CLOCK_MONOTONIC_COARSE, PERIOD).tv_sec;
    entries_expire_by_gettimeofday: || unsafe {
        let mut now = mem::zeroed();
        libc::gettimeofday(&mut now, null_mut());
        now.tv_sec
    };
    entries_expire_by_timespec_get: || unsafe {
        let mut now = PERIOD_IN_C;
        timespec_get(&mut now, 1);
        now.tv_sec
    };
}

#[test]
fn entries_expire_after_the_longest_times_that_the_manual_gives() {
    assert_clean(&expiring(100, || from_now(CLOCK_REALTIME, PERIOD).tv_sec));
    assert_clean(&expiring(7200, || from_now(CLOCK_MONOTONIC, PERIOD).tv_sec));
}

#[test]
fn entries_that_never_expire_are_not_clean() {
    let report = expiring(i64::MAX, || from_now(CLOCK_MONOTONIC, PERIOD).tv_sec);
    assert!(matches!(report.outcome(), Outcome::Findings | Outcome::Inconclusive), "{report}");
}

#[test]
fn a_log_that_the_call_flushes_when_it_is_old() {
    let log = Mutex::new(None::<(Instant, Vec<Vec<u8>>)>);
    assert_clean(&repeat(LAPS, move || {
        let mut log = log.lock().unwrap();
        log.take_if(|(since, _)| since.elapsed() > PERIOD);
        log.get_or_insert_with(|| (Instant::now(), Vec::new())).1.push(block(40));
    }));
}

static QUEUE: Mutex<VecDeque<Vec<u8>>> = Mutex::new(VecDeque::new());

/// Each call adds to the queue, and the first one starts a thread that does `turn` for ever.
fn beside_thread(turn: impl Fn() + Copy + Send + Sync + 'static) -> Report {
    let start = Once::new();
    repeat(LAPS, move || {
        start.call_once(|| {
            thread::spawn(move || {
                loop {
                    turn();
                }
            });
        });
        QUEUE.lock().unwrap().push_back(block(96));
    })
}

/// Defines a test for each way to wait, which tells whether it saw an ordinary timeout.
macro_rules! waits {
    ($($name:ident: $has_timed_out:expr;)*) => {$(
        #[test]
        #[allow(unused_unsafe)]
        fn $name() {
            assert_clean(&beside_thread(|| {
                let start = Instant::now();
                if unsafe { $has_timed_out } && start.elapsed() >= PERIOD {
                    QUEUE.lock().unwrap().clear();
                } else {
                    std::process::abort();
                }
            }));
        }
    )*};
}

waits! {
    drained_after_thread_sleep: {
        thread::sleep(PERIOD);
        true
    };
    drained_after_recv_timeout: {
        let (_sender, receiver) = mpsc::channel::<()>();
        receiver.recv_timeout(PERIOD) == Err(mpsc::RecvTimeoutError::Timeout)
    };
    drained_after_wait_timeout: {
        let mutex = Mutex::new(());
        Condvar::new().wait_timeout(mutex.lock().unwrap(), PERIOD).unwrap().1.timed_out()
    };
    drained_after_sleep: libc::sleep(5) == 0;
    drained_after_usleep: libc::usleep(5_000_000) == 0;
    drained_after_a_sleep_until: {
        let at = from_now(CLOCK_MONOTONIC, PERIOD);
        libc::clock_nanosleep(CLOCK_MONOTONIC, libc::TIMER_ABSTIME, &at, null_mut()) == 0
    };
    drained_after_a_condition_on_the_time_of_day: wait_on_condition(CLOCK_REALTIME, PERIOD);
    drained_after_a_monotonic_condition: wait_on_condition(CLOCK_MONOTONIC, PERIOD);
    drained_after_a_condition_as_in_cpp: {
        let (mut it, mut mutex) = (libc::PTHREAD_COND_INITIALIZER, libc::PTHREAD_MUTEX_INITIALIZER);
        libc::pthread_mutex_lock(&mut mutex);
        let at = from_now(CLOCK_MONOTONIC, PERIOD);
        pthread_cond_clockwait(&mut it, &mut mutex, CLOCK_MONOTONIC, &at) == ETIMEDOUT
    };
    drained_after_a_semaphore: {
        let (mut it, at) = (mem::zeroed(), from_now(CLOCK_MONOTONIC, PERIOD));
        libc::sem_init(&mut it, 0, 0);
        sem_clockwait(&mut it, CLOCK_MONOTONIC, &at) == -1 && errno() == ETIMEDOUT
    };
    drained_after_poll: libc::poll(null_mut(), 0, 5000) == 0;
    drained_after_a_fortified_poll: __poll_chk(null_mut(), 0, 5000, 0) == 0;
    drained_after_select: {
        let mut left = libc::timeval { tv_sec: 5, tv_usec: 0 };
        libc::select(0, null_mut(), null_mut(), null_mut(), &mut left) == 0 && left.tv_sec == 0
    };
    drained_after_epoll_wait: {
        static SET: std::sync::OnceLock<i32> = std::sync::OnceLock::new();
        libc::epoll_wait(*SET.get_or_init(|| libc::epoll_create1(0)), &mut mem::zeroed(), 1, 5000) == 0
    };
    drained_by_a_thread_that_blocks_every_signal: {
        let (mut all, mut after) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, null_mut());
        let has_timed_out = libc::ppoll(null_mut(), 0, &PERIOD_IN_C, &all) == 0;
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut after);
        let is_blocked = |signal| libc::sigismember(&after, signal) == 1;
        has_timed_out && (libc::SIGRTMIN()..libc::SIGRTMAX()).all(is_blocked)
    };
}

pub fn wait_on_condition(clock: libc::clockid_t, length: Duration) -> bool {
    unsafe {
        let (mut settings, mut it) = (mem::zeroed(), mem::zeroed());
        let mut mutex = libc::PTHREAD_MUTEX_INITIALIZER;
        libc::pthread_condattr_init(&mut settings);
        libc::pthread_condattr_setclock(&mut settings, clock);
        libc::pthread_cond_init(&mut it, &settings);
        libc::pthread_mutex_lock(&mut mutex);
        libc::pthread_cond_timedwait(&mut it, &mut mutex, &from_now(clock, length)) == ETIMEDOUT
    }
}

#[test]
fn a_thread_that_polls_and_takes_one_item_at_a_time() {
    assert_clean(&beside_thread(|| {
        thread::sleep(Duration::from_micros(200));
        QUEUE.lock().unwrap().pop_front();
    }));
}

/// The laps outrun it by far, as they would a quick thread on a busy machine.
#[test]
fn a_thread_that_is_slow_to_work_off_its_backlog() {
    let worker = std::sync::LazyLock::new(|| {
        let (sender, receiver) = mpsc::channel::<Vec<u8>>();
        let used = || {
            let time = from_now(libc::CLOCK_THREAD_CPUTIME_ID, Duration::ZERO);
            Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
        };
        thread::spawn(move || {
            for _item in receiver {
                let start = used();
                while used() - start < Duration::from_micros(500) {}
            }
        });
        sender
    });
    assert_clean(&repeat(1024, move || worker.send(block(96)).unwrap()));
}

#[test]
fn a_timer_that_the_kernel_keeps_is_given_real_time() {
    assert_clean(&beside_thread(|| unsafe {
        static TIMER: std::sync::OnceLock<i32> = std::sync::OnceLock::new();
        let timer = *TIMER.get_or_init(|| libc::timerfd_create(CLOCK_MONOTONIC, 0));
        let it_value = from_now(CLOCK_MONOTONIC, Duration::from_millis(20));
        let schedule = libc::itimerspec { it_value, it_interval: mem::zeroed() };
        libc::timerfd_settime(timer, libc::TFD_TIMER_ABSTIME, &schedule, null_mut());
        libc::read(timer, [0u8; 8].as_mut_ptr().cast(), 8);
        QUEUE.lock().unwrap().clear();
    }));
}

#[test]
fn a_thread_started_before_the_check_is_woken() {
    if std::env::var_os("LEAKPROOF_WORKER").is_some() {
        thread::spawn(|| {
            loop {
                thread::sleep(PERIOD);
                QUEUE.lock().unwrap().clear();
            }
        });
    }
    assert_clean(&repeat(LAPS, || QUEUE.lock().unwrap().push_back(block(96))));
}

#[test]
fn a_leak_beside_a_timer_is_still_found() {
    let start = Once::new();
    let report = repeat(LAPS, move || {
        start.call_once(|| _ = thread::spawn(|| (0..u64::MAX).for_each(|_| thread::sleep(PERIOD))));
        mem::forget(block(200));
    });
    assert_eq!(only_finding(&report).per_lap(), Some(200.0), "{report}");
}

/// The entries make the clock move by minutes. A deadline that was not turned back into real time
/// would then be as far away, and the call would hang.
#[test]
fn a_deadline_from_the_moved_clock_is_no_further_away() {
    const SHORT: Duration = Duration::from_micros(20);
    assert_clean(&expiring(60, || unsafe {
        assert!(wait_on_condition(CLOCK_REALTIME, SHORT));
        let (mut semaphore, mut mutex) = (mem::zeroed(), libc::PTHREAD_MUTEX_INITIALIZER);
        libc::sem_init(&mut semaphore, 0, 0);
        assert_eq!(libc::sem_timedwait(&mut semaphore, &from_now(CLOCK_REALTIME, SHORT)), -1);
        libc::pthread_mutex_lock(&mut mutex);
        let at = from_now(CLOCK_REALTIME, SHORT);
        assert_eq!(libc::pthread_mutex_timedlock(&mut mutex, &at), ETIMEDOUT);
        thread::park_timeout(SHORT);
        libc::time(null_mut())
    }));
}

/// If the clock of processor time moved too, these entries would expire.
#[test]
fn processor_time_is_left_alone() {
    let report = expiring(60, || {
        std::hint::black_box(Instant::now());
        from_now(libc::CLOCK_THREAD_CPUTIME_ID, Duration::ZERO).tv_sec
    });
    assert!(matches!(report.outcome(), Outcome::Findings | Outcome::Inconclusive), "{report}");
}

#[test]
fn a_sleeping_thread_can_still_be_cancelled() {
    extern "C" fn sleeper(_: *mut libc::c_void) -> *mut libc::c_void {
        unsafe extern "C-unwind" {
            fn sleep(seconds: u32) -> u32;
        }
        loop {
            unsafe { sleep(1000) };
        }
    }
    assert_clean(&repeat(64, || unsafe {
        let mut id = 0;
        assert_eq!(libc::pthread_create(&mut id, std::ptr::null(), sleeper, null_mut()), 0);
        libc::pthread_cancel(id);
        assert_eq!(libc::pthread_join(id, null_mut()), 0);
    }));
}
