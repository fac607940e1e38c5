//! Each bad input exits 2, with one line that names the cause.

use crate::onnx::{self, npy};
use crate::{Folder, model};

#[track_caller]
pub fn assert_refused(folder: &Folder, cases: &[(&str, &str)]) {
    for (arguments, cause) in cases {
        let (text, errors) = folder.run(arguments, 2);
        assert!(text.is_empty() && errors.lines().count() == 1, "{arguments}: {text}{errors}");
        assert!(
            errors.starts_with("leakproof: error: ") && errors.contains(cause),
            "{arguments}: {errors}"
        );
    }
}

#[test]
fn a_file_that_is_no_model_is_named_for_what_it_is() {
    let (folder, whole) = (Folder::new(), model("mlp.onnx"));
    let nested =
        (0..200).fold(Vec::new(), |inner, _| onnx::field(1, onnx::field(5, onnx::field(6, inner))));
    for (bytes, cause) in [
        (&b""[..], "it is empty: export or download the model again"),
        (&whole[..4000], "it is cut off or damaged: export or download the model again"),
        (&whole[..whole.len() - 6], "it is cut off"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "run `git lfs pull`"),
        (
            b"\xef\xbb\xbf\n<!DOCTYPE html><html>",
            "it is a web page, not the model: download the raw",
        ),
        (b"PK\x03\x04\0\0archive/data.pkl", "it is a PyTorch file, not an ONNX model: export"),
        (b"\x80\x02\x8a\nl\xfc\x9cF", "as an older PyTorch file is"),
        (b"\x02\0\0\0\0\0\0\0{}", "it is a safetensors file"),
        (b"GGUF\x03\0\0\0", "it is a GGUF file"),
        (b"\x1c\0\0\0TFL3", "it is a TFLite file"),
        (b"These are notes, not a model.\n", "it does not load as a model: "),
        (&onnx::with_weights_in("w.bin"), "external weights, ./w.bin, is missing: put it beside"),
        (&onnx::graph(&[nested]), "nested over 30 deep"),
    ] {
        folder.write("model.onnx", bytes);
        assert_refused(&folder, &[("check model.onnx", cause)]);
    }
    std::fs::File::create(folder.0.path().join("model.onnx")).unwrap().set_len(3 << 30).unwrap();
    folder.write("cut.so", [&b"\x7fELF"[..], &[1; 100]].concat());
    assert_refused(
        &folder,
        &[
            ("check model.onnx", "it is over 2 GiB"),
            ("check missing.onnx", "missing.onnx: it cannot be read: No such file"),
            (
                "check custom_op.onnx",
                "the runtime cannot run it: tract does not implement the operator Foo",
            ),
            ("profile custom_op.onnx", "tract does not implement the operator Foo"),
            ("check mlp.onnx --runtime tvm", "it is not a shared library"),
            ("check cut.so --runtime tvm", "it is cut off"),
            ("check cut.so", "for TVM, pass --runtime tvm"),
        ],
    );
}

#[test]
fn sizes_and_inputs_that_do_not_fit_are_refused() {
    let folder = Folder::new();
    folder.write("doubles.npy", npy("<f8", "(1, 16)", &[0; 128]));
    folder.write("narrow.npy", npy("<f4", "(1, 8)", &[0; 32]));
    assert_refused(
        &folder,
        &[
            ("check mlp.onnx --dim batch=1..4", "it has no free dimension `batch`; it has n"),
            ("check mlp.onnx --dim n=9..4", "is reversed: write 4..9; its free dimensions are n"),
            ("check mlp.onnx --dim n=1..99999999999", "a run with n=99999999999 would take about "),
            ("check mlp.onnx --dim n=99999999999", ": lower that range"),
            (
                "check mlp.onnx --input x=doubles.npy",
                "`x` takes f32, and the data is f64: convert it",
            ),
            (
                "check mlp.onnx --input x=narrow.npy",
                "takes the shape [n, 16], and the data has [1, 8]",
            ),
            ("check mlp.onnx --input y=narrow.npy", "it has no input `y`; it has x"),
            (
                "check mlp.onnx --input x=mlp.onnx",
                "it is not a .npy file: write it with numpy.save",
            ),
            ("profile --along width", "there is no argument `width` to profile along"),
            ("check --threads 2", "--threads needs --runtime onnxruntime"),
        ],
    );
    assert!(folder.run("check --time soon", 2).1.contains("expected a time such as 30s"));
    assert!(folder.run("check --shard 0/3", 2).1.contains("with I from 1 to N"));
}

