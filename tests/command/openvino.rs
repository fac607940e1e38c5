//! OpenVINO, which `.ci/runtimes` downloads. `OPENVINO_LIBRARY_PATH` must lead to 2026.5.1, and
//! `OPENVINO_2023_LIBRARY_PATH` to 2023.0.1.
//!
//! OpenVINO takes tens of milliseconds to compile even a tiny model, so most tests replay a trace.

use leakproof::inference::{HostTensor, OpenVino, Runtime};
use serde_json::Value;

use crate::bad_input::assert_refused;
use crate::native::assert_repro_shows_it;
use crate::{Folder, model, onnx};

const OPENVINO: &str = "--runtime openvino";
const REPLAY: &str = "--runtime openvino --seed 1 --laps 64 --time 10m";
const OPEN: &str = "model0 = load()\ncompiled0 = compile(model0)\nsession0 = open(compiled0)\n";

/// `y = x + w` in OpenVINO's IR, where `x` is `u8[n, 2]` and `w` is two bytes in the `.bin`. The
/// releases have different numbers for this type.
const IR: &str = r#"<?xml version="1.0"?>
<net name="sum" version="11"><layers>
  <layer id="0" name="x" type="Parameter" version="opset1"><data shape="?,2" element_type="u8"/>
    <output><port id="0" precision="U8" names="x"><dim>-1</dim><dim>2</dim></port></output></layer>
  <layer id="1" name="w" type="Const" version="opset1">
    <data shape="2" element_type="u8" offset="0" size="2"/>
    <output><port id="0" precision="U8"><dim>2</dim></port></output></layer>
  <layer id="2" name="sum" type="Add" version="opset1">
    <input><port id="0"><dim>-1</dim><dim>2</dim></port><port id="1"><dim>2</dim></port></input>
    <output><port id="2" precision="U8"><dim>-1</dim><dim>2</dim></port></output></layer>
  <layer id="3" name="y" type="Result" version="opset1">
    <input><port id="0"><dim>-1</dim><dim>2</dim></port></input></layer>
</layers><edges>
  <edge from-layer="0" from-port="0" to-layer="2" to-port="0"/>
  <edge from-layer="1" from-port="0" to-layer="2" to-port="1"/>
  <edge from-layer="2" from-port="2" to-layer="3" to-port="0"/>
</edges></net>"#;

/// The flag that picks 2023.0.1.
fn old_library() -> String {
    let path = std::env::var("OPENVINO_2023_LIBRARY_PATH").expect("OPENVINO_2023_LIBRARY_PATH");
    format!("--library {}", path.replace(' ', "\u{a0}"))
}

/// A folder with `runs.trace`, which runs one request again and again.
fn with_trace(repeat: &str, sizes: &str) -> Folder {
    let folder = Folder::new();
    let lap = format!("inputs0 = make_inputs({sizes})\noutputs0 = run(session0, inputs0)");
    folder.write("runs.trace", format!("{OPEN}{repeat} {{\n{lap}\n}}\n"));
    folder
}

fn findings(results: &Value) -> &[Value] {
    results[0]["findings"].as_array().unwrap()
}

#[test]
#[ignore = "needs OpenVINO"]
fn every_operation_works_on_each_format() {
    let folder = Folder::new();
    folder.write("sum.xml", IR);
    folder.write("sum.bin", [1, 2]);
    folder.write("dense.tflite", model("dense.tflite"));
    let scalar = [onnx::node("Relu", &["x"]), onnx::input("x", onnx::FLOAT, &[])];
    folder.write("scalar.onnx", onnx::graph(&scalar));
    let old = format!("sum.xml {}", old_library());
    for subject in ["scalar.onnx", "dense.tflite", "sum.xml", &old] {
        let (text, _) = folder.run(&format!("profile {subject} {OPENVINO}"), 0);
        for operation in ["compile_on", "run", "run_async", "copy_over", "read_outputs"] {
            assert!(text.contains(&format!("\n{operation} ")), "{text}");
        }
    }
}

#[test]
#[ignore = "needs OpenVINO"]
fn one_shape_is_clean() {
    let folder = with_trace("repeat", "axis0: 2");
    folder.run(&format!("replay runs.trace mlp.onnx {REPLAY}"), 0);
}

#[test]
#[ignore = "needs OpenVINO"]
fn each_new_shape_is_kept_and_less_so_without_the_runtime_cache() {
    let folder = with_trace("repeat", "axis0: any");
    let is_in_compiled = |found: &Value| found["holder"]["root"] == "compiled0";
    let results = folder.results(&format!("replay runs.trace mlp.onnx {REPLAY} --repro out"), 1);
    let [found] = findings(&results) else { panic!("{results:#}") };
    assert!(is_in_compiled(found), "{results:#}");
    assert_repro_shows_it(&folder, found);

    // oneDNN's cache, which the whole process shares, is still there.
    let cure = "--option CPU_RUNTIME_CACHE_CAPACITY=0";
    let results = folder.results(&format!("replay runs.trace mlp.onnx {REPLAY} {cure}"), 1);
    assert!(!findings(&results).iter().any(is_in_compiled), "{results:#}");
}

