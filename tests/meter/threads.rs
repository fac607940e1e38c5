//! Each lap on a new thread has an identity of its own.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Mutex;

use leakproof::{Kind, Outcome, Report};

use crate::{assert_clean, block, only_finding, replay};

fn on_new_threads(laps: u32, work: impl Fn() + Send + Sync + 'static) -> Report {
    let trace = "repeat on a new thread {\nwork()\n}";
    replay(laps, trace, |api| _ = api.call("work", (), move |()| work()))
}

#[test]
fn state_that_is_kept_for_each_identity_is_not_clean() {
    let states = Mutex::new(BTreeMap::new());
    let report = on_new_threads(256, move || {
        states.lock().unwrap().insert(unsafe { libc::pthread_self() }, block(1000));
    });
    assert!(matches!(report.outcome(), Outcome::Findings | Outcome::Inconclusive), "{report}");
}

#[test]
fn the_threads_themselves_show_on_no_meter() {
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    assert_clean(&on_new_threads(4096, || {
        SCRATCH.set(block(1000));
        black_box(std::thread::current());
    }));
}

/// Goes about `depth` times 64 KiB down the stack.
fn descend(depth: usize) {
    let mut frame = [0u8; 64 << 10];
    black_box(&mut frame);
    if depth > 0 {
        descend(depth - 1);
    }
    black_box(&mut frame);
}

#[test]
fn each_thread_has_as_much_stack_as_a_main_thread() {
    assert_clean(&on_new_threads(128, || descend(110)));
}

#[test]
fn a_stack_overflow_is_a_crash() {
    let report = on_new_threads(64, || descend(200));
    assert_eq!(only_finding(&report).kind(), Kind::Crash, "{report}");
}
