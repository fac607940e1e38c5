//! Fatal signals: taking a stack changes neither how the subject ends nor what its handlers see.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leakproof::{Kind, Report};

use crate::check;
use crate::stage::{self, Stage};

#[track_caller]
fn assert_crashes(report: &Report, words: &str) {
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!(found.kind(), Kind::Crash, "{report}");
    assert!(found.message().unwrap().contains(words), "{report}");
}

fn handle(signal: i32, handler: extern "C" fn(i32)) {
    // SAFETY: the handlers here do only what a handler may.
    unsafe { libc::signal(signal, handler as usize) };
}

#[inline(never)]
fn raise(signal: i32) {
    // SAFETY: this only sends a signal.
    black_box(unsafe { libc::raise(signal) });
}

#[inline(never)]
fn write_to_nowhere() {
    // SAFETY: it is not safe. The crash is what is tested.
    unsafe { black_box(8 as *mut u8).write_volatile(1) };
}

fn overflow(depth: u64) -> u64 {
    if black_box(true) { black_box(overflow(depth + 1)) + 1 } else { depth }
}

#[test]
fn a_runner_dies_of_the_signal_that_it_got() {
    for (signal, name) in [
        (libc::SIGABRT, "SIGABRT"),
        (libc::SIGILL, "SIGILL"),
        (libc::SIGFPE, "SIGFPE"),
        (libc::SIGTRAP, "SIGTRAP"),
        (libc::SIGSYS, "SIGSYS"),
    ] {
        assert_crashes(&check(move || raise(signal)), &format!("died of {name}"));
    }
    assert_crashes(&check(write_to_nowhere), "died of SIGSEGV");
    assert_crashes(&check(|| _ = std::thread::spawn(write_to_nowhere).join()), "died of SIGSEGV");
}

#[test]
fn a_stack_overflow_is_still_named() {
    for report in
        [check(|| _ = overflow(0)), check(|| _ = std::thread::spawn(|| overflow(0)).join())]
    {
        assert_crashes(&report, "died of SIGABRT");
        assert_crashes(&report, "has overflowed its stack");
    }
}

#[test]
fn a_crash_has_the_subjects_stack_and_no_more() {
    for (report, function) in [
        (check(write_to_nowhere), "write_to_nowhere"),
        (check(|| raise(libc::SIGILL)), "raise"),
        (check(|| _ = std::thread::spawn(write_to_nowhere).join()), "write_to_nowhere"),
        (check(|| _ = overflow(0)), "overflow"),
    ] {
        let stack = report.findings()[0].stack();
        let functions: Vec<&str> = stack.iter().filter_map(|frame| frame.function()).collect();
        assert_eq!(functions.first(), Some(&&*format!("process::crashes::{function}")), "{report}");
        assert!(!functions.iter().any(|name| name.starts_with("test::")), "{report}");
    }
}

#[test]
fn the_subjects_own_handlers_still_get_their_signals() {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    extern "C" fn count(_: i32) {
        HANDLED.fetch_add(1, Relaxed);
    }
    extern "C" fn leave(_: i32) {
        // SAFETY: `_exit` may be called in a handler.
        unsafe { libc::_exit(9) }
    }
    if stage::inside().is_none() {
        return drop(Stage::play());
    }
    handle(libc::SIGFPE, count);
    handle(libc::SIGSEGV, leave);
    let report = check(|| {
        handle(libc::SIGTRAP, count);
        [libc::SIGFPE, libc::SIGTRAP].into_iter().for_each(raise);
        assert_eq!(HANDLED.swap(0, Relaxed), 2);
    });
    report.assert_clean();
    assert_crashes(&check(write_to_nowhere), "exited with status 9");
}

#[test]
fn the_start_and_the_end_of_a_very_long_last_line_are_quoted() {
    let report = check(|| {
        eprintln!("engine.cpp:7: f() [with T = {}]: Assertion `ok' failed.", "é".repeat(3000));
        std::process::abort()
    });
    assert_crashes(&report, "engine.cpp:7: f()");
    assert_crashes(&report, "Assertion `ok' failed.");
}

/// The kernel pipes a core to `core_pattern` under every limit but 1.
#[test]
fn a_runner_has_the_one_limit_that_stops_every_core_dump() {
    let limit = || {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is writable.
        unsafe { libc::getrlimit(libc::RLIMIT_CORE, &mut limit) };
        limit
    };
    // Only a privileged process can raise a hard limit of 0.
    let expected = limit().rlim_max.min(1);
    check(move || assert_eq!((limit().rlim_cur, limit().rlim_max), (expected, expected)))
        .assert_clean();
}
