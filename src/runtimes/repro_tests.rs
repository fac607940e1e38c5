//! Writes a repro of every operation on each runtime, builds it and runs it.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use super::{LiteRt, LlamaCpp, OnnxRuntime, OpenVino, Tract, Tvm};
use crate::models::data::{Data, DataSet, Origin};
use crate::models::feed::Feed;
use crate::models::fill::Fill;
use crate::models::operations::{self, Subject};
use crate::models::source::Source;
use crate::models::{Dim, Element, Runtime, TensorInfo};
use crate::trace::{Recipes, Systematic, Trace};
use crate::{Api, Finding, Kind, Report};

/// Writes, builds and runs programs with every operation. One in C is also run under Valgrind.
fn run_every_operation<R: Runtime>(runtime: R, model: &str, sets: Vec<DataSet>) {
    let (element, width) = match Path::new(model).extension().unwrap().to_str() {
        Some("gguf") => (Element::I32, None),
        Some("tflite") => (Element::F32, Some(Dim::Fixed(4))),
        _ => (Element::F32, Some(Dim::Fixed(16))),
    };
    let axes = [Dim::Free("n".into())].into_iter().chain(width).collect();
    let data = Data { sets, origin: Origin::TestData };
    run_with_signature(runtime, model, &[TensorInfo::new("x", element, axes)], data);
}

fn run_with_signature<R: Runtime>(runtime: R, model: &str, signature: &[TensorInfo], data: Data) {
    let mut feed = Feed::of(signature, &data).unwrap();
    if data.sets.is_empty() {
        (feed.dimensions[0].sizes.high, feed.inputs[0].fill) = (4, Fill::Varied(1));
    }
    let material = Arc::new(Source::File(model.into()).open(R::FORMAT, data, false).unwrap());
    let subject = Arc::new(Subject { runtime: Arc::new(runtime), material, feed });
    let schema = Api::declare(|api| operations::declare(api, &subject)).schema;
    let sweeps = crate::trace::systematic::sweeps(Systematic {
        schema: &schema,
        recipes: &Recipes::new(&schema),
    });
    let has_all = |trace: &&Trace| (0..schema.operations.len()).all(|o| trace.calls_operation(o));

    let mut report = Report::of_error(String::new(), None, String::new());
    let crash =
        |trace: &Trace| Finding { trace: trace.print(&schema), ..Finding::new(Kind::Crash) };
    report.findings.extend(sweeps.iter().filter(has_all).map(crash));
    assert!(report.findings.len() >= 2);
    report.suspects.push(report.findings.remove(0));
    let folder = tempfile::tempdir().unwrap();
    let name = format!("a \"model\".{}", Path::new(model).extension().unwrap().display());
    crate::models::repro::write_all(
        folder.path(),
        &name,
        &subject,
        &schema,
        Duration::MAX,
        &mut report,
    );
    let folders = report.suspects.iter().chain(&report.findings).flat_map(|it| &it.repro);
    let last = Vec::from_iter(folders.map(|it| build_and_run(it.as_ref()))).pop().unwrap();
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--error-exitcode=9", "--undef-value-errors=no"]);
    valgrind.arg(concat!("--suppressions=", env!("CARGO_MANIFEST_DIR"), "/tests/valgrind.supp"));
    valgrind.arg(last.get_program()).current_dir(last.get_current_dir().unwrap());
    let is_in_c = last.get_program() != env!("CARGO");
    assert!(!is_in_c || valgrind.env("REPRO_CHILD", "1").status().unwrap().success());
}

