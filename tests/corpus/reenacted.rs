//! The five re-enactments of the `demo` command, finding by finding.

use leakproof::{Allowance, Check, Outcome, Report};

use crate::reenactments::{ALL, Reenactment, Twin, arm_nn, flashlight, mindspore, tizen, tvm};
use crate::{json, seeds};

/// Each expected finding is the faulty function, and a summary of the rest.
fn assert_findings(subject: &Reenactment, expected: &[(&str, &str)]) -> Report {
    let check = |seed| {
        let report = crate::run(seed, |api| (subject.declare)(api, Twin::Faulty));
        let json = json(&report);
        assert_eq!(report.findings().len(), expected.len(), "{report}");
        for (function, summary) in expected {
            let mut all = report.findings().iter().zip(json["findings"].as_array().unwrap());
            let named = all.find(|(found, _)| match found.stack() {
                [] => found.resource() == Some(function),
                stack => stack.iter().any(|frame| frame.function().unwrap().ends_with(function)),
            });
            let (found, details) =
                named.unwrap_or_else(|| panic!("nothing names {function}\n{report}"));
            let shown = format!(
                "{} {} {} {} direct={}: {}",
                found.kind(),
                found.resource().unwrap(),
                found.per_lap().unwrap(),
                details["reachability"].as_str().unwrap(),
                details["direct_per_lap"],
                crate::one_line(found).replace("output_info", "input_info"),
            );
            assert_eq!(shown, *summary, "\n{report}");
        }
        report
    };
    seeds().map(check).reduce(|_, last| last).unwrap()
}

#[test]
fn tvm_loses_a_staging_buffer() {
    let summary = "leak c-heap 69632 lost direct=69632.0: tensor0 = empty(batch: 1) repeat { copy_from_host(tensor0) }";
    _ = assert_findings(&tvm::REENACTMENT, &[("Tensor::copy_from_host", summary)]);
}

#[test]
fn tizen_has_three_distinct_leaks() {
    _ = assert_findings(
        &tizen::REENACTMENT,
        &[
            (
                "Engine::query_info",
                "leak c-heap 1320 lost direct=1320.0: engine0 = open() repeat { input_info(engine0) }",
            ),
            (
                "Engine::get_tensor_buffers",
                "leak c-heap 5544 lost direct=424.0: engine0 = open() repeat { get_buffers(engine0) }",
            ),
            (
                "Engine::run",
                "leak c-heap 5544 lost direct=424.0: engine0 = open() repeat { run(engine0) }",
            ),
        ],
    );
}

#[test]
fn arm_nn_has_reachable_growth() {
    let summary = "growth c-heap 160 reachable direct=null: runtime0 = create_runtime() network0 = create_network(layers: 1) \
                   repeat { loaded0 = load_network(runtime0, network0) }";
    let report = assert_findings(&arm_nn::REENACTMENT, &[("Runtime::cache_kernel", summary)]);
    assert!(
        json(&report)["notes"]
            .to_string()
            .contains("create_runtime keeps 81,920 B of C heap from its first use")
    );
}

#[test]
fn arm_nn_s_growth_can_be_capped() {
    for seed in seeds() {
        for (cap, outcome) in [(160.0, Outcome::Clean), (159.0, Outcome::Findings)] {
            let allowance = Allowance::frame("cache_kernel", "known").max_per_lap(cap);
            let check = Check::new().seed(seed).save(false).cases(16).allow(allowance);
            let report = check.run(|api| (arm_nn::REENACTMENT.declare)(api, Twin::Faulty));
            assert_eq!(
                (report.outcome(), report.findings().len() + report.allowed().len()),
                (outcome, 1),
                "{report}"
            );
        }
    }
}

#[test]
fn flashlight_has_four_distinct_leaks() {
    _ = assert_findings(
        &flashlight::REENACTMENT,
        &[
            (
                "Decoder::begin",
                "leak c-heap 8664 lost direct=472.0: decoder0 = new_decoder() repeat { decode_begin(decoder0) }",
            ),
            (
                "create_library_handle",
                "leak c-heap 1024 lost direct=1024.0: repeat on a new thread { forward() }",
            ),
            (
                "Trie::insert",
                "leak c-heap 176 lost direct=88.0: repeat { trie0 = new_trie() insert_word(trie0, letters: 2) }",
            ),
            (
                "new_block_record",
                "leak c-heap 48 lost direct=48.0: repeat { array0 = new_array(frames: 1) }",
            ),
        ],
    );
}

#[test]
fn mindspore_leaks_on_both_paths_and_on_a_gauge() {
    let report = assert_findings(
        &mindspore::REENACTMENT,
        &[
            (
                "Delegate::build",
                "leak c-heap 264 lost direct=264.0: delegate0 = new_delegate() repeat { build(delegate0) }",
            ),
            (
                "executors",
                "leak executors 1 unknown direct=null: repeat { delegate0 = new_delegate() build(delegate0) }",
            ),
        ],
    );
    assert_eq!(
        json(&report)["findings"][0]["other_routes"],
        serde_json::json!(["build_unsupported"])
    );
}

#[test]
fn each_fixed_twin_is_clean() {
    for subject in &ALL {
        println!("{}: {}", subject.name, subject.story);
        _ = crate::assert_clean(|api| (subject.declare)(api, Twin::Fixed));
    }
}

macro_rules! agree_with_valgrind {
    ($($subject:ident),*) => {
        mod agrees_with_valgrind {$(
            #[test]
            #[ignore = "needs Valgrind"]
            fn $subject() {
                use crate::reenactments::{Twin, $subject::REENACTMENT};
                crate::valgrind::compare(|api| (REENACTMENT.declare)(api, Twin::Faulty));
            }
        )*}
    };
}
agree_with_valgrind!(tvm, tizen, arm_nn, flashlight, mindspore);
