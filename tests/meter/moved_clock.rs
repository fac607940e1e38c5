//! The moved clock harms nothing, and changes no verdict.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::{Mutex, Once, OnceLock, mpsc};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, mem, thread};

use leakproof::{Outcome, Reachability, Report};
use libc::{CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, CLOCK_REALTIME, TIMER_ABSTIME};

use crate::clock::{LAPS, from_now, wait_on_condition};
use crate::{assert_clean, block, only_finding, repeat};

/// Each call does `work`, and if that succeeds adds an entry that expires after `seconds`.
fn expiring_beside(seconds: u64, work: impl Fn() -> bool + Send + Sync + 'static) -> Report {
    let entries = Mutex::new(VecDeque::<(Instant, Vec<u8>)>::new());
    crate::replay(LAPS, "repeat {\nwork()\n}", |api| {
        api.call("work", (), move |()| {
            work()
                .then(|| {
                    let mut entries = entries.lock().unwrap();
                    while entries.pop_front_if(|it| it.0.elapsed().as_secs() >= seconds).is_some() {
                    }
                    entries.push_back((Instant::now(), block(128)));
                })
                .ok_or(())
        });
    })
}

/// The same in the parent and in its workers, which run the test again.
fn path_of_this_check(name: &str) -> String {
    let worker = std::env::var("LEAKPROOF_WORKER");
    let parent =
        worker.map_or(std::process::id().to_string(), |it| it.split(',').next().unwrap().into());
    format!("{}/{name}-{parent}", env!("CARGO_TARGET_TMPDIR"))
}

#[track_caller]
fn assert_grows_by(report: &Report, bytes: f64) {
    let is_it = |rate: f64| (bytes..bytes * 1.5).contains(&rate);
    assert!(report.findings().iter().any(|it| it.per_lap().is_some_and(is_it)), "{report}");
}

#[test]
fn no_file_seems_more_than_three_minutes_older_than_it_is() {
    let path = path_of_this_check("output");
    _ = fs::File::create_new(&path);
    let (output, history) = (path.clone(), Mutex::new(Vec::new()));
    let report = repeat(LAPS, move || {
        let mut history = history.lock().unwrap();
        history.push((Instant::now(), block(64)));
        if history.len().is_multiple_of(1024) {
            // The kernel stamps files with the real time.
            let before = SystemTime::now();
            fs::write(&output, "kept").unwrap();
            let made = fs::metadata(&output).unwrap().modified().unwrap();
            if before.duration_since(made).is_ok_and(|age| age.as_secs() > 180) {
                fs::write(format!("{output}-harmed"), "").unwrap();
            }
        }
    });
    fs::remove_file(&path).unwrap();
    assert!(fs::remove_file(format!("{path}-harmed")).is_err(), "{report}");

    let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
    let seen = &json["findings"][0]["time_seen"];
    let [monotonic, wall] =
        ["monotonic_seconds", "wall_clock_seconds"].map(|clock| seen[clock].as_f64().unwrap());
    assert!(wall >= 180.0 && monotonic - wall > 3600.0, "{seen}");
    assert!(report.to_string().contains("its clocks were moved forward: it saw "), "{report}");
}

#[test]
fn a_wait_until_a_date_does_not_end_before_it() {
    let (start, history) = (Once::new(), Mutex::new(Vec::new()));
    let report = repeat(LAPS, move || {
        start.call_once(|| {
            thread::spawn(|| {
                wait_on_condition(CLOCK_REALTIME, Duration::from_secs(3600));
                std::process::abort();
            });
        });
        history.lock().unwrap().push(block(200));
    });
    assert_grows_by(&report, 200.0);
    assert!(report.to_string().contains("its clocks were moved forward"), "{report}");
}