/// With a few laps. Returns the command that has run it.
fn build_and_run(project: &Path) -> Command {
    let in_c = project.join("repro.c");
    let path = if in_c.exists() { in_c.clone() } else { project.join("src/main.rs") };
    let main = std::fs::read_to_string(&path).unwrap();
    let short = main.replace("repeat(4096", "repeat(8").replace("one_lap, 4096", "one_lap, 8");
    std::fs::write(&path, short).unwrap();
    let succeed = |command: &mut Command| {
        let output = command.current_dir(project).env("RUST_BACKTRACE", "0").output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !errors.contains("warning"), "{errors}\n{main}");
    };
    let mut program = Command::new(env!("CARGO"));
    let target = concat!(env!("CARGO_MANIFEST_DIR"), "/target/repro");
    program.args(["run", "--quiet", "--target-dir", target]);
    if in_c.exists() {
        succeed(Command::new("cc").args(["-g", "-Wall", "-Wextra", "repro.c", "-o", "repro"]));
        program = Command::new(project.join("repro"));
    }
    succeed(&mut program);
    program
}

fn two_sets() -> Vec<DataSet> {
    let set = |n| vec![(None, Fill::Constant(1).tensor(Element::F32, &[n, 16], 0).unwrap())];
    vec![set(2), set(3)]
}

#[test]
#[ignore = "builds tract again"]
fn every_operation_makes_a_program_for_tract() {
    run_every_operation(Tract, "models/mlp.onnx", Vec::new());
    run_every_operation(Tract, "models/mlp.onnx", two_sets());
}

#[test]
#[ignore = "needs ONNX Runtime and Valgrind"]
fn every_operation_makes_a_sound_program_for_onnxruntime() {
    run_every_operation(OnnxRuntime::new(), "models/mlp.onnx", two_sets());
    run_every_operation(OnnxRuntime::new(), "models/mlp.onnx", Vec::new());
}

#[test]
#[ignore = "needs ONNX Runtime and Valgrind"]
fn maps_and_absent_inputs_make_a_sound_program_for_onnxruntime() {
    let array = |name: &str, shape: &[usize]| {
        (Some(name.to_owned()), Fill::Constant(1).tensor(Element::F32, shape, 0).unwrap())
    };
    let sets = [vec![], vec![array("bias", &[2])], vec![array("scale", &[2])]];
    let requests = sets.map(|more| (String::new(), [vec![array("x", &[3, 2])], more].concat()));
    for (name, data) in [
        ("maps", Data::default()),
        ("optional", Data::default()),
        ("optional", Data::of_requests(requests.into())),
    ] {
        let (model, mut runtime) =
            (format!("models/awkward/containers/{name}.onnx"), OnnxRuntime::new());
        if data.is_whole() {
            runtime.assume_input(TensorInfo::of_any_rank("scale", Element::F32));
        }
        let signature = runtime.inputs(&runtime.load(model.as_ref()).unwrap()).unwrap();
        run_with_signature(runtime, &model, &signature, data);
    }
}

#[test]
#[ignore = "needs TVM and Valgrind"]
fn every_operation_makes_a_sound_program_for_tvm() {
    run_every_operation(Tvm::new(), "target/runtimes/tvm/mlp.so", Vec::new());
}

#[test]
#[ignore = "needs LiteRT and Valgrind"]
fn every_operation_makes_a_sound_program_for_litert() {
    run_every_operation(LiteRt::new(), "models/dense.tflite", Vec::new());
}

#[test]
#[ignore = "needs LiteRT and Valgrind"]
fn several_signatures_make_a_sound_program_for_litert() {
    let (model, runtime) = ("models/signatures.tflite", LiteRt::new());
    let signature = runtime.inputs(&runtime.load(model.as_ref()).unwrap()).unwrap();
    run_with_signature(runtime, model, &signature, Data::default());
}

#[test]
#[ignore = "needs llama.cpp and Valgrind"]
fn every_operation_makes_a_sound_program_for_llama_cpp() {
    run_every_operation(LlamaCpp::new(), "models/llama.gguf", Vec::new());
}

#[test]
#[ignore = "needs OpenVINO and Valgrind"]
fn every_operation_makes_a_sound_program_for_openvino() {
    run_every_operation(OpenVino::new(), "models/mlp.onnx", Vec::new());
}
