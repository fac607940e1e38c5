//! JUnit XML: a test case for each check.

use std::collections::HashSet;
use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Renderer;
use super::words::printable;
use crate::report::{Outcome, Report, Results};

pub(super) const RENDERER: Renderer = Renderer {
    flag: "junit",
    help: "Write it as JUnit XML",
    name: "a JUnit report of leakproof's",
    render,
    recognises,
};

fn recognises(text: &str) -> bool {
    let root = text.split_once("?>").map(|(_, rest)| rest.trim_start());
    root.is_some_and(|root| root.starts_with("<testsuites name=\"leakproof\""))
}

fn render(results: &Results) -> String {
    let names = numbered(results.checks.iter().map(|report| name(report, results)));
    let mut suite = TestSuite::new("leakproof");
    suite.add_test_cases(results.checks.iter().zip(names).map(|(report, name)| case(report, name)));
    let mut file = quick_junit::Report::new("leakproof");
    file.add_test_suite(suite);
    file.to_string().expect("a string takes every write")
}

/// The subject, with the runtime if that tells it from another check of the same subject.
fn name(report: &Report, results: &Results) -> String {
    let is_namesake =
        |other: &Report| other.subject == report.subject && other.runtime != report.runtime;
    match &report.runtime {
        Some(runtime) if results.checks.iter().any(is_namesake) => {
            format!("{} on {runtime}", report.subject)
        }
        _ => report.subject.clone(),
    }
}

/// Makes each text one printable line, and numbers those that repeat an earlier one. A CI service
/// shows only one of several cases that have the same name.
fn numbered(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut taken = HashSet::new();
    let unique = |text: String| {
        let text = printable(&text).replace('\n', " ");
        let (mut unique, mut number) = (text.clone(), 1);
        while !taken.insert(unique.clone()) {
            number += 1;
            unique = format!("{text} ({number})");
        }
        unique
    };
    texts.map(unique).collect()
}

fn case(report: &Report, name: String) -> TestCase {
    let problem = |kind| {
        let mut status = TestCaseStatus::non_success(kind);
        status.set_message(numbered(report.gist().into_iter()).join("; "));
        status.set_type(report.outcome.name()).set_description(report.to_string());
        status
    };
    let status = match report.outcome {
        Outcome::Clean => TestCaseStatus::success(),
        Outcome::Findings => problem(NonSuccessKind::Failure),
        // An inconclusive check fails the build, so it is an error and not a skip.
        Outcome::Error | Outcome::Inconclusive => problem(NonSuccessKind::Error),
    };
    let mut case = TestCase::new(name, status);
    case.set_classname("leakproof");
    case.set_time(Duration::try_from_secs_f64(report.coverage.seconds).unwrap_or_default());
    if report.outcome == Outcome::Clean {
        case.set_system_out(report.to_string());
    }
    case
}