#[test]
fn what_a_call_releases_only_when_idle_is_growth() {
    for calls_per_block in [1, 50] {
        let held = Mutex::new((None::<Instant>, 0u32, Vec::new()));
        let report = repeat(LAPS, move || {
            let (last, calls, held) = &mut *held.lock().unwrap();
            if last.is_some_and(|last| last.elapsed() > Duration::from_millis(100)) {
                held.clear();
            }
            held.extend(calls.is_multiple_of(calls_per_block).then(|| block(1000)));
            (*last, *calls) = (Some(Instant::now()), *calls + 1);
        });
        assert_grows_by(&report, 950.0 / f64::from(calls_per_block));
    }
}

#[test]
fn entries_that_expire_within_a_step_are_clean() {
    let entries = Mutex::new(VecDeque::<(Instant, Vec<u8>)>::new());
    assert_clean(&repeat(LAPS, move || {
        let mut entries = entries.lock().unwrap();
        while entries.pop_front_if(|it| it.0.elapsed() > Duration::from_millis(100)).is_some() {}
        entries.push_back((Instant::now(), block(128)));
    }));
}

#[test]
fn a_call_that_leaks_by_the_clock_is_never_clean() {
    for (clock, period, outcome) in [
        (CLOCK_MONOTONIC, 5, Outcome::Findings),
        (CLOCK_MONOTONIC, 300, Outcome::Findings),
        (CLOCK_REALTIME, 5, Outcome::Findings),
        (CLOCK_REALTIME, 60, Outcome::Inconclusive),
    ] {
        let last = Mutex::new(None);
        let report = repeat(LAPS, move || {
            let (mut last, now) = (last.lock().unwrap(), from_now(clock, Duration::ZERO).tv_sec);
            if now - *last.get_or_insert(now) >= period {
                mem::forget(block(900));
                *last = None;
            }
        });
        let all = [report.findings(), report.suspects()].concat();
        let [found] = &all[..] else { panic!("every {period} s: {report}") };
        assert_eq!(
            (report.outcome(), found.reachability()),
            (outcome, Reachability::Lost),
            "{report}"
        );
    }
}

#[test]
fn a_timer_that_overwrites_its_last_block_is_never_clean() {
    let state = Mutex::new((None, Box::new(0)));
    let report = repeat(LAPS, move || {
        let (last, newest) = &mut *state.lock().unwrap();
        let now = from_now(CLOCK_REALTIME, Duration::ZERO).tv_sec;
        if now - *last.get_or_insert(now) >= 60 {
            (*last, **newest) = (None, block(900).leak().as_ptr() as usize);
        }
    });
    let [found] = report.suspects() else { panic!("{report}") };
    assert_eq!(found.reachability(), Reachability::Lost, "{report}");
}

#[test]
fn a_thread_that_leaks_once_a_minute() {
    let start = Once::new();
    let report = repeat(LAPS, move || {
        let tick = || {
            loop {
                thread::sleep(Duration::from_secs(60));
                mem::forget(block(900));
            }
        };
        start.call_once(|| _ = thread::spawn(tick));
    });
    assert_eq!(only_finding(&report).reachability(), Reachability::Lost, "{report}");
}

fn lease(seconds: u64) -> impl Fn() -> bool {
    let opened = OnceLock::new();
    move || opened.get_or_init(Instant::now).elapsed().as_secs() < seconds
}

#[test]
fn entries_that_expire_before_the_lease_does_are_clean() {
    assert_clean(&expiring_beside(5, lease(30)));
    assert_clean(&expiring_beside(3, lease(20)));
}

#[test]
fn growth_that_stops_only_when_the_lease_expires_is_found() {
    for seconds in [18, 280] {
        assert_grows_by(&expiring_beside(u64::MAX, lease(seconds)), 128.0);
    }
}

