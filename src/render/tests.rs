//! Each form of a report, from reports that are built by hand.

use super::RENDERERS;
use crate::readings::{Metered, Resource};
use crate::report::{
    Accumulation, Allowed, Coverage, Cure, Dimension, Finding, Frame, Holder, Kind, Link, Measured,
    Memory, Note, OperationCoverage, Outcome, Part, RanOut, Reachability, Reloads, Report, Results,
    Route, Sample, Soak,
};

const LOOP: &str = "repeat {\n    run(session0)\n}\n";

fn frame(function: &str, file: &str) -> Frame {
    let (function, file) = (Some(function.into()), Some(file.into()));
    Frame { function, file, line: Some(7), library: Some("engine".into()), offset: 0x40 }
}

fn stripped() -> Frame {
    let library = Some("libengine.so".into());
    Frame { function: None, file: None, line: None, library, offset: 0x1a2b }
}

fn site(per_lap: f64, stack: Vec<Frame>) -> Part {
    let operation = Some("run".into());
    Part {
        resource: Metered::BuiltIn(Resource::RustHeap),
        per_lap,
        blocks_per_lap: 1.0,
        operation,
        stack,
    }
}

fn growth(stack: Vec<Frame>) -> Finding {
    let link = Link { bytes: 48, operation: Some("open".into()), frame: Some(stripped()) };
    let trace = "repeat {\n    session0 = load()\n}\n".into();
    let growth = Accumulation {
        per_second: None,
        sighting: None,
        resource: Metered::BuiltIn(Resource::RustHeap),
        per_lap: 96.5,
        blocks_per_lap: 2.0,
        reachability: Reachability::Reachable,
        direct_per_lap: Some(64.0),
        in_cycle: false,
        sizes: vec![64],
        first_bytes: vec![0, 15, 255],
        objects: Vec::new(),
        is_reference_leak: false,
        holder: Some(Holder { root: "session0".into(), expression: None, path: vec![link] }),
        last_holder: Some("tensor0".into()),
        head: site(64.0, stack),
        parts: vec![site(32.5, vec![frame("engine::label", "src/label.rs")])],
        other_resources: vec![
            (Metered::BuiltIn(Resource::Mmap), 4096.0),
            (Metered::BuiltIn(Resource::Fd), 1.0),
        ],
        examples: Vec::new(),
        released_by: vec!["prune".into()],
        other_routes: vec!["load".into(), "warm_up".into()],
        routes: vec![Route { operation: Some("load".into()), trace, per_lap: 640.0 }],
        values: None,
        reserved: None,
        laps: 300,
        outliving_per_lap: 0.0,
        ran_out_of_sizes: false,
        ended_by: None,
        ran_out_of_memory: false,
        time_seen: None,
        curve: vec![(1, 96), (300, 28_950)],
    };
    Finding { trace: LOOP.into(), growth: Some(growth), ..Finding::new(Kind::Growth) }
}

fn crash() -> Finding {
    Finding {
        trace: LOOP.into(),
        message: Some("in run, killed by SIGABRT".into()),
        own_stack: vec![frame("engine::check_shape", "src/shape.rs"), stripped()],
        shrinking_was_cut: true,
        ..Finding::new(Kind::Crash)
    }
}

fn levelled_off(operation: &str) -> Note {
    Note {
        operation: Some(operation.into()),
        resource: Metered::BuiltIn(Resource::CHeap),
        bytes: 685_000,
        peak_lap: 100,
        laps: 4096,
        trace: Some("repeat {\n    plan(n: any)\n}\n".into()),
        per_lap: Some(6850.0),
        is_bounded_by_time: true,
        ..Note::default()
    }
}

fn report(outcome: Outcome) -> Report {
    let run = OperationCoverage { name: "run".into(), longest_run: 4096, ..Default::default() };
    let coverage =
        Coverage { horizon: 4096, reached: 4096, operations: vec![run], ..Coverage::default() };
    let base = Report::of_error("engine".into(), Some(u64::MAX), String::new());
    Report { outcome, error: None, coverage, ..base }
}

fn rendered(flag: &str, checks: &[Report]) -> String {
    let renderer = RENDERERS.iter().find(|renderer| renderer.flag == flag).unwrap();
    (renderer.render)(&Results { checks: checks.to_vec(), shard: None })
}

/// Letters in either case match, since a page has headings where the text has sentences.
#[track_caller]
fn assert_in_every_form(report: &Report, parts: &[&str]) {
    let files =
        RENDERERS.iter().map(|it| (it.flag, rendered(it.flag, std::slice::from_ref(report))));
    for (form, text) in files.chain([("text", report.to_string())]) {
        for part in parts {
            assert!(
                text.to_lowercase().contains(&part.to_lowercase()),
                "{form} lacks {part}:\n{text}"
            );
        }
    }
}

