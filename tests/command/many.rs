//! Folders, shards and merged reports.

use serde_json::Value;

use crate::{Folder, SHORTEST, model};

const ENOUGH: &str = "--cases 9 --laps 256 --time 10m --dim n=1..4";

fn outcomes(results: &Value) -> Vec<String> {
    let each = results.as_array().unwrap().iter();
    each.map(|it| format!("{} {}", it["subject"], it["outcome"]).replace('"', "")).collect()
}

#[test]
fn shards_of_a_folder_leave_no_gap_and_a_bad_model_stops_no_other() {
    let folder = Folder::new();
    for (path, name) in [("a", "custom_op"), ("b/c", "mlp"), ("d", "strings"), (".git/e", "mlp")] {
        folder.write(&format!("all/{path}.onnx"), model(&format!("{name}.onnx")));
    }
    for (shard, status) in [(1, 2), (2, 0), (3, 0), (4, 0)] {
        folder.run(&format!("check all {SHORTEST} --shard {shard}/4 --json {shard}.json"), status);
    }
    let merged = outcomes(&folder.results("merge 4.json 2.json 1.json 3.json", 2));
    assert_eq!(merged, ["all/a.onnx error", "all/b/c.onnx clean", "all/d.onnx clean"]);
    assert_eq!(merged, outcomes(&folder.results(&format!("check all {SHORTEST} --jobs 2"), 2)));
    assert!(
        folder.run("merge 2.json 3.json 4.json", 2).1.contains("shard 1/4: its report is missing")
    );
}

#[test]
fn shards_of_one_model_merge_into_the_findings_of_one_run() {
    let folder = Folder::new();
    let forget_traces =
        || _ = std::fs::remove_dir_all(folder.0.path().join("proptest-regressions"));
    for shard in 1..=3 {
        let command = format!("check topk.onnx {ENOUGH} --shard {shard}/3 --json {shard}.json");
        assert!(matches!(folder.command(&command).output().unwrap().status.code(), Some(0 | 1)));
        forget_traces();
    }
    let merged = folder.results("merge 1.json 2.json 3.json", 1);
    let whole = folder.results(&format!("check topk.onnx {ENOUGH} --seed 1"), 1);
    let findings = |results: &Value| -> Vec<String> {
        let found = results[0]["findings"].as_array().unwrap().iter();
        found.map(|it| format!("{} {}", it["signature"], it["trace"])).collect()
    };
    assert_eq!((outcomes(&merged), findings(&merged)), (outcomes(&whole), findings(&whole)));
    assert_eq!(merged[0]["coverage"]["random_cases"], 9);
}

#[test]
fn each_saved_trace_falls_to_one_shard() {
    let folder = Folder::new();
    for name in ["mlp_onnx", "mlp_onnx.3", "mlp_onnx.4"] {
        folder.write(&format!("proptest-regressions/leaks/{name}.trace"), "repeat { gone() }");
    }
    let met = [1, 2].map(|shard| {
        let (text, _) = folder.run(&format!("check mlp.onnx {SHORTEST} --shard {shard}/2"), 0);
        let names = text.lines().filter_map(|line| line.split_once("leaks/")?.1.split_once(' '));
        names.map(|(name, _)| name).collect::<Vec<_>>().join(" ")
    });
    assert_eq!(met, ["mlp_onnx.trace mlp_onnx.3.trace", "mlp_onnx.4.trace"]);
}

#[test]
fn one_fault_in_two_models_of_one_name_is_grouped_and_saved_twice() {
    let folder = Folder::new();
    folder.write("all/a/model.onnx", model("topk.onnx"));
    folder.write("all/b/model.onnx", model("topk.onnx"));
    let (text, _) = folder.run(&format!("check all {ENOUGH} --jobs 2 --json out.json"), 1);
    assert!(text.ends_with("in all/a/model.onnx and 1 other\n"), "{text}");
    let json: Value = serde_json::from_str(&folder.read("out.json")).unwrap();
    assert_eq!(json["groups"].as_array().unwrap().len(), 1);
    for result in json["results"].as_array().unwrap() {
        let saved = folder.read(result["findings"][0]["saved"].as_str().unwrap());
        assert!(saved.contains(result["subject"].as_str().unwrap()), "{saved}");
    }
}
