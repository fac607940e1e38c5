//! Pastes each cure that a report can print into a program of `tests/cures`, and runs that.
//! `.ci/full cures` gets the runtimes.

use std::path::Path;
use std::process::Command;

use super::{LiteRt, LlamaCpp, OnnxRuntime, OpenVino, Tvm};
use crate::models::Runtime;

const RUNTIMES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/runtimes");

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.env("ORT_DISABLE_TELEMETRY", "1").output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// What the program prints with these lines in it. `words` are Python's path, or the compiler's
/// flags, with `@` for the folder of the runtimes.
fn run(program: &str, words: &str, cure: &str) -> String {
    let (folder, words) = (tempfile::tempdir().unwrap(), words.replace('@', RUNTIMES));
    let (source, built) = (folder.path().join(program), folder.path().join("program"));
    let text = std::fs::read_to_string(Path::new("tests/cures").join(program)).unwrap();
    std::fs::write(&source, text.replace("# CURE", cure).replace("// CURE", cure)).unwrap();
    if program.ends_with(".py") {
        let path = format!("tests/cures:{words}");
        return output_of(Command::new("python3").arg("-B").arg(&source).env("PYTHONPATH", path));
    }
    let mut compiler = Command::new(if program.ends_with(".c") { "cc" } else { "c++" });
    // A cure does not say how its user handles errors.
    compiler.args(["-Wall", "-Wextra", "-Werror", "-Wno-unused-result", "-Itests/cures"]);
    output_of(compiler.arg(&source).arg("-o").arg(&built).args(words.split_whitespace()));
    let libraries = words.split_whitespace().filter_map(|word| word.strip_prefix("-L"));
    let mut command = Command::new(&built);
    command.env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap());
    output_of(command.arg(if cure.is_empty() { "uncured" } else { "cured" }))
}

/// Each program prints a number of bytes, which each of its cures must lower by many pages.
fn assert_each_helps<'a>(program: &str, words: &str, cures: impl Iterator<Item = &'a str>) {
    let bytes = |cure: &str| run(program, words, cure).parse::<i64>().unwrap();
    let without = bytes("");
    for cure in cures {
        let with = bytes(cure);
        assert!(with + (64 << 10) < without, "{with} B with, {without} B without:\n{cure}");
    }
}

fn in_python(runtime: impl Runtime) -> impl Iterator<Item = &'static str> {
    runtime.memory_settings().iter().map(|it| it.python).filter(|it| !it.is_empty())
}

fn in_c(runtime: impl Runtime) -> impl Iterator<Item = &'static str> {
    runtime.memory_settings().iter().map(|it| it.c)
}

#[test]
#[ignore = "needs ONNX Runtime and its headers"]
fn each_cure_helps_onnxruntime() {
    assert_each_helps("on_onnxruntime.py", "@/onnxruntime-1.23.2", in_python(OnnxRuntime::new()));
    let flags = "-isystem @/onnxruntime-cpp/include/onnxruntime/core/session -L@/onnxruntime-cpp/lib \
                 -lonnxruntime -Wl,--allow-shlib-undefined";
    assert_each_helps("on_onnxruntime.c", flags, in_c(OnnxRuntime::new()));
}

#[test]
#[ignore = "needs OpenVINO"]
fn each_cure_helps_openvino() {
    assert_each_helps("on_openvino.py", "@/openvino", in_python(OpenVino::new()));
    let flags = "-isystem @/openvino/openvino/include -L@/openvino/openvino/libs \
                 -l:libopenvino_c.so.2651 -Wl,--allow-shlib-undefined";
    assert_each_helps("on_openvino.c", flags, in_c(OpenVino::new()));
}

#[test]
#[ignore = "needs TVM"]
fn each_cure_helps_tvm() {
    assert_each_helps("on_tvm.py", "@/tvm", in_python(Tvm::new()));
    let flags = "-std=c++17 -isystem @/tvm/tvm_ffi/include -L@/tvm/tvm_ffi/lib -L@/tvm/tvm/lib \
                 -Wl,--no-as-needed -ltvm_ffi -ltvm_runtime";
    assert_each_helps("on_tvm.cpp", flags, in_c(Tvm::new()));
}

/// The wheel has no headers. Its cures in C have a test beside them.
#[test]
#[ignore = "needs LiteRT, and MediaPipe's models"]
fn each_cure_helps_litert() {
    assert_each_helps("on_litert.py", "@/litert", in_python(LiteRt::new()));
}

#[test]
#[ignore = "needs llama-cpp-python 0.3.24 and 0.3.38"]
fn each_cure_reaches_llama_cpp() {
    for package in ["@/llama-cpp-python-0.3.24", "@/llama-cpp-python-0.3.38"] {
        let flags = format!(
            "-isystem {package}/include -L{package}/llama_cpp/lib -lllama \
                             -Wno-deprecated-declarations -Wl,--allow-shlib-undefined"
        );
        for (program, words, cures) in [
            ("on_llama_cpp.py", package, Vec::from_iter(in_python(LlamaCpp::new()))),
            ("on_llama_cpp.c", &flags, Vec::from_iter(in_c(LlamaCpp::new()))),
        ] {
            let without = run(program, words, "");
            cures.iter().for_each(|cure| assert_ne!(run(program, words, cure), without, "{cure}"));
        }
    }
}

#[test]
fn each_cure_of_the_allocator_helps() {
    let settings = crate::search::allocators_cures();
    assert_each_helps("on_glibc.py", "", settings.iter().map(|it| it.1.python.as_str()));
    assert_each_helps("on_glibc.c", "-pthread", settings.iter().map(|it| it.1.c.as_str()));
}
