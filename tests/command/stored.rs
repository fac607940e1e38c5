//! `merge`, on reports that are stored or written by hand.

use serde_json::{Value, json};

use crate::Folder;
use crate::bad_input::assert_refused;

const RELEASED: &str = include_str!("../formats/report-1.json");

/// Every field of `old` is in `new`, with the same value. A result's `text` is written afresh.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            let is_result = fields.contains_key("outcome");
            for (name, value) in fields.iter().filter(|(name, _)| !is_result || *name != "text") {
                let path = format!("{path}/{name}");
                assert_kept(value, new.get(name).expect(&path), &path);
            }
        }
        Value::Array(all) => {
            assert_eq!(all.len(), new.as_array().expect(path).len(), "{path}");
            for (at, value) in all.iter().enumerate() {
                assert_kept(value, &new[at], &format!("{path}/{at}"));
            }
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn a_released_report_opens_and_keeps_every_field() {
    let folder = Folder::new();
    folder.write("old.json", RELEASED);
    let (text, _) = folder.run("merge old.json --json new.json --html r.html --markdown r.md", 1);
    let [old, new]: [Value; 2] =
        [RELEASED, &folder.read("new.json")].map(|json| serde_json::from_str(json).unwrap());
    assert_kept(&old, &new, "");
    for report in [text, folder.read("r.html"), folder.read("r.md")] {
        for part in ["new_with_prefix", "leakproof replay proptest-", "1 finding allowed"] {
            assert!(report.contains(part), "{part} is not in {report}");
        }
    }
    assert!(folder.read("r.html").contains("Resident memory"));

    folder.run("merge new.json --json newer.json", 1);
    assert_eq!(folder.read("newer.json"), folder.read("new.json"));
}

#[test]
fn a_sparse_report_opens_and_so_does_a_kind_from_a_later_release() {
    let folder = Folder::new();
    folder.write("a.json", r#"{"subject": "a", "outcome": "clean"}"#);
    assert_eq!(folder.run("merge a.json", 0).0, "leakproof: clean: a\n\n1 check: 1 clean\n");

    let findings =
        json!([{"kind": "spill", "headline": "spill: 4 B"}, {"kind": "leak", "resource": "fd"}]);
    folder.write(
        "b.json",
        json!({"subject": "b", "outcome": "findings", "findings": findings}).to_string(),
    );
    assert_kept(&findings, &folder.results("merge b.json", 1)[0]["findings"], "");
}

#[test]
fn a_field_of_the_wrong_type_is_named() {
    let folder = Folder::new();
    let with = |finding| json!({"subject": "c", "outcome": "findings", "findings": [finding]});
    let leak = with(json!({"kind": "leak", "resource": "fd", "per_lap": "one"}));
    for (report, cause) in [
        (json!({"subject": "c", "outcome": "clean", "seed": "one"}), "check: seed: invalid type"),
        (json!({"format": "1", "results": []}), "check: format: invalid type"),
        (json!({"results": [leak]}), "results[0].findings[0].per_lap: invalid type"),
        (with(json!({"kind": "crash", "stack": [7]})), "findings[0].stack[0]: invalid type"),
        (with(json!({"kind": "crash", "calls": -1})), "findings[0].calls: invalid value"),
        (json!({"results": [{"subject": "c", "outcom": "clean"}]}), "missing field `outcome`"),
    ] {
        folder.write("c.json", report.to_string());
        assert_refused(&folder, &[("merge c.json", cause)]);
    }
}

#[test]
fn only_a_lost_suspect_is_put_down_to_the_wall_clock() {
    let folder = Folder::new();
    for (reachability, limit, advice) in [
        ("lost", "the limit on moving the wall clock", "shorten its timers"),
        ("reachable", "the memory limit of 512 MiB", "raise `time` and `deadline`"),
    ] {
        let suspect = json!({"kind": "leak", "resource": "c-heap", "reachability": reachability, "ended_by": limit});
        let report = json!({"subject": "a", "outcome": "inconclusive", "suspects": [suspect]});
        folder.write("a.json", report.to_string());
        let (text, _) = folder.run("merge a.json", 3);
        assert!(text.contains(advice), "{text}");
    }
}

fn shard(index: u32, outcome: &str, runs: [u32; 2], mut result: Value) -> String {
    let operations = [("load", runs[0]), ("run", runs[1])]
        .map(|(name, laps)| json!({"name": name, "longest_run": laps}));
    (result["subject"], result["outcome"]) = ("a".into(), outcome.into());
    result["coverage"] = json!({
        "horizon": 4096,
        "reached": runs.into_iter().min(),
        "operations": operations,
        "sizes_tried": [{"name": "n", "low": index, "high": index * 10}],
    });
    json!({"format": 1, "results": [result], "shard": {"index": index, "of": 2}}).to_string()
}

#[test]
fn merged_shards_say_how_far_they_got_together() {
    let folder = Folder::new();
    let note = json!({"operation": "run", "resource": "c-heap", "bytes": 9, "per_lap": 3.0});
    let larger = json!({"operation": "run", "resource": "c-heap", "bytes": 10});
    folder.write("1.json", shard(1, "clean", [4096, 16], json!({"notes": [note]})));
    folder.write("2.json", shard(2, "clean", [16, 800], json!({"notes": [larger]})));
    let (text, _) = folder.run("merge 1.json 2.json", 0);
    for part in ["reached 800 of 4,096 laps", "one call in 100\n", "sizes tried: n=1..20", "by 3 B"]
    {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
fn a_suspect_is_merged_once_and_gives_way_to_its_finding() {
    let folder = Folder::new();
    let growth = |place: &str| json!({"kind": "growth", "resource": "c-heap", "signature": place});
    let suspects = json!({"suspects": [growth("plan"), growth("log")]});
    folder.write("1.json", shard(1, "inconclusive", [16, 16], suspects.clone()));
    folder.write("2.json", shard(2, "inconclusive", [16, 16], suspects));
    let merged = folder.results("merge 1.json 2.json", 3);
    assert_eq!(merged[0]["suspects"].as_array().unwrap().len(), 2);

    folder.write("2.json", shard(2, "findings", [16, 16], json!({"findings": [growth("plan")]})));
    let expected = json!({"findings": [growth("plan")], "suspects": [growth("log")]});
    assert_kept(&expected, &folder.results("merge 1.json 2.json", 1)[0], "");
}

#[test]
fn a_report_from_before_varies_still_says_that_many_shapes_set_its_mark() {
    let folder = Folder::new();
    for (value, says_so) in [("any", true), ("3", false)] {
        let memory =
            json!({"retained_bytes": 1 << 30, "trace": format!("make_inputs(n: {value})")});
        let report = json!({"subject": "a", "outcome": "clean", "memory": memory});
        folder.write("a.json", report.to_string());
        assert_eq!(folder.run("merge a.json", 0).0.contains("many shapes together"), says_so);
    }
}
