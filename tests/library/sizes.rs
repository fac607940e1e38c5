//! The sizes and arguments that are found for a model by trying.

use leakproof::inference::{Element, HostTensor, Model};
use leakproof::{Kind, Outcome, Report};
use serde_json::{Value, json};

use crate::quick;
use crate::stub::{Stub, check, input, json};

fn dimensions(report: &Report) -> Value {
    json(report)["coverage"]["dimensions"].take()
}

#[test]
fn sizes_are_found_beyond_a_gap_and_drawn_in_their_steps() {
    // As in a network that halves and doubles, sizes round up, and the smallest are broadcast.
    let stub = || {
        Stub(vec![input("x", Element::U8, &["1", "side"])], |_, inputs| {
            let cells = inputs[0].shape()[1].div_ceil(4);
            if cells > 1 && cells % 8 != 0 {
                return Err("the halves do not fit".into());
            }
            Ok(Vec::new())
        })
    };
    let report = check(stub());
    assert_eq!(dimensions(&report), json!([{"name": "side", "low": 32, "high": 2560, "step": 32}]));
    let given = Model::bytes(stub(), "stub", "stub").dim("side", 320..=640);
    let given = quick().cases(0).laps(64).run_model(given);
    assert_eq!(dimensions(&given), json!([{"name": "side", "low": 320, "high": 640, "step": 32}]));
    for report in [report, given] {
        let operations = json(&report)["coverage"]["operations"].take();
        let run = operations.as_array().unwrap().iter().find(|it| it["name"] == "run").unwrap();
        assert_eq!(run["calls"], run["successes"], "{report}");
    }
}

fn number(tensor: &HostTensor) -> usize {
    i32::from_ne_bytes(*tensor.bytes().first_chunk().unwrap()) as usize
}

#[test]
fn a_count_and_an_index_are_arguments_from_zero_to_what_the_model_takes() {
    let inputs = vec![
        input("x", Element::F32, &["rows", "4"]),
        input("beam", Element::I32, &["rows"]),
        input("trips", Element::I32, &[]),
    ];
    let report = check(Stub(inputs, |session, inputs| {
        if number(inputs[1]) >= inputs[0].shape()[0] || number(inputs[2]) > 50 {
            return Err("it is out of range".into());
        }
        let arena = session.entry(0).or_default();
        arena.reserve_exact(number(inputs[2]) * 1000);
        Ok(Vec::new())
    }));
    let range = |name, low, high| json!({"name": name, "low": low, "high": high});
    let ranges = [range("rows", 1, 80), range("trips", 0, 50), range("beam", 0, 0)];
    assert_eq!(dimensions(&report), json!(ranges), "{report}");
    assert!(json(&report)["memory"]["retained_bytes"].as_u64().unwrap() >= 50_000, "{report}");
}

#[test]
fn an_argument_that_changes_nothing_does_not_keep_the_shapes_from_varying() {
    let inputs = vec![input("x", Element::F32, &["1", "n"]), input("seed", Element::I32, &["1"])];
    let report = check(Stub(inputs, |plans, inputs| {
        plans.insert(inputs[0].shape()[1], vec![0; 100]);
        Ok(Vec::new())
    }));
    assert!(report.findings()[0].trace().contains("make_inputs(n: any, seed: 0)"), "{report}");
}

#[test]
fn a_crash_while_sizes_are_tried_is_a_finding_with_its_trace() {
    let report = check(Stub(vec![input("x", Element::U8, &["1", "a", "b"])], |_, inputs| {
        if inputs[0].shape()[1..].iter().all(|size| *size >= 40) {
            std::process::abort();
        }
        Ok(Vec::new())
    }));
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!(found.kind(), Kind::Crash);
    assert!(found.trace().contains("make_inputs(a: 40, b: 40)"), "{report}");
}

#[test]
fn a_death_while_sizes_are_tried_that_does_not_come_again_is_not_clean() {
    // Only the runs that look for gaps have these lengths in a row.
    let report = check(Stub(vec![input("x", Element::U8, &["n"])], |seen, inputs| {
        let lengths = seen.entry(0).or_insert_with(|| Vec::with_capacity(8));
        lengths.extend((lengths.len() < 8).then_some(inputs[0].shape()[0] as u8));
        if lengths.ends_with(&[1, 2, 5, 11, 19, 37]) {
            std::process::abort();
        }
        Ok(Vec::new())
    }));
    assert_eq!(report.outcome(), Outcome::Inconclusive, "{report}");
    assert!(report.to_string().contains("a worker died of SIGABRT while"), "{report}");
}

#[test]
fn the_one_shape_that_runs_is_read_from_the_errors() {
    let report =
        check(Stub(vec![input("x", Element::U8, &["1", "bands", "frames"])], |_, inputs| {
            match (inputs[0].shape()[1], inputs[0].shape()[2].div_ceil(2)) {
                (83, 1 | 1507) => Ok(Vec::new()),
                (83, frames) => Err(format!("cannot broadcast {frames} by 1507").into()),
                (bands, _) => Err(format!("the kernel has 83 channels, and not {bands}").into()),
            }
        }));
    let only = |name, size| json!({"name": name, "low": size, "high": size});
    assert_eq!(dimensions(&report), json!([only("bands", 83), only("frames", 3014)]), "{report}");
    assert!(report.to_string().contains("; held fixed: bands=83, frames=3014;"), "{report}");
}

#[test]
fn a_model_that_runs_on_no_size_is_refused_with_the_flags_that_help() {
    let report = check(Stub(vec![input("x", Element::U8, &["n"])], |_, _| Err("no".into())));
    let error = report.error().unwrap();
    assert!(error.contains("`--dim n=SIZE`") && error.contains("`--inputs FOLDER`"), "{error}");
}
