//! The resource `process`, and the end of every process that a subject starts.

#![allow(clippy::zombie_processes, reason = "leaving children behind is what is tested")]

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Once;

use leakproof::{Kind, Outcome};

use crate::stage::{self, Stage, wait_until};
use crate::{assert_leaks, check, quick, shared_memory};

/// Forks a process that sleeps for good, and notes it. A daemon has a session of its own, and its
/// parent has ended.
fn start_sleeper(is_daemon: bool) {
    // SAFETY: the forks only make system calls, and `ids` has room for what is read.
    unsafe {
        let (mut ends, mut id) = ([0; 2], 0i32);
        assert_eq!(libc::pipe(ends.as_mut_ptr()), 0);
        let child = libc::fork();
        if child == 0 {
            if is_daemon && (libc::setsid() < 0 || libc::fork() != 0) {
                libc::_exit(0);
            }
            id = libc::getpid();
            libc::write(ends[1], (&raw const id).cast(), 4);
            loop {
                libc::pause();
            }
        }
        libc::read(ends[0], (&raw mut id).cast(), 4);
        ends.into_iter().for_each(|end| _ = libc::close(end));
        if is_daemon {
            libc::waitpid(child, std::ptr::null_mut(), 0);
        }
        stage::note(id);
    }
}

/// The id may have passed to another process, which would not be on this stage.
fn is_running(stage: &Stage, id: &str) -> bool {
    let environment = fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
    String::from_utf8_lossy(&environment).contains(stage.path().to_str().unwrap())
}

#[track_caller]
fn assert_all_have_ended(stage: &Stage) {
    let started = stage.notes();
    assert!(!started.is_empty() && !started.iter().any(|id| is_running(stage, id)));
}

#[test]
fn a_child_that_is_never_waited_for_is_a_leak() {
    let report = check(|| drop(Command::new("true").spawn().unwrap()));
    assert_leaks(&report, "process", 1.0);
}

#[test]
fn the_children_that_were_left_are_named() {
    let report = check(|| drop(Command::new("true").spawn().unwrap()));
    assert!(assert_leaks(&report, "process", 1.0).contains("true (ended, and not"), "{report}");
}

#[test]
fn children_that_are_waited_for_or_end_by_themselves_are_clean() {
    check(|| _ = Command::new("true").status().unwrap()).assert_clean();
    check(|| _ = Command::new("sh").args(["-c", "true &"]).status().unwrap()).assert_clean();
    // SAFETY: ignoring a signal has no preconditions. The kernel then waits for each child.
    let ignore = || unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    check(move || drop((ignore(), Command::new("true").spawn().unwrap()))).assert_clean();
}

#[test]
fn a_child_that_keeps_running_is_a_leak_and_is_ended() {
    if stage::inside().is_none() {
        return assert_all_have_ended(&Stage::play());
    }
    assert_leaks(&check(|| start_sleeper(false)), "process", 1.0);
}

#[test]
fn a_daemon_is_a_leak_and_is_ended() {
    if stage::inside().is_none() {
        return assert_all_have_ended(&Stage::play());
    }
    assert_leaks(&check(|| start_sleeper(true)), "process", 1.0);
}

#[test]
fn one_helper_process_is_clean_and_ends_with_the_check() {
    static START: Once = Once::new();
    if stage::inside().is_none() {
        return assert_all_have_ended(&Stage::play());
    }
    let with_helper = || START.call_once(|| start_sleeper(true));
    check(with_helper).assert_clean();
    // With another thread, the worker cannot fork, and runs the trace itself.
    std::thread::spawn(|| wait_until(|| false));
    check(with_helper).assert_clean();
}

#[test]
fn a_daemon_ends_with_a_run_that_crashes() {
    if stage::inside().is_none() {
        return assert_all_have_ended(&Stage::play());
    }
    let report = check(|| {
        start_sleeper(true);
        std::process::abort()
    });
    assert_eq!(report.findings()[0].kind(), Kind::Crash, "{report}");
}

#[test]
fn a_limit_ends_a_run_before_it_takes_many_process_ids() {
    static STARTED: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    let report = quick().laps(4096).replay("repeat { fork() }").run(|api| {
        api.call("fork", (), |()| {
            assert!(STARTED.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 512);
            // SAFETY: the child only ends.
            unsafe { (libc::fork() == 0).then(|| libc::_exit(0)) };
        });
    });
    assert_ne!(report.outcome(), Outcome::Clean, "{report}");
    assert!(report.findings().iter().all(|found| found.kind() != Kind::Panic), "{report}");
}

#[test]
fn nothing_is_left_when_the_parent_is_killed() {
    if stage::inside().is_none() {
        let stage = Stage::new();
        let mut parent = stage.command().stdout(Stdio::null()).spawn().unwrap();
        wait_until(|| stage.notes().len() >= 3 || parent.try_wait().unwrap().is_some());
        parent.kill().and_then(|()| parent.wait()).unwrap();
        // The folder is the last thing that is removed.
        wait_until(|| !stage.has_temporary_files());
        let [daemon, object, runner] = &stage.notes()[..] else { panic!("{:?}", stage.notes()) };
        assert!(!is_running(&stage, daemon) && !is_running(&stage, runner));
        return assert!(!Path::new(object).exists());
    }
    check(|| {
        if stage::is_first() {
            start_sleeper(true);
            fs::write(std::env::temp_dir().join("spill"), [7]).unwrap();
            stage::note(shared_memory::new_object(100));
            stage::note(std::process::id());
        }
        wait_until(|| false);
    })
    .assert_clean();
}
