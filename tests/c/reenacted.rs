//! The five re-enactments in C++ agree with their twins in Rust. `CORPUS_SEEDS=N` runs seeds 1 to N.

use std::sync::LazyLock;

use leakproof::Check;
use serde_json::Value;

use crate::reenactments::{ALL, Twin};
use crate::{Program, trace};

static IN_CPP: LazyLock<Program> = LazyLock::new(|| Program::of("reenactments.cpp", &[]));

fn seeds() -> impl Iterator<Item = u64> {
    1..=std::env::var("CORPUS_SEEDS").map_or(1, |count| count.parse().unwrap())
}

fn summaries(report: &Value) -> Vec<String> {
    let summary = |it: &Value| {
        let fields = ["kind", "resource", "per_lap", "reachability", "direct_per_lap"];
        // Either of these two is as good as the other.
        let trace = trace(it).replace("output_info", "input_info");
        format!("{} {trace}", fields.map(|field| it[field].to_string()).join(" "))
    };
    let mut all = Vec::from_iter(report["findings"].as_array().unwrap().iter().map(summary));
    all.sort();
    all
}

#[test]
#[ignore = "takes over a minute"]
fn each_has_the_findings_of_its_twin_in_rust_with_lines_of_cpp() {
    let all = || seeds().flat_map(|seed| ALL.iter().map(move |subject| (seed, subject)));
    // A worker runs this test again, so the checks in Rust come first.
    let in_rust = Vec::from_iter(all().map(|(seed, subject)| {
        let check = Check::new().seed(seed).save(false);
        check.run(|api| (subject.declare)(api, Twin::Faulty)).to_json()
    }));
    let mut stacks = String::new();
    for ((seed, subject), in_rust) in all().zip(in_rust) {
        let report = IN_CPP.json(&[subject.name, "faulty", &seed.to_string()], 1);
        assert_eq!(summaries(&report), summaries(&serde_json::from_str(&in_rust).unwrap()));
        for finding in report["findings"].as_array().unwrap() {
            let mut stack = finding["stack"].as_array().unwrap().iter().map(Value::to_string);
            assert!(stack.all(|frame| frame.contains("reenactments.cpp:")), "{finding:#}");
            stacks += &finding["stack"].to_string();
        }
    }
    let functions = "Tensor::copy_from_host Engine::query_info Engine::get_tensor_buffers Engine::run \
                     Runtime::cache_kernel Decoder::begin create_library_handle Trie::insert \
                     new_block_record Delegate::build";
    for function in functions.split(' ') {
        assert!(stacks.contains(function), "no stack has {function}");
    }
}

#[test]
fn each_fixed_twin_is_clean() {
    for (seed, subject) in seeds().flat_map(|seed| ALL.iter().map(move |it| (seed, it))) {
        IN_CPP.text(&[subject.name, "fixed", &seed.to_string()], 0);
    }
}
