//! Growth for each new shape: when it is a note, a suspect or a finding.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Mutex;

use leakproof::inference::{Element, HostTensor, Model, TensorInfo};
use leakproof::{Kind, Outcome, Report};

use crate::stub::{Stub, check, input, json};
use crate::{lose, quick};

fn sequence() -> Vec<TensorInfo> {
    vec![input("x", Element::U8, &["1", "n"])]
}

fn length(inputs: &[&HostTensor]) -> usize {
    inputs[0].shape()[1]
}

/// With a model of 20 MB, so that a cache of less than 1 MB is small.
#[track_caller]
fn check_large(stub: Stub) -> Report {
    quick().cases(0).laps(64).run_model(Model::bytes(stub, "stub", vec![1; 20_000]))
}

#[test]
fn a_range_that_was_cut_short_is_no_bound_but_the_models_own_limit_is() {
    let report = check(Stub(sequence(), |plans, inputs| {
        black_box(vec![0u8; length(inputs) * 20_000_000]);
        plans.insert(length(inputs), vec![0; 100]);
        Ok(Vec::new())
    }));
    assert_eq!(json(&report)["coverage"]["dimensions"][0]["high"], 16);
    assert_eq!((report.outcome(), report.suspects().len()), (Outcome::Inconclusive, 1), "{report}");
    assert!(report.to_string().contains("to the end of a range that was cut short"), "{report}");

    let report = check(Stub(sequence(), |plans, inputs| {
        black_box(vec![0u8; length(inputs).min(16) * 20_000_000]);
        (length(inputs) <= 16).then_some(()).ok_or("it is too long")?;
        plans.insert(length(inputs), vec![0; 100]);
        Ok(Vec::new())
    }));
    report.assert_clean();
}

#[test]
fn a_cache_that_is_small_beside_the_model_is_a_note() {
    let report = check_large(Stub(sequence(), |plans, inputs| {
        plans.insert(length(inputs), vec![0; 24]);
        Ok(Vec::new())
    }));
    report.assert_clean();
    let notes = json(&report)["notes"].take();
    let note = notes.as_array().unwrap().iter().find(|it| it["shapes"] == 5120).unwrap();
    assert!((24 * 5120..1_000_000).contains(&note["bytes"].as_u64().unwrap()), "{report}");
}

#[test]
fn a_batch_that_is_dear_is_not_taken_to_reach_thousands() {
    let report =
        check_large(Stub(vec![input("x", Element::U8, &["rows", "4"])], |plans, inputs| {
            black_box(vec![0u8; inputs[0].shape()[0] * 20_000_000]);
            plans.insert(inputs[0].shape()[0], vec![0; 3000]);
            Ok(Vec::new())
        }));
    report.assert_clean();
}

fn image() -> Vec<TensorInfo> {
    vec![input("x", Element::U8, &["1", "h", "w"])]
}

#[test]
fn the_shapes_of_several_axes_multiply_only_if_each_has_its_own_entry() {
    let by_sum = Stub(image(), |plans, inputs| {
        plans.insert(inputs[0].shape().iter().sum(), vec![0; 24]);
        Ok(Vec::new())
    });
    check_large(by_sum).assert_clean();
    let report = check_large(Stub(image(), |plans, inputs| {
        plans.insert(inputs[0].shape()[1] << 16 | inputs[0].shape()[2], vec![0; 24]);
        Ok(Vec::new())
    }));
    assert_eq!(report.outcome(), Outcome::Findings, "{report}");
}

#[test]
fn a_limit_beyond_the_range_bounds_a_cache() {
    let report = check_large(Stub(sequence(), |plans, inputs| {
        (length(inputs) <= 256).then_some(()).ok_or("it is too long")?;
        plans.insert(length(inputs), vec![0; 3000]);
        Ok(Vec::new())
    }));
    report.assert_clean();
    assert!(report.to_string().contains(" over 256 of them"), "{report}");
}

#[test]
fn a_cache_is_no_note_if_it_is_large_or_its_entries_grow_or_old_shapes_add_to_it() {
    let large = Stub(sequence(), |plans, inputs| {
        plans.insert(length(inputs), vec![0; 300]);
        Ok(Vec::new())
    });
    let growing = Stub(sequence(), |plans, inputs| {
        plans.insert(length(inputs), vec![0; length(inputs) * 3]);
        Ok(Vec::new())
    });
    // It plans anew whenever the shape changes, and keeps every old plan.
    let changing = Stub(sequence(), |plans, inputs| {
        let shape = length(inputs).to_ne_bytes().to_vec();
        if plans.get(&0) != Some(&shape) {
            plans.insert(0, shape);
            plans.insert(plans.len(), vec![0; 24]);
        }
        Ok(Vec::new())
    });
    let logging = Stub(sequence(), |log, _| {
        log.entry(0).or_default().extend([0; 8]);
        Ok(Vec::new())
    });
    for stub in [large, growing, changing, logging] {
        let report = check_large(stub);
        assert_eq!(report.outcome(), Outcome::Findings, "{report}");
    }
}

#[test]
fn the_tables_of_one_cache_are_one_finding_and_a_leak_beside_them_is_another() {
    static KERNELS: Mutex<BTreeMap<usize, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let report = check(Stub(sequence(), |plans, inputs| {
        plans.entry(length(inputs)).or_insert_with(|| vec![0; 3000]);
        KERNELS.lock().unwrap().entry(length(inputs)).or_insert_with(|| vec![0; 5000]);
        (inputs[0].bytes().iter().any(|it| *it != inputs[0].bytes()[0])).then(|| lose(8));
        Ok(Vec::new())
    }));
    let mut findings: Vec<_> = report.findings().iter().collect();
    findings.sort_by_key(|found| found.kind() == Kind::Leak);
    let [cache, leak] = findings[..] else { panic!("{report}") };
    assert!((8000.0..8400.0).contains(&cache.per_lap().unwrap()), "{report}");
    assert!(cache.to_string().contains("per lap of it outlives every handle"), "{report}");
    assert_eq!(leak.per_lap(), Some(8.0), "{report}");
}