#[test]
fn a_thread_that_polls_is_not_taken_for_dead() {
    static BEAT: Mutex<Option<Instant>> = Mutex::new(None);
    let start = Once::new();
    assert_clean(&expiring_beside(10, move || {
        start.call_once(|| {
            thread::spawn(|| {
                loop {
                    *BEAT.lock().unwrap() = Some(Instant::now());
                    thread::sleep(Duration::from_millis(5));
                }
            });
        });
        let beat = *BEAT.lock().unwrap();
        assert!(beat.is_none_or(|beat| beat.elapsed() < Duration::from_secs(1)));
        true
    }));
}

#[test]
fn a_panic_that_only_the_moved_clock_brings_is_a_warning() {
    let is_valid = lease(100);
    let report = repeat(LAPS, move || assert!(is_valid(), "the lease is over"));
    assert_clean(&report);
    assert!(report.to_string().contains("the lease is over, but only while its clock"), "{report}");
}

#[test]
fn a_panic_that_does_not_come_again_is_not_blamed_on_the_clock() {
    let (is_early, path) = (lease(100), path_of_this_check("has-panicked"));
    let mark = path.clone();
    let report = repeat(LAPS, move || assert!(is_early() || fs::File::create_new(&mark).is_err()));
    fs::remove_file(path).unwrap();
    assert_eq!(report.outcome(), Outcome::Inconclusive, "{report}");
    assert!(report.to_string().contains("but not again in a fresh process"), "{report}");
}

#[test]
fn a_timer_is_set_by_its_own_clock() {
    let timers = OnceLock::new();
    let report = expiring_beside(60, move || unsafe {
        let create = |clock| {
            let (mut timer, mut event) = (null_mut(), mem::zeroed::<libc::sigevent>());
            event.sigev_notify = libc::SIGEV_NONE;
            assert_eq!(libc::timer_create(clock, &mut event, &mut timer), 0);
            (clock, timer as usize)
        };
        let clocks = [CLOCK_PROCESS_CPUTIME_ID, CLOCK_MONOTONIC, CLOCK_REALTIME];
        for &(clock, timer) in timers.get_or_init(|| clocks.map(create)) {
            let it_value = from_now(clock, Duration::from_secs(1000));
            let mut schedule = libc::itimerspec { it_value, it_interval: mem::zeroed() };
            assert_eq!(libc::timer_settime(timer as _, TIMER_ABSTIME, &schedule, null_mut()), 0);
            libc::timer_gettime(timer as _, &mut schedule);
            assert!((970..=1000).contains(&schedule.it_value.tv_sec));
        }
        true
    });
    assert_clean(&report);
}

#[test]
fn a_raw_sleep_until_now_returns_at_once() {
    assert_clean(&expiring_beside(60, || unsafe {
        let now = from_now(CLOCK_MONOTONIC, Duration::ZERO);
        libc::syscall(libc::SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &now, 0) == 0
    }));
}

/// Defines a test for each wait, which tells whether it ended as it should.
macro_rules! strict_waits {
    ($($(#[$attribute:meta])* $name:ident: $is_sound:expr;)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            let start = Once::new();
            let report = repeat(64, move || {
                let wait = |started: mpsc::Sender<()>| {
                    drop(started);
                    while unsafe { $is_sound } {}
                    std::process::abort()
                };
                start.call_once(|| {
                    let (started, has_started) = mpsc::channel();
                    thread::spawn(move || wait(started));
                    _ = has_started.recv();
                });
                mem::forget(block(77));
            });
            assert_eq!(report.outcome(), Outcome::Findings, "{report}");
            assert_eq!(only_finding(&report).reachability(), Reachability::Lost, "{report}");
        }
    )*};
}

strict_waits! {
    a_scan_ends_no_poll: libc::poll(null_mut(), 0, -1) == 0;
    a_scan_ends_no_short_sleep: libc::usleep(20) == 0;
    #[cfg(target_arch = "x86_64")]
    a_scan_ends_no_wait_that_has_no_hook: libc::pause() == 0;
    a_scan_sends_no_signal_to_a_thread_that_waits_for_any: {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, null_mut());
        libc::sigwaitinfo(&all, null_mut()) == 0
    };
}
