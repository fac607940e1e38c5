//! ONNX Runtime 1.23.2 and TVM, which `.ci/runtimes` downloads. `ORT_DYLIB_PATH` and
//! `TVM_LIBRARY_PATH` must lead to them.

use std::process::Command;

use serde_json::Value;

use crate::bad_input::assert_refused;
use crate::{Folder, SHORTEST, onnx};

const ORT: &str = "--runtime onnxruntime";
const SEARCH: &str = "--seed 1 --cases 2 --laps 64 --time 10m";
const TVM: &str = "mlp.so --runtime tvm --shape x=f32[n,16]";

pub fn assert_repro_shows_it(folder: &Folder, found: &Value) {
    let (status, text) = run_repro(folder, found);
    assert!(status == Some(1) && text.contains("the heap grows by"), "{text}");
}

pub fn run_repro(folder: &Folder, found: &Value) -> (Option<i32>, String) {
    run_repro_with(folder, found, "")
}

fn run_repro_with(folder: &Folder, found: &Value, flags: &str) -> (Option<i32>, String) {
    let project = folder.0.path().join(found["repro"].as_str().unwrap());
    let line = "cc repro.c -o repro && ./repro";
    assert!(std::fs::read_to_string(project.join("README.md")).unwrap().contains(line));
    let line = line.replace("cc ", "cc -Wall -Wextra -Werror ").replace("&&", "|| exit 9;");
    let mut shell = Command::new("sh");
    let output =
        shell.args(["-c", &format!("{line} {flags}")]).current_dir(project).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.code(), text)
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_grows_with_each_shape() {
    let folder = Folder::new();
    let results = folder.results(&format!("check mlp.onnx {ORT} {SEARCH} --repro out"), 1);
    for found in results[0]["findings"].as_array().unwrap() {
        let trace = "session0 = load()\nrepeat {\n    inputs0 = make_inputs(n: any)\n    outputs0 = run(session0, inputs0)\n}\n";
        assert_eq!(
            (&found["kind"], &found["holder"]["root"]),
            (&"growth".into(), &"session0".into())
        );
        assert_eq!(found["trace"], trace);
    }
    assert_repro_shows_it(&folder, &results[0]["findings"][0]);
    let (status, text) = run_repro_with(&folder, &results[0]["findings"][0], "--same-values");
    assert!(status == Some(0) && text.contains("the heap does not grow"), "{text}");
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_is_clean_with_few_shapes() {
    let folder = Folder::new();
    let (text, _) =
        folder.run(&format!("check {ORT} {SEARCH} --dim n=1..8 --threads 3 --no-arena"), 0);
    assert!(text.contains("as `n` came to the end of its 8 values"), "{text}");
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_takes_strings_and_external_weights_and_gives_maps() {
    let folder = Folder::new();
    folder.write("maps.onnx", onnx::zip_map());
    folder.write("external.onnx", onnx::with_weights_in("w.bin"));
    folder.write("w.bin", [0; 8]);
    let models = "strings.onnx maps.onnx external.onnx";
    let results = folder.results(&format!("check {models} {ORT} {SHORTEST} --dim n=2"), 0);
    for operation in results
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it["coverage"]["operations"].as_array().unwrap())
    {
        assert!(
            operation["may_fail"] == true || operation["calls"] == operation["successes"],
            "{operation}"
        );
    }
    assert!(folder.run(&format!("profile {ORT}"), 0).0.contains("\nrun_binding "));
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_is_given_the_real_data() {
    let (folder, check) = (Folder::new(), format!("check model.onnx {ORT} {SHORTEST}"));
    folder.write("model.onnx", onnx::reshape());
    assert_refused(&folder, &[(&check, "it runs on none of the inputs tried")]);
    folder.write("to.npy", onnx::npy(">i8", "(2,)", &[2i64, 3].map(i64::to_be_bytes).concat()));
    folder.run(&format!("{check} --input to=to.npy"), 0);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_grows_with_each_run_that_it_profiles_and_leaves_no_file() {
    let (folder, check) =
        (Folder::new(), format!("check mlp.onnx {ORT} {SHORTEST} --only run --dim n=1"));
    folder.run(&format!("{check} --option enable_profiling=False"), 0);
    let results = folder.results(&format!("{check} --option enable_profiling=true"), 1);
    for found in results[0]["findings"].as_array().unwrap() {
        assert!(found["kind"] == "growth" && found["holder"]["root"] == "session0", "{found:#}");
    }
    let mut files = std::fs::read_dir(&folder.0).unwrap().map(|entry| entry.unwrap().path());
    assert!(!files.any(|path| path.extension().is_some_and(|it| it == "json")));
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_is_given_no_entry_that_it_would_ignore() {
    let (folder, check) = (Folder::new(), format!("check mlp.onnx {ORT} {SHORTEST} --only load"));
    let known = "--option session.disable_prepacking=1 --option session.intra_op.allow_spinning=0";
    folder.run(&format!("{check} {known} --option graph_optimization_level=ORT_ENABLE_LAYOUT"), 0);
    for key in ["session.disable_prepack", "session.disable_pre_packing", "optimization."] {
        let cause = format!("does not know the option `{key}`");
        assert_refused(&folder, &[(&format!("{check} {known} --option {key}=1"), &cause)]);
    }
}

fn with_module() -> Folder {
    let folder = Folder::new();
    folder.write("mlp.so", std::fs::read("target/runtimes/tvm/mlp.so").unwrap());
    folder
}

#[test]
#[ignore = "needs TVM"]
fn tvms_pool_grows_and_its_naive_allocator_does_not() {
    let folder = with_module();
    folder.run(&format!("check {TVM} {SEARCH} --allocator naive"), 0);
    let results = folder.results(&format!("check {TVM} {SEARCH} --repro out"), 1);
    let found = &results[0]["findings"][0];
    assert!(
        found["kind"] == "leak" && found["trace"].as_str().unwrap().contains("n: any"),
        "{found:#}"
    );
    assert_repro_shows_it(&folder, found);
}

#[test]
#[ignore = "needs TVM"]
fn tvm_needs_a_shape_or_data_for_each_input() {
    let folder = with_module();
    folder.write("x.npy", onnx::npy("<f4", "(2, 16)", &[0; 128]));
    folder.run(&format!("check mlp.so --runtime tvm --input x=x.npy {SHORTEST}"), 0);
    assert_refused(
        &folder,
        &[
            ("check mlp.so --runtime tvm", "give it as --shape 'x=f32[n,16]'"),
            ("check mlp.so --runtime tvm --shape y=f32[1]", "it has no input `y`; it has x"),
        ],
    );
}
