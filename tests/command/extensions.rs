//! Operators from outside the runtime.

use crate::bad_input::assert_refused;
use crate::native::assert_repro_shows_it;
use crate::{Folder, SHORTEST, model};

fn foo_operator(lost: usize) -> String {
    format!("#define LOST {lost}\n{}", include_str!("foo_operator.c"))
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_runs_the_operator_of_an_extension_and_its_leak_is_found() {
    let folder = Folder::new();
    let check =
        format!("check custom_op.onnx --runtime onnxruntime {SHORTEST} --only run --dim n=1");
    folder.build("sound.so", &foo_operator(0));
    folder.build("leaky.so", &foo_operator(48));
    folder.run(&format!("{check} --extension sound.so"), 0);

    folder.write("leakproof.toml", "[defaults]\nextension = ['leaky.so']\n");
    let result = &folder.results(&format!("{check} --repro out"), 1)[0];
    let found = &result["findings"][0];
    assert!(
        found["per_lap"] == 48.0 && found["stack"][0].to_string().contains("leaky.so"),
        "{found:#}"
    );
    assert!(result["repeat"].as_str().unwrap().contains(" --extension leaky.so"), "{result:#}");
    assert_repro_shows_it(&folder, found);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_says_why_an_extension_does_not_load() {
    let (folder, check) = (Folder::new(), "check custom_op.onnx --runtime onnxruntime");
    folder.build("other.so", "int other;");
    folder.build("module.so", "extern int PyList_Type; int *type = &PyList_Type;");
    assert_refused(
        &folder,
        &[
            (check, "give its library with `--extension LIBRARY`"),
            (&format!("{check} --extension other.so"), "RegisterCustomOps"),
            (&format!("{check} --extension mlp.onnx"), "invalid ELF header"),
            (&format!("{check} --extension module.so"), "is a module of Python's"),
        ],
    );
}

#[test]
fn an_extension_must_be_there_and_suit_the_runtime() {
    assert_refused(
        &Folder::new(),
        &[
            ("check mlp.onnx --extension mlp.onnx", "--extension needs --runtime onnxruntime or"),
            ("check mlp.onnx --runtime openvino --extension a.so", "there is no extension at a.so"),
        ],
    );
}

/// Replays a run on ever new strings, with this release of OpenVINO and of its tokenizers.
fn tokenize(folder: &Folder, release: &str, status: i32) -> serde_json::Value {
    let runtimes = concat!(env!("CARGO_MANIFEST_DIR"), "/target/runtimes");
    for name in ["tokenizer.xml", "tokenizer.bin"] {
        folder.write(name, model(&format!("exports/{name}")));
    }
    let setup = "m = load()\nc = compile(m)\ns = open(c)\ni = make_inputs(axis0: 1)";
    let lap = "vary_inputs(i, seed: any)\nj = clone_inputs(i)\no = run(s, j)\nread_outputs(o)";
    folder.write("t.trace", format!("{setup}\nrepeat {{\n{lap}\n}}"));
    let library = format!("{runtimes}/openvino-{release}/openvino/libs");
    let extension = "openvino_tokenizers/lib/libopenvino_tokenizers.so";
    let extension = format!("{runtimes}/openvino-tokenizers-{release}/{extension}");
    let flags =
        format!("--library {library} --extension {extension} --laps 512 --time 10m --repro out");
    folder.results(&format!("replay t.trace tokenizer.xml {flags}"), status)[0].take()
}

#[test]
#[ignore = "needs OpenVINO and its tokenizers, 2026.1.0 and 2026.2.1"]
fn openvinos_tokenizer_leaks_for_each_new_string_until_it_is_fixed() {
    let folder = Folder::new();
    let found = &tokenize(&folder, "2026.1.0", 1)["findings"][0];
    assert!(found["stack"].to_string().contains("BPETokenizer"), "{found:#}");
    assert_repro_shows_it(&folder, found);
    tokenize(&folder, "2026.2.1", 0);
    let advice = "give its library with `--extension LIBRARY`";
    assert_refused(&folder, &[("check tokenizer.xml", advice)]);
}

#[test]
#[ignore = "needs TVM"]
fn tvm_runs_a_module_that_sorts() {
    let folder = Folder::new();
    folder.write("sort.so", std::fs::read("target/runtimes/tvm/sort.so").unwrap());
    let flags = "--runtime tvm --shape x=f32[n,16] --allocator naive --only run";
    folder.run(&format!("check sort.so {SHORTEST} {flags}"), 0);
}
