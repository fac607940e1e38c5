//! The processes behind a check: how they start and end, what they count, and what they leave.

mod children;
mod crashes;
mod files;
mod program_break;
mod shared_memory;
mod sharing;
mod stage;
mod starting;
mod watchdog;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leakproof::{Check, Report};

leakproof::install!();

/// A short search: these tests are about everything but its depth.
fn quick() -> Check {
    Check::new().seed(1).save(false).cases(0).laps(128)
}

/// Checks an API whose one operation is `call`.
#[track_caller]
fn check(call: impl Fn() + Send + Sync + 'static) -> Report {
    quick().run(|api| _ = api.call("call", (), move |()| call()))
}

/// Asserts that the report has just one finding, and returns its examples.
#[track_caller]
fn assert_leaks(report: &Report, resource: &str, per_lap: f64) -> String {
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!((found.resource(), found.per_lap()), (Some(resource), Some(per_lap)), "{report}");
    let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
    json["findings"][0]["examples"].to_string()
}

/// A name that no other call and no other process has.
fn new_name() -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    format!("made-{}-{}", std::process::id(), MADE.fetch_add(1, Relaxed))
}
