//! Real inputs, external weights, and names as people have them.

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
