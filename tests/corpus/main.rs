//! Kinds of leak, each with a fixed twin, and things that only look like leaks.
//!
//! Each subject declares ordinary operations and leaves the search to find the fault. Every test
//! runs seed 1, or `CORPUS_SEEDS` seeds from `CORPUS_FIRST_SEED`, with one job or `CORPUS_JOBS`.

mod bounded;
mod elusive;
mod engine;
mod exhausted;
mod explained;
mod faults;
mod kinds;
mod profiled;
mod reenacted;
#[path = "../../src/bin/leakproof/reenactments/mod.rs"]
mod reenactments;
mod resident;
mod resources;
mod searched;
mod valgrind;

use leakproof::{Api, Check, Finding, Kind, Outcome, Reachability, Report};

leakproof::install!();

fn seeds() -> std::ops::RangeInclusive<u64> {
    let number = |name| std::env::var(name).map_or(1, |text| text.parse::<u64>().unwrap());
    let first = number("CORPUS_FIRST_SEED");
    first..=first + number("CORPUS_SEEDS") - 1
}

fn run(seed: u64, declare: impl FnOnce(&mut Api)) -> Report {
    let jobs = std::env::var("CORPUS_JOBS").map_or(1, |count| count.parse().unwrap());
    Check::new().seed(seed).jobs(jobs).save(false).run(declare)
}

fn json(report: &Report) -> serde_json::Value {
    serde_json::from_str(&report.to_json()).unwrap()
}

/// The one finding that a faulty twin must give.
struct Expected {
    kind: Kind,
    resource: Option<&'static str>,
    per_lap: Option<f64>,
    reachability: Reachability,
    /// The shortest trace, on one line.
    trace: &'static str,
}

impl Expected {
    fn lost(resource: &'static str, per_lap: f64, trace: &'static str) -> Self {
        let (resource, per_lap) = (Some(resource), Some(per_lap));
        Self { kind: Kind::Leak, resource, per_lap, reachability: Reachability::Lost, trace }
    }

    fn held(kind: Kind, resource: &'static str, per_lap: f64, trace: &'static str) -> Self {
        Self { kind, reachability: Reachability::Reachable, ..Self::lost(resource, per_lap, trace) }
    }

    fn count(resource: &'static str, trace: &'static str) -> Self {
        Self { reachability: Reachability::Unknown, ..Self::lost(resource, 1.0, trace) }
    }

    fn fault(kind: Kind, trace: &'static str) -> Self {
        Self { kind, resource: None, per_lap: None, reachability: Reachability::Unknown, trace }
    }
}

fn one_line(finding: &Finding) -> String {
    finding.trace().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn assert_found(declare: impl Fn(&mut Api), expected: &Expected) -> Report {
    let check = |seed| {
        let report = run(seed, &declare);
        let [found] = report.findings() else { panic!("expected one finding\n{report}") };
        // For `.ci/speed`.
        println!("explained after {} s", json(&report)["findings"][0]["seconds"]);
        assert_eq!(
            (
                found.kind(),
                found.resource(),
                found.per_lap(),
                found.reachability(),
                &*one_line(found)
            ),
            (
                expected.kind,
                expected.resource,
                expected.per_lap,
                expected.reachability,
                expected.trace
            ),
            "\n{report}"
        );
        report
    };
    seeds().map(check).reduce(|_, last| last).unwrap()
}

fn assert_clean(declare: impl Fn(&mut Api)) -> Report {
    let check = |seed| {
        let report = run(seed, &declare);
        assert_eq!(report.outcome(), Outcome::Clean, "\n{report}");
        report
    };
    seeds().map(check).reduce(|_, last| last).unwrap()
}

/// Two tests for a subject `fn(&mut Api, faulty: bool)`.
macro_rules! twins {
    ($subject:ident, $expected:expr $(, $valgrind:ident)?) => {
        mod $subject {
            use super::*;

            $(#[test]
            #[ignore = "needs Valgrind"]
            fn $valgrind() {
                crate::valgrind::compare(|api| super::$subject(api, true));
            })?

            #[test]
            fn is_found() {
                _ = crate::assert_found(|api| super::$subject(api, true), &$expected);
            }

            #[test]
            fn is_clean_when_fixed() {
                _ = crate::assert_clean(|api| super::$subject(api, false));
            }
        }
    };
}

/// The same, and a comparison with Valgrind.
macro_rules! heap_twins {
    ($subject:ident, $expected:expr) => {
        crate::twins!($subject, $expected, agrees_with_valgrind);
    };
}
use {heap_twins, twins};