#[test]
fn files_that_cannot_be_read_or_written_are_refused_before_the_search() {
    let folder = Folder::new();
    folder.write("notes.txt", "These are notes.\n");
    folder.write("bad.trace", "format: 1\nmodel0 = unload()\n");
    folder.write("long.trace", (0..10_001).map(|n| format!("m{n} = load()\n")).collect::<String>());
    folder.write("new.trace", "format: 9\n");
    folder.write("new.toml", "format = 9\n");
    folder.write("new.json", "{\"format\": 9}");
    folder.write("deep.json", "[".repeat(100_000));
    folder.write("deep.toml", format!("a = {}", "[".repeat(100_000)));
    folder.write("none/notes.txt", "");
    assert_refused(
        &folder,
        &[
            ("check --json no/folder.json", "no/folder.json cannot be written: No such file"),
            ("check --html no/folder.html", "cannot be written"),
            ("check --junit none", "none cannot be written: Is a directory"),
            ("soak --time 8h --markdown no/", "cannot be written"),
            ("check --repro mlp.onnx/inside", "mlp.onnx/inside cannot be written"),
            ("check none", "there is no .onnx or .ort or .tflite or .gguf or .xml file in none"),
            ("check --allow notes.txt", "the allow file notes.txt cannot be read: line 1: "),
            ("check --allow new.toml", "it has format 9"),
            ("check --allow deep.toml", "line 1: "),
            ("profile --baseline notes.txt", "cannot be read: expected value at line 1"),
            ("profile --baseline new.json", "it has format 9"),
            ("profile --save no/folder.json", "no/folder.json cannot be written"),
            ("merge new.json", "it has format 9"),
            ("merge deep.json", "recursion limit exceeded at line 1"),
            ("replay missing.trace", "the trace missing.trace cannot be read: No such file"),
            ("replay mlp.onnx", "the trace mlp.onnx cannot be read: it is not UTF-8 text"),
            ("replay bad.trace", "line 2: there is no operation `unload`"),
            ("replay long.trace", "line 10001: a trace may have at most 10000 steps"),
            ("replay new.trace", "it has format 9"),
        ],
    );
}

#[test]
fn a_missing_or_wrong_library_is_named() {
    let folder = Folder::new();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let libc = maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
    assert_refused(
        &folder,
        &[
            (
                "check --runtime onnxruntime --library gone.so",
                "there is no ONNX Runtime library at gone.so",
            ),
            ("check --runtime onnxruntime --library mlp.onnx", "invalid ELF header"),
            (&format!("check --runtime onnxruntime --library {libc}"), "is not ONNX Runtime"),
            (&format!("check {libc} --runtime tvm --library {libc}"), "is not TVM's runtime"),
            ("check --runtime tvm", "TVM has no embedded model"),
        ],
    );
}

#[test]
fn an_old_onnxruntime_is_named_with_the_version_that_is_needed() {
    let folder = Folder::new();
    // This is how every release answers a request for a later API than its own.
    let source = "static void *table(unsigned wanted) { (void)wanted; return 0; }
        static const char *version(void) { return \"1.12.1\"; }
        void *OrtGetApiBase(void) { static void *base[] = {table, version}; return base; }";
    folder.build("old.so", source);
    let cause = "is ONNX Runtime 1.12.1, and 1.15 or later is needed";
    assert_refused(&folder, &[("check --runtime onnxruntime --library old.so", cause)]);
}