#[test]
fn a_report_comes_back_from_json_as_it_was() {
    let stack = vec![frame("engine::plan", "src/plan.rs"), stripped()];
    let allowance = Allowed { reason: "known".into(), max_per_lap: None, exceeded: false };
    let ran_out = Some(RanOut { argument: "n".into(), values: 80, was_steady: true });
    let sample = Sample { seconds: 0.1, live_bytes: 1, resident_bytes: 2 };
    let report = Report {
        findings: vec![growth(stack.clone()), crash()],
        suspects: vec![growth(Vec::new())],
        allowed: vec![Finding { allowance: Some(allowance), ..growth(stack) }],
        notes: vec![Note { ran_out, ..levelled_off("plan") }],
        soak: Some(Soak { samples: vec![sample], ..Soak::default() }),
        is_model: true,
        replay_flags: " --seed 1".into(),
        ..report(Outcome::Findings)
    };
    let read = |json: &str| serde_json::from_str::<Report>(json).unwrap();
    let in_a_worker = read(&serde_json::to_string(&report).unwrap());
    assert_eq!(format!("{in_a_worker:#?}"), format!("{report:#?}"));

    let from_a_file = read(&report.to_json());
    assert_eq!(from_a_file.to_json(), report.to_json());
    assert_eq!(from_a_file.to_string(), report.to_string());
    assert_eq!(from_a_file.findings[1].stack(), crash().own_stack);
}

#[test]
fn a_suspect_is_explained_and_says_how_to_settle_it() {
    let suspects = vec![growth(vec![frame("engine::plan", "src/plan.rs")])];
    let report = Report { suspects, ..report(Outcome::Inconclusive) };
    let parts = ["suspect growth: 96.5 B", "run(session0)", "engine::plan"];
    assert_in_every_form(&report, &parts);
    assert_in_every_form(
        &report,
        &["still growing when time ran out", "raise `time` and `deadline`"],
    );
    assert!(!report.to_string().contains("raise `laps`"));
}

#[test]
fn a_clean_result_says_how_far_it_got_and_what_was_allowed() {
    let headline = |report: &Report| report.to_string().lines().next().unwrap().to_owned();
    let mut report = Report { seed: 1, ..report(Outcome::Clean) };
    assert_eq!(headline(&report), "leakproof: clean: engine (seed 1)");
    for (reached, rarest) in [(512, 64), (5, 1)] {
        report.coverage.reached = reached;
        let says = format!(
            "reached {reached} of 4,096 laps, so the rarest leak that would have shown is one call in {rarest}"
        );
        assert_eq!(headline(&report), format!("leakproof: clean: engine (seed 1); {says}"));
        assert_in_every_form(&report, &[&says]);
    }
    report.allowed = vec![growth(Vec::new()); 2];
    assert!(headline(&report).starts_with("leakproof: clean: engine (seed 1); 2 findings allowed"));
    assert_in_every_form(&report, &["2 findings allowed"]);
}

#[test]
fn a_models_headline_says_what_was_tried() {
    let mut report = Report { seed: 1, is_model: true, ..report(Outcome::Clean) };
    let operation = |name: &str, longest_run| OperationCoverage {
        name: name.into(),
        longest_run,
        ..Default::default()
    };
    report.coverage.operations = vec![operation("load", 16), operation("run", 4096)];
    (report.coverage.reached, report.coverage.held) = (16, vec!["mask=1".into()]);
    let cure = |setting: &str, kept: u64| Cure {
        setting: setting.into(),
        with: Measured { retained_bytes: Some(kept << 20), ..Measured::default() },
        ..Cure::default()
    };
    report.memory = Some(Memory {
        retained_bytes: 500 << 20,
        cut_short: vec!["n".into()],
        cures: vec![cure("shrink=1", 300), cure("arena=0", 2)],
        ..Memory::default()
    });
    let says = "run reached 4,096 laps; held fixed: mask=1; \
                keeps at least 500 MiB between calls, or 2 MiB with arena=0";
    assert_eq!(
        report.to_string().lines().next().unwrap(),
        format!("leakproof: clean: engine (seed 1); {says}")
    );
    assert_in_every_form(&report, &[says]);
}

#[test]
fn what_stays_resident_after_reloads_is_shown_with_its_cure() {
    let mut report = report(Outcome::Clean);
    let resident = |mib: u64| Measured { resident_bytes: Some(mib << 20), ..Measured::default() };
    let (setting, with, without) = ("malloc_trim".into(), resident(2), resident(77));
    let cures = vec![Cure { setting, with, without, ..Cure::default() }];
    let reloads = Reloads { loads: 18, resident_bytes: 77 << 20, cures, ..Reloads::default() };
    report.memory = Some(Memory { reloads: Some(reloads), ..Memory::default() });
    for text in [report.to_string(), rendered("html", &[report])] {
        assert!(text.contains("77 MiB stays resident after 18 loads"), "{text}");
        assert!(text.contains("2 MiB resident in place of 77 MiB"), "{text}");
    }
}

