//! Real inputs, external weights, and names as people have them.

use crate::bad_input::assert_refused;
use crate::onnx::{self, FLOAT, npy};
use crate::{Folder, SHORTEST, model};

#[test]
fn real_inputs_fix_the_dimensions_that_they_have() {
    let folder = Folder::new();
    let add = [
        onnx::node("Add", &["a", "b"]),
        onnx::input("a", FLOAT, &["n"]),
        onnx::input("b", FLOAT, &["n"]),
    ];
    folder.write("m/model.onnx", onnx::graph(&add));
    folder.write("a.npy", npy(">f4", "(91,)", &[0; 364]));
    let dimensions = |flags: &str| {
        let results = folder.results(&format!("check m/model.onnx {SHORTEST}{flags}"), 0);
        results[0]["coverage"]["dimensions"].to_string()
    };
    assert_eq!(dimensions(" --input a=a.npy"), "[]");
    for (set, len) in [(0, 2), (1, 3)] {
        for input in 0..2 {
            let path = format!("m/test_data_set_{set}/input_{input}.pb");
            folder.write(&path, onnx::tensor(FLOAT, len, &vec![0; len * 4]));
        }
    }
    assert_eq!(
        dimensions(""),
        r#"[{"high":1,"low":0,"name":"data_set"},{"high":20,"low":1,"name":"n"}]"#
    );
    assert_eq!(dimensions(" --dim n=2..5"), r#"[{"high":5,"low":2,"name":"n"}]"#);
}

#[test]
fn external_weights_are_found_beside_a_model_with_any_name() {
    let folder = Folder::new();
    folder.write("мої моделі/w.bin", [0; 8]);
    folder.write("мої моделі/MODEL.ONNX", onnx::with_weights_in("w.bin"));
    let results = folder.results(&format!("check мої\u{a0}моделі {SHORTEST}"), 0);
    assert_eq!(results[0]["subject"], "мої моделі/MODEL.ONNX");
}

#[test]
fn a_folder_that_cannot_take_the_trace_costs_only_a_warning() {
    let folder = Folder::new();
    // Permissions do not stop root, and a file in the folder's place stops everyone.
    folder.write("proptest-regressions", model("mlp.onnx"));
    let (text, _) = folder.run("check topk.onnx --seed 1 --cases 0 --laps 256 --time 10m", 1);
    assert!(
        text.contains("growth: ") && text.contains("warning: the trace could not be saved"),
        "{text}"
    );
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_takes_weights_that_only_once_were_external() {
    let folder = Folder::new();
    let data = [onnx::stored_in("gone.bin", "0"), onnx::field(9, [0; 8])].concat();
    folder.write("model.onnx", onnx::with_weights(&data));
    let flags = "--runtime onnxruntime --only run --dim n=2";
    folder.run(&format!("check model.onnx {SHORTEST} {flags}"), 0);
}

/// The model runs only if `to` is read from the right place.
#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_is_given_test_data_that_is_stored_externally() {
    let check = format!("check model.onnx --runtime onnxruntime {SHORTEST} --only run");
    let with = |location: &str, file: &str, len: usize| {
        let (folder, x) = (Folder::new(), onnx::input("x", FLOAT, &["6"]));
        let to = onnx::input("to", onnx::INT64, &["1"]);
        folder.write("model.onnx", onnx::graph(&[onnx::node("Reshape", &["x", "to"]), x, to]));
        folder.write("test_data_set_0/input_0.pb", onnx::tensor(FLOAT, 6, &[0; 24]));
        let (tensor, place) = (onnx::tensor(onnx::INT64, 1, &[]), onnx::stored_in(location, "8"));
        let tensor = [&tensor[..], &place, &onnx::IS_EXTERNAL].concat();
        folder.write("test_data_set_0/input_1.pb", tensor);
        folder.write(file, &[5i64, 6, 7].map(i64::to_le_bytes).concat()[..len]);
        folder
    };
    with("to.bin", "test_data_set_0/to.bin", 24).run(&check, 0);
    with("data/to.bin", "data/to.bin", 16).run(&check, 0);
    for (folder, cause) in [
        (with("to.bin", "other.bin", 24), "its external file to.bin is missing"),
        (with("to.bin", "to.bin", 15), "its external file to.bin is cut off"),
        (with("../to.bin", "to.bin", 24), "its external file ../to.bin is outside its folder"),
    ] {
        assert_refused(&folder, &[(&check, cause)]);
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_is_given_bfloat16_as_numpy_saves_it() {
    const BFLOAT16: usize = 16;
    let (folder, x) = (Folder::new(), onnx::input("x", BFLOAT16, &["2"]));
    folder.write("model.onnx", onnx::graph(&[onnx::cast_to_float("x"), x]));
    folder.write("x.npy", npy("<V2", "(2,)", &[0x80, 0x3f, 0, 0]));
    let flags = "--runtime onnxruntime --only run --input x=x.npy";
    folder.run(&format!("check model.onnx {SHORTEST} {flags}"), 0);
}

#[test]
fn requests_are_read_once_and_by_no_worker() {
    use rustix::fs::inotify;
    let folder = Folder::new();
    folder.write("one.npz", onnx::npz(&[("x", npy("<f4", "(2, 16)", &[0; 128]))]));
    // With `only` in the file, the model is looked at before it is checked.
    folder.write("leakproof.toml", "[defaults]\nonly = 'run'\ninputs = 'one.npz'\n");
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    // Events of one kind in a row would be merged, so the closes are watched too.
    let kinds = inotify::WatchFlags::OPEN | inotify::WatchFlags::CLOSE;
    inotify::add_watch(&watcher, folder.0.path().join("one.npz"), kinds).unwrap();
    folder.run(&format!("check mlp.onnx {SHORTEST} --jobs 2"), 0);

    let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(&watcher, &mut buffer);
    let kinds = std::iter::from_fn(|| events.next().ok().map(|event| event.events()));
    assert_eq!(kinds.filter(|kind| kind.contains(inotify::ReadFlags::OPEN)).count(), 1);
}

#[test]
fn tract_cannot_override_a_default_and_says_what_can() {
    let (folder, w) = (Folder::new(), onnx::input("w", FLOAT, &["2"]));
    let weight = onnx::field(5, [onnx::tensor(FLOAT, 2, &[0; 8]), onnx::field(8, "w")].concat());
    folder.write("model.onnx", onnx::graph(&[onnx::node("Relu", &["w"]), weight, w]));
    folder.write("w.npy", npy("<f4", "(2,)", &[0; 8]));
    let cause =
        "takes `w`, which has a default, for a constant: leave its data out, or pass `--runtime";
    assert_refused(&folder, &[("check model.onnx --input w=w.npy", cause)]);
}
