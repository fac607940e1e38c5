//! Growth for each new shape: when it is a note, a suspect or a finding.

use std::hint::black_box;

use leakproof::inference::{Element, HostTensor, Model, TensorInfo};
use leakproof::{Outcome, Report};

use crate::quick;
use crate::stub::{Stub, check, input, json};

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
    for stub in [large, growing, changing] {
        let report = check_large(stub);
        assert_eq!(report.outcome(), Outcome::Findings, "{report}");
    }
}
