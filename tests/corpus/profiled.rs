//! Profiles of subjects whose allocations are known.

use std::sync::OnceLock;

use leakproof::{Api, Check, Profile, arg};

use crate::engine::{CBlock, buffer};
use crate::reenactments::{Twin, tizen};

fn known(api: &mut Api, extra: bool) {
    static TABLE: OnceLock<Vec<u8>> = OnceLock::new();
    let tensor = api.handle_with("tensor", |(_, block): (Vec<u8>, CBlock)| block.free());
    let decoder = api.handle::<bool>("decoder");
    api.create("zeros", tensor, arg("batch", 1..=20usize), |n| (buffer(100 * n), CBlock::new(40)));
    api.call("run", (tensor.write(), arg("name", "[a-z]{8}")), move |_| {
        TABLE.get_or_init(|| buffer(5000));
        let (scratch, staging) = (buffer(300), CBlock::new(200));
        drop(scratch);
        CBlock::new(50).free();
        staging.free();
        drop(extra.then(|| buffer(1)));
    });
    api.create("new_decoder", decoder, (), |()| false);
    api.call("begin", decoder.write(), |has_begun| *has_begun = true).allocates_nothing();
    api.call("step", decoder.read(), |has_begun| {
        has_begun.then(|| drop(buffer(7))).ok_or("not begun")
    })
    .max_bytes(7);
}

fn row(profile: &Profile, name: &str) -> serde_json::Value {
    let json: serde_json::Value = serde_json::from_str(&profile.to_json()).unwrap();
    json["operations"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap().clone()
}

#[test]
fn the_figures_are_exact_on_both_heaps() {
    let profile = leakproof::profile(|api| known(api, false));
    insta::assert_snapshot!(profile.table(), @r"
    operation     allocations  bytes  peak bytes  retained bytes  on the C heap
    zeros                   2    140         140             140              1
    run                     3    550         500               0              2
    new_decoder             0      0           0               0              0
    begin                   0      0           0               0              0
    step                    1      7           7               0              0
    drop tensor             0      0           0            -140              0
    drop decoder            0      0           0               0              0
    ");
    let run = row(&profile, "run");
    let figures = ["allocations", "bytes", "peak_bytes", "first_call_allocations"]
        .map(|name| run[name].as_u64().unwrap());
    assert_eq!(figures, [3, 550, 500, 4]);
    assert_eq!(
        (&run["rust_heap"]["peak_bytes"]["median"], &run["c_heap"]["peak_bytes"]["median"]),
        (&300.into(), &250.into())
    );
}

#[test]
fn stacks_and_growth_along_an_argument_are_shown_on_request() {
    let profile = Check::new().top_stacks(1).along("batch").profile(|api| known(api, false));
    let zeros = row(&profile, "zeros");
    let along = zeros["along"]
        .as_array()
        .unwrap()
        .iter()
        .map(|at| (at[0].as_u64().unwrap(), at[1]["bytes"]["median"].as_u64().unwrap()));
    assert_eq!(along.collect::<Vec<_>>(), [(1, 140), (4, 440), (16, 1640), (20, 2040)]);
    assert!(
        profile.to_string().contains(
            "in `run`:\n  1 allocation and 300 B per call, by\n    corpus::engine::buffer"
        ),
        "{profile}"
    );
    let error = Check::new().along("width").profile(|api| known(api, false));
    assert_eq!(
        error.error(),
        Some("there is no argument `width` to profile along; there are: batch, name")
    );
}

#[test]
fn one_more_allocation_is_a_rise_against_a_baseline_of_format_1() {
    let text = include_str!("../formats/baseline-1.json");
    let baseline = Profile::from_json(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    let [same, more] =
        [false, true].map(|extra| leakproof::profile(|api| known(api, extra)).compare(&baseline));
    assert_eq!(
        (same.has_risen(), same.to_string().as_str()),
        (false, "nothing has changed since the baseline")
    );
    assert!(
        more.has_risen() && more.to_string().contains("run: allocations ROSE from 3 to 4"),
        "{more}"
    );
    assert!(
        Profile::from_json(r#"{"format": 2}"#)
            .unwrap_err()
            .to_string()
            .contains("upgrade leakproof")
    );
}

#[test]
fn a_budget_holds_for_every_warm_call() {
    let profile = Check::new().profile(|api| {
        let log = api.handle::<Vec<u64>>("log");
        api.create("open", log, (), |()| Vec::new());
        api.call("push", log.write(), |log| log.push(1)).allocates_nothing();
    });
    assert_eq!(profile.allocations("push"), Some(0));
    assert!(
        profile
            .to_string()
            .contains("a warm call of `push` made 1 allocation, and may make 0:\n  0.0"),
        "{profile}"
    );
}

#[test]
fn tizens_fixed_run_allocates_nothing() {
    assert_eq!(
        leakproof::profile(|api| (tizen::REENACTMENT.declare)(api, Twin::Fixed)).allocations("run"),
        Some(0)
    );
}

#[test]
fn tizens_faulty_run_breaks_its_budget_with_a_stack() {
    let failure = std::panic::catch_unwind(|| {
        leakproof::profile(|api| (tizen::REENACTMENT.declare)(api, Twin::Faulty))
    });
    let message = *failure.unwrap_err().downcast::<String>().unwrap();
    assert!(message.starts_with("leakproof: over budget"), "{message}");
    assert!(
        message.contains("`run` made 3 allocations, and may make 0")
            && message.contains("tizen::Engine::run"),
        "{message}"
    );
}
