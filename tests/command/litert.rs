//! LiteRT, from ai-edge-litert 2.4.1. `LITERT_LIBRARY_PATH` must lead to it.

use serde_json::json;

use crate::bad_input::assert_refused;
use crate::onnx::{npy, npz};
use crate::{Folder, SHORTEST, model};

const DENSE: &str = "dense.tflite --runtime litert";

fn with_model() -> Folder {
    let folder = Folder::new();
    folder.write("dense.tflite", model("dense.tflite"));
    folder
}

/// The model has no `has_rank`, so its free axis shows only when it is resized.
#[test]
#[ignore = "needs LiteRT"]
fn a_model_with_a_free_axis_is_clean_and_quiet() {
    let folder = with_model();
    let search = "--seed 1 --cases 2 --laps 64 --time 10m --json report.json";
    let (text, errors) = folder.run(&format!("check {DENSE} {search}"), 0);
    assert!(errors.is_empty() && text.contains("LiteRT ABI 1.7.0"), "{text}{errors}");
    let report: serde_json::Value = serde_json::from_str(&folder.read("report.json")).unwrap();
    let coverage = &report["results"][0]["coverage"];
    assert_eq!(coverage["dimensions"], json!([{"name": "axis0", "low": 1, "high": 80}]));
    for operation in coverage["operations"].as_array().unwrap() {
        let (calls, successes) = (&operation["calls"], &operation["successes"]);
        match operation["name"].as_str().unwrap() {
            "load_missing" | "run_wrong_shape" | "run_missing_input" => assert_eq!(successes, 0),
            _ => assert!(operation["may_fail"] == true || calls == successes, "{operation}"),
        }
    }
}

/// LiteRT passes over options that it does not know, so only their effect shows that they arrive.
#[test]
#[ignore = "needs LiteRT"]
fn options_reach_the_compiled_model() {
    let folder = with_model();
    let allocations_of_open = |options: &str| {
        let (text, _) = folder.run(&format!("profile {DENSE}{options}"), 0);
        let row = text.lines().find(|line| line.starts_with("open ")).unwrap();
        let number = row.split_whitespace().nth(1).unwrap();
        number.replace(',', "").parse::<u32>().unwrap()
    };
    let one_thread = allocations_of_open(" --option num_threads=1");
    assert!(allocations_of_open(" --option num_threads=4") > one_thread);
    assert!(allocations_of_open(" --option kernel_mode=BUILTIN") < one_thread);
}

#[test]
#[ignore = "needs LiteRT"]
fn a_cut_off_model_is_refused() {
    let folder = Folder::new();
    folder.write("dense.tflite", &model("dense.tflite")[..300]);
    assert_refused(&folder, &[(&format!("check {DENSE} {SHORTEST}"), "damaged")]);
}

#[test]
fn a_wrong_option_is_named() {
    let given = |option: &str| format!("check {DENSE} --option {option}");
    assert_refused(
        &with_model(),
        &[
            (&given("threads=2"), "there is no option `threads`: LiteRT has num_threads"),
            (&given("num_threads=-1"), "`num_threads` is from 0 to 1024, not `-1`"),
            (&given("kernel_mode=gpu"), "`kernel_mode` is delegate, builtin or reference"),
            (&given("enable_ynnpack=maybe"), "`enable_ynnpack` is true or false"),
            (&given("xnnpack_flags=all"), "`xnnpack_flags` is a sum of flags"),
        ],
    );
}

#[test]
fn a_library_of_another_version_is_refused() {
    let folder = with_model();
    let newer =
        r#"int LiteRtGetRuntimeAbiVersion(const char **out) { *out = "1.70.0"; return 0; }"#;
    for (source, cause) in [
        ("void other(void) {}", "is not LiteRT: use "),
        ("void LiteRtCreateEnvironment(void) { __builtin_trap(); }", "is an older LiteRT: use "),
        (newer, "is LiteRT with ABI 1.70.0, not 1.7.x: use "),
    ] {
        folder.build("mock.so", source);
        assert_refused(&folder, &[(&format!("check {DENSE} --library ./mock.so"), cause)]);
    }
}

fn with_signatures() -> Folder {
    let folder = Folder::new();
    folder.write("two.tflite", model("signatures.tflite"));
    folder
}

#[test]
#[ignore = "needs LiteRT"]
fn every_signature_is_run_alone_and_with_the_others() {
    let coverage = |flags: &str| {
        let check = format!("check two.tflite {SHORTEST}{flags}");
        let coverage = with_signatures().results(&check, 0)[0]["coverage"].take();
        let names = |list: &str, is_wanted: &dyn Fn(&serde_json::Value) -> bool| {
            let wanted = coverage[list].as_array().unwrap().iter().filter(|it| is_wanted(it));
            wanted.map(|it| it["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
        };
        let has_run = |it: &serde_json::Value| {
            it["name"].as_str().unwrap().starts_with("run_only") && it["calls"] == it["successes"]
        };
        (names("sizes_tried", &|it| it["high"] == 20), names("operations", &has_run))
    };
    let both = ("axis0 decode.axis0".into(), "run_only_encode run_only_decode".into());
    assert_eq!(coverage(""), both);
    assert_eq!(coverage(" --option signature=decode"), ("axis0".into(), String::new()));
    let unknown = "it has no signature `main`; it has encode, decode";
    assert_refused(&with_signatures(), &[("check two.tflite --option signature=main", unknown)]);
}

#[test]
#[ignore = "needs LiteRT"]
fn a_request_runs_the_signatures_that_it_has_inputs_for() {
    let (folder, check) = (with_signatures(), format!("check two.tflite {SHORTEST} --inputs"));
    for (name, id) in [("good.npz", 1i32), ("bad.npz", 2)] {
        folder.write(name, npz(&[("decode.ids", npy("<i4", "(1,)", &id.to_le_bytes()))]));
    }
    let (text, _) = folder.run(&format!("{check} good.npz"), 0);
    assert!(text.contains("warning: the signature `encode` was not run: no request has x\n"));
    assert!(!text.contains("`decode` was not run"), "{text}");
    assert_refused(&folder, &[(&format!("{check} bad.npz"), "in its signature `decode`, ")]);
}

#[test]
#[ignore = "needs LiteRT"]
fn the_weight_cache_and_ynnpack_reach_the_compiled_model() {
    let folder = with_model();
    let options = "--option enable_ynnpack=False --option xnnpack_weight_cache_path=a\"b\\c#.bin";
    folder.run(&format!("check {DENSE} {SHORTEST} --only run {options}"), 0);
    assert!(folder.0.path().join("a\"b\\c#.bin").metadata().unwrap().len() > 0);
    let ynnpack = format!("check {DENSE} --option enable_ynnpack=true");
    assert_refused(&folder, &[(&ynnpack, "needs a build that has YNNPACK")]);
}