#[test]
#[ignore = "needs OpenVINO"]
fn each_thread_that_runs_a_request_is_kept_only_by_2023() {
    let folder = with_trace("repeat on a new thread", "axis0: 1");
    let replay = format!("replay runs.trace mlp.onnx {REPLAY}");
    folder.run(&replay, 0);
    let results = folder.results(&format!("{replay} {}", old_library()), 1);
    assert!(
        findings(&results)[0]["stack"].to_string().contains("CPUStreamsExecutor"),
        "{results:#}"
    );
}

#[test]
#[ignore = "needs OpenVINO"]
fn a_wrong_option_or_model_is_refused() {
    let (folder, check) = (Folder::new(), format!("check {OPENVINO}"));
    for check in [check.clone(), format!("{check} {}", old_library())] {
        assert_refused(
            &folder,
            &[
                (&format!("{check} --option FAST=YES"), r#"the option "FAST"="YES""#),
                (&format!("{check} --option NUM_STREAMS=all"), r#"the option "NUM_STREAMS"="all""#),
            ],
        );
    }
    folder.write("sum.xml", IR);
    assert_refused(
        &folder,
        &[
            (&format!("{check} --option CACHE_ENCRYPTION_CALLBACKS=1"), "cannot be given as"),
            (&format!("{check} custom_op.onnx"), "my.Foo"),
            (&format!("{check} sum.xml"), "it does not load as a model"),
        ],
    );
}

#[test]
#[ignore = "needs OpenVINO and two processors"]
fn a_run_that_fails_inside_the_graph_is_an_error() {
    let processors = std::thread::available_parallelism().unwrap().get();
    assert!(processors > 1, "with one processor, OpenVINO reports no such error");
    let folder = Folder::new();
    let (x, w) = (onnx::input("x", onnx::FLOAT, &["n"]), onnx::input("w", onnx::FLOAT, &["3"]));
    folder.write("sum.onnx", onnx::graph(&[onnx::node("Add", &["x", "w"]), x, w]));
    let check = format!("check sum.onnx {OPENVINO} --dim axis0=2");
    assert_refused(&folder, &[(&check, "it runs on none of the inputs tried")]);
}

#[test]
#[ignore = "needs OpenVINO"]
fn a_library_of_another_kind_or_version_is_refused() {
    let folder = Folder::new();
    let of_version = |version: &str| {
        format!(
            "int ov_get_openvino_version(const char **out) {{ *out = \"{version}-1\"; return 0; }}
             void ov_version_free(void *version) {{ (void)version; }}"
        )
    };
    for (source, cause) in [
        ("int other;".into(), "is not OpenVINO's C library"),
        (of_version("2022.3.0"), "is OpenVINO 2022.3.0, and a release from 2023 to 2026 is needed"),
        (of_version("2027.0.0"), "is OpenVINO 2027.0.0, and a release"),
        (of_version("2026.0.0"), "ov_free"),
    ] {
        folder.build("mock.so", &source);
        assert_refused(&folder, &[(&format!("check {OPENVINO} --library ./mock.so"), cause)]);
    }
}

#[test]
#[ignore = "needs OpenVINO"]
fn a_models_state_is_reset_for_each_run_and_its_beam_is_valid() {
    let folder = Folder::new();
    for name in ["stateful.xml", "stateful.bin"] {
        folder.write(name, model(&format!("exports/{name}")));
    }
    let trace = "m = load()\nc = compile(m)\ns = open(c)\nrepeat {\n\
                 i = make_inputs(axis0: 2, axis1: 9, beam_idx: 0)\no = run(s, i)\n}";
    folder.write("runs.trace", trace);
    let results = folder.results(&format!("replay runs.trace stateful.xml {REPLAY}"), 0);
    assert_eq!(results[0]["coverage"]["held"], serde_json::json!(["beam_idx=0"]));
}

#[test]
#[ignore = "needs OpenVINO, also 2023"]
fn strings_of_any_length_go_through_a_run_but_not_in_2023() {
    let tensor = |texts: &[&str]| {
        HostTensor::from_strings(&[texts.len()], texts.iter().map(|it| (*it).into()).collect())
            .unwrap()
    };
    let texts = ["", "é", "a text that is too long to lie within its std::string"];
    let runtime = OpenVino::new();
    let mut session = runtime.open(&runtime.load("models/strings.onnx".as_ref()).unwrap()).unwrap();
    let outputs = runtime.run(&mut session, &[&runtime.tensor(&tensor(&texts)).unwrap()]).unwrap();
    assert_eq!(runtime.copy_to_host(&outputs[0]).unwrap(), tensor(&texts.repeat(2)));
    assert_eq!(runtime.copy_to_host(&runtime.tensor(&tensor(&[])).unwrap()).unwrap(), tensor(&[]));

    let old = OpenVino::new().library(std::env::var("OPENVINO_2023_LIBRARY_PATH").unwrap());
    assert!(old.tensor(&tensor(&texts)).unwrap_err().to_string().contains("2025.2 or later"));
    let extended = format!("check mlp.onnx {OPENVINO} {} --extension mlp.onnx", old_library());
    assert_refused(&Folder::new(), &[(&extended, "an extension needs OpenVINO 2025.2 or later")]);
}