#[test]
fn the_sizes_that_were_tried_stand_beside_the_ranges() {
    let mut report = report(Outcome::Clean);
    let sizes = |high| vec![Dimension::new("n", (1..=high).into())];
    (report.coverage.dimensions, report.coverage.sizes_tried) = (sizes(80), sizes(64));
    assert!(report.to_string().contains("dimensions: n=1..80\nsizes tried: n=1..64\n"));
    assert_in_every_form(&report, &["sizes tried: n=1..64"]);
}

#[test]
fn growth_that_levelled_off_comes_first_and_is_never_cut() {
    let plain =
        Note { resource: Metered::BuiltIn(Resource::CHeap), bytes: 1 << 30, ..Note::default() };
    let growths = (0..7).map(|number| levelled_off(&format!("plan{number}")));
    let notes = [plain].into_iter().chain(growths).collect();
    let report = Report { notes, ..report(Outcome::Clean) };
    let message = "plan6 keeps up to 685,000 B of C heap, reached in lap 100 of 4,096";
    let parts = [message, "6,850 B of C heap per lap", "plan(n: any)", "bounded by time"];
    assert_in_every_form(&report, &parts);
    assert!(report.to_json().contains(&format!("\"message\": \"{message}\",")));
    assert!(report.to_string().ends_with("}\nthe JSON report has 1 more note"), "{report}");
}

#[test]
fn each_other_loop_has_its_trace_and_rate() {
    let report = Report { findings: vec![growth(Vec::new())], ..report(Outcome::Findings) };
    let heading = "at 640 B of Rust heap per lap, allocated in load";
    assert_in_every_form(&report, &[heading, "session0 = load()", "what is allocated in warm_up"]);
}

#[test]
fn a_crash_has_its_stack_and_says_if_shrinking_was_cut() {
    let report = Report { findings: vec![crash()], ..report(Outcome::Findings) };
    assert_in_every_form(&report, &["engine::check_shape", "the trace may not be minimal"]);
    assert!(report.to_json().contains(r#""engine::check_shape (src/shape.rs:7)""#));
}

#[test]
fn a_stripped_frame_is_its_library_and_offset() {
    let exported = Frame { function: Some("engine_run".into()), offset: 0x2c00, ..stripped() };
    let findings = vec![growth(vec![stripped(), exported])];
    let report = Report { findings, ..report(Outcome::Findings) };
    assert_in_every_form(&report, &["libengine.so+0x1a2b", "engine_run", "libengine.so+0x2c00"]);
    assert!(!report.to_string().contains("near"));
}

#[test]
fn without_debug_information_the_operation_and_the_setting_are_named() {
    let with = |stack| Report { findings: vec![growth(stack)], ..report(Outcome::Findings) };
    assert_in_every_form(&with(Vec::new()), &["allocated in run", "[profile.release]", "limited"]);
    assert!(!with(vec![frame("engine::plan", "src/plan.rs")]).to_string().contains("limited"));
}

#[test]
fn on_a_page_the_subjects_frames_stand_out_from_its_containers() {
    let table = frame("hashbrown::raw::RawTable<(K,V),A>::reserve", "hashbrown-0.15.0/src/raw.rs");
    let own = frame("engine::Scope<T,U>::symbol", "src/scope.rs");
    let findings = vec![growth([vec![table; 14], vec![own; 13]].concat())];
    let page = rendered("html", &[Report { findings, ..report(Outcome::Findings) }]);
    let whole = "engine::Scope&#60;T,U&#62;::symbol";
    let own = format!("<li class=own><b title=\"{whole}\">engine::Scope::symbol</b>");
    assert_eq!(page.matches(&own).count(), 12, "{page}");
    assert_eq!(page.matches("<li class=container>").count(), 14);
    assert!(page.contains(">hashbrown::raw::RawTable::reserve</b>") && page.contains("and 1 more"));
}

#[test]
fn junit_names_are_unique() {
    let twice = Report { findings: vec![crash(); 2], ..report(Outcome::Findings) };
    let on = |runtime: &str| Report {
        subject: "a.onnx".into(),
        runtime: Some(runtime.into()),
        ..report(Outcome::Clean)
    };
    let named = Report { subject: "engine (2)".into(), ..report(Outcome::Clean) };
    let xml = rendered("junit", &[twice.clone(), named, twice, on("tract"), on("TVM")]);
    let names = xml.split("<testcase name=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
    let expected = ["engine", "engine (2)", "engine (3)", "a.onnx on tract", "a.onnx on TVM"];
    assert_eq!(names.collect::<Vec<_>>(), expected);
    assert!(xml.contains("SIGABRT; crash: in run, killed by SIGABRT (2)\""), "{xml}");
}
