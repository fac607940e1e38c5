//! Whole searches of scripted subjects: schedules, budgets and deadlines.

mod script;

use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Store, search};
use crate::api::Api;
use crate::plan::{News, Plan};
use crate::report::{Outcome, Report};
use crate::settings::Settings;
use crate::subject::{Runs, Timer};
use script::{Part, Script, Stage};

const LOAD: usize = 0;
const RUN: usize = 3;

struct Checked {
    report: Report,
    slow_calls: Vec<usize>,
    announced: Vec<String>,
}

/// Checks a runtime whose `load` and `run` play these parts, on a machine with this load.
fn check_with(settings: Settings, load: Part, run: Part, machines_load: u32) -> Checked {
    let declared = Api::declare(|api| {
        let (graph, tensor) = (api.handle::<()>("graph"), api.handle::<()>("tensor"));
        api.create("load", graph, (), |()| ());
        api.call("describe", graph.read(), |_| ());
        api.create("zeros", tensor, crate::arg("len", 1..100u32), |_| ());
        api.call("run", (graph.read(), tensor.read()), |_| ());
    });
    let (stage, cheap) = (Rc::<Stage>::default(), Part::taking(0.001));
    let parts = vec![load, cheap, cheap, run];
    let script = Script { stage: Rc::clone(&stage), parts, load: machines_load, runs: [].into() };
    let announced = Arc::<Mutex<Vec<String>>>::default();
    let log = Arc::clone(&announced);
    let progress =
        Some(Arc::new(move |it: News<'_>| log.lock().unwrap().push(it.to_string())) as _);
    let settings = Settings { seed: Some(1), save: false, cases: 16, ..settings };
    let plan = Plan { progress, ..Plan::default() };
    let runs = Runs::new(&declared.schema, script, Timer::new(&*stage, settings.deadline()));
    let report = search(&runs, &settings, &plan, &Store::new("script", Default::default()));
    assert!(report.coverage.seconds <= settings.deadline().as_secs_f64(), "{report}");
    let announced = announced.lock().unwrap().clone();
    Checked { report, slow_calls: stage.slow_calls.take(), announced }
}

fn check(load: Part, run: Part) -> Report {
    check_with(Settings::default(), load, run, 1).report
}

fn quick() -> Part {
    Part::taking(0.001)
}

#[test]
fn a_quick_subject_gets_every_operation_to_the_horizon() {
    let report = check(quick(), quick());
    assert_eq!((report.outcome, report.coverage.reached), (Outcome::Clean, 4096), "{report}");
    assert_eq!(report.coverage.random_cases, 16);
}

#[test]
fn one_load_and_many_runs_comes_first() {
    let run = quick().losing(|calls| calls / 100);
    let Checked { report, announced, .. } =
        check_with(Settings::default(), Part::taking(5000.0), run, 1);
    let [found] = report.findings() else { panic!("{report}") };
    assert!(found.trace().ends_with("repeat {\n    run(graph0, tensor0)\n}\n"), "{report}");
    let position = |text: &str| announced.iter().position(|it| it.starts_with(text));
    assert!(position("found leak: ").unwrap() < position("values").unwrap(), "{announced:?}");
}

#[test]
fn a_slow_load_is_shared_and_the_clean_verdict_says_how_far_it_got() {
    let Checked { report, slow_calls, .. } =
        check_with(Settings::default(), Part::taking(5000.0), quick(), 1);
    assert_eq!((report.outcome, report.coverage.reached), (Outcome::Clean, 16), "{report}");
    let laps: Vec<u32> = report.coverage.operations.iter().map(|it| it.longest_run).collect();
    assert_eq!((laps[LOAD], laps[1], laps[RUN]), (16, 4096, 4096), "{report}");
    assert!(slow_calls.len() <= 16 + 4, "{} loads", slow_calls.len());
}

#[test]
fn growth_that_time_cuts_short_is_a_suspect_with_its_trace() {
    let report = check(quick(), Part::taking(500.0).keeping(|calls| calls));
    let ([], [suspect]) = (report.findings(), report.suspects()) else { panic!("{report}") };
    assert_eq!((report.outcome, suspect.per_lap()), (Outcome::Inconclusive, Some(100.0)));
    assert!(suspect.trace().contains("run(graph0, tensor0)"), "{report}");
}

#[test]
fn an_allowance_covers_a_suspect() {
    let allowances = vec![crate::Allowance::operation("run", "known")];
    let settings = Settings { allowances, ..Settings::default() };
    let report =
        check_with(settings, quick(), Part::taking(100.0).keeping(|calls| calls), 1).report;
    assert_eq!((report.outcome, report.allowed().len()), (Outcome::Clean, 1), "{report}");
}

#[test]
fn load_turns_no_answer_into_its_opposite() {
    let (cache, leak) = (|calls: u64| calls.min(8000), |calls| calls);
    for (run, idle) in [
        (Part::taking(1.0).keeping(cache), Outcome::Clean),
        (Part::taking(1.0).keeping(leak), Outcome::Findings),
        (Part::taking(20.0).losing(|calls| calls / 100), Outcome::Findings),
        (Part::taking(20.0), Outcome::Clean),
    ] {
        for load in [1, 2, 5, 40] {
            let report = check_with(Settings::default(), quick(), run, load).report;
            let may_give_up = load > 1 && report.outcome == Outcome::Inconclusive;
            assert!(report.outcome == idle || may_give_up, "under a load of {load}: {report}");
        }
    }
}

#[test]
fn a_cache_that_levels_off_is_a_note_with_its_trace_and_rate() {
    let report = check(quick(), Part::taking(1.0).keeping(|calls| calls.min(8000)));
    let note = report.notes.iter().find(|note| note.trace.is_some()).unwrap();
    assert_eq!((note.bytes, note.per_lap), (800_000, Some(100.0)), "{report}");
}

#[test]
fn a_block_lost_late_in_a_slow_run_is_never_clean() {
    let report = check(quick(), Part::taking(200.0).losing(|calls| calls / 50));
    assert_ne!(report.outcome, Outcome::Clean, "{report}");
    let report = check(quick(), Part::taking(200.0).keeping(|calls| u64::from(calls >= 50)));
    assert_eq!(report.outcome, Outcome::Clean, "{report}");
}

#[test]
fn a_leak_too_rare_to_be_steady_in_time_is_a_suspect() {
    for (milliseconds, load) in [(150.0, 1), (150.0, 2), (220.0, 1)] {
        let run = Part::taking(milliseconds).losing(|calls| calls / 70);
        let report = check_with(Settings::default(), quick(), run, load).report;
        let ([], [suspect]) = (report.findings(), report.suspects()) else { panic!("{report}") };
        assert!(suspect.trace().contains("run(") && suspect.per_lap() > Some(0.0), "{report}");
    }
}

#[test]
fn the_deadline_ends_a_call_and_the_report_is_not_clean() {
    let settings = Settings { deadline: Some(Duration::from_secs(20)), ..Settings::default() };
    let report = check_with(settings, Part::taking(25_000.0), quick(), 1).report;
    assert_eq!(report.outcome, Outcome::Inconclusive);
    assert!(report.reasons[0].starts_with("the deadline came"), "{report}");
}

#[test]
fn a_finding_outlives_a_load_that_hangs_once_it_is_metered_closely() {
    let report = check(Part { hangs_with_stacks: true, ..quick() }, quick().losing(|calls| calls));
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!(found.per_lap(), Some(100.0));
}

#[test]
fn shrinking_says_when_it_ran_out_of_time() {
    for (load, was_cut) in [(quick(), false), (Part::taking(25_000.0), true)] {
        let report = check(load, quick().losing(|calls| calls));
        let [found] = report.findings() else { panic!("{report}") };
        assert_eq!(report.to_string().contains("may not be minimal"), was_cut, "{found}");
    }
}

#[test]
fn a_creator_that_always_fails_ends_the_search_early() {
    let report = check(Part { succeeds: |_| false, ..Part::taking(50.0) }, quick());
    assert!(report.reasons[0].starts_with("`load` never succeeded (out of luck)"), "{report}");
    assert!(report.coverage.seconds < 10.0, "{report}");
}

#[test]
fn an_operation_that_nearly_always_fails_gets_a_warning() {
    let report = check(quick(), Part { succeeds: |call| call % 100 == 0, ..quick() });
    let [warning] = &report.warnings[..] else { panic!("{report}") };
    assert!(warning.starts_with("`run` succeeded in only ") && warning.ends_with("(out of luck)"));
}
