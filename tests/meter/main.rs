//! The meter: what it does to the subject's clock and threads, and all that it must leave alone.

mod allocators;
mod clock;
mod moved_clock;
mod scan;
mod threads;
mod unchanged;
mod unwinder;

use leakproof::{Api, Check, Finding, Outcome, Report};

leakproof::install!();

/// Repeats one operation, with no search for other traces.
fn repeat(laps: u32, work: impl Fn() + Send + Sync + 'static) -> Report {
    replay(laps, "repeat {\nwork()\n}", |api| _ = api.call("work", (), move |()| work()))
}

fn replay(laps: u32, trace: &str, declare: impl FnOnce(&mut Api)) -> Report {
    Check::new().seed(1).save(false).laps(laps).replay(trace).run(declare)
}

fn assert_clean(report: &Report) {
    assert_eq!(report.outcome(), Outcome::Clean, "\n{report}");
}

fn only_finding(report: &Report) -> &Finding {
    let [found] = report.findings() else { panic!("expected one finding\n{report}") };
    found
}

/// Exactly `size` bytes of Rust heap, in one block.
fn block(size: usize) -> Vec<u8> {
    std::hint::black_box(vec![1; size])
}
