//! HTML, JUnit, Markdown, colour and the JSON schema.

use std::process::Command;

use serde_json::{Value, json};

use crate::onnx::{self, FLOAT};
use crate::{Folder, SHORTEST, model};

const ALL_FILES: &str = "--json r.json --html r.html --junit r.xml --markdown r.md";
const HOSTILE: &str = "<script>'\"&|`*\x1b[31m]]>";

fn assert_inert(folder: &Folder, text: &str) {
    for report in [text, &folder.read("r.html"), &folder.read("r.xml"), &folder.read("r.md")] {
        assert!(!report.contains('\x1b'), "{report}");
    }
    assert!(!folder.read("r.html").contains("<script"));
    let markdown = folder.read("r.md");
    let prose: String = markdown.split("\n```").step_by(2).collect();
    assert!(!prose.contains("<script") && !prose.contains("&|"), "{markdown}");
    let xml = folder.read("r.xml");
    for event in xml::EventReader::from_str(&xml) {
        if let xml::reader::XmlEvent::StartElement { name, .. } = event.unwrap() {
            assert_ne!(name.local_name, "script");
        }
    }
}

#[test]
fn names_from_a_model_stay_text() {
    let folder = Folder::new();
    let input = onnx::input(HOSTILE, FLOAT, &["n"]);
    let with = |operator| onnx::graph(&[onnx::node(operator, &[HOSTILE]), input.clone()]);
    folder.write(&format!("all/{HOSTILE}.onnx"), with("Relu"));
    folder.write("all/b.onnx", with(HOSTILE));
    let (text, errors) = folder.run(&format!("check all {SHORTEST} {ALL_FILES}"), 2);
    assert!(text.contains("2 checks: 1 with an error, 1 clean"), "{text}");
    assert_inert(&folder, &(text + &errors));
}

#[test]
fn a_finding_is_whole_in_every_report_and_its_lines_repeat_it() {
    let folder = Folder::new();
    folder.write("top k.onnx", model("topk.onnx"));
    let flags = "--dim n=1..4 --cases 0 --laps 256 --time 10m";
    let (text, _) = folder.run(&format!("check top\u{a0}k.onnx {flags} --seed 5 {ALL_FILES}"), 1);
    assert!(
        text.contains(&format!("this check: leakproof check 'top k.onnx' {flags} --seed 5")),
        "{text}"
    );
    assert!(text.contains('▁') && text.contains('█') && !text.contains('\x1b'), "{text}");
    for name in ["r.html", "r.xml", "r.md"] {
        for part in ["optimise(model1)", "new_with_prefix", "model0", "leakproof replay proptest-"]
        {
            assert!(folder.read(name).contains(part), "{name} lacks {part}");
        }
    }
    assert!(folder.read("r.xml").contains(r#"tests="1" skipped="0" failures="1" errors="0""#));
    assert!(
        folder.read("r.html").contains(">laps</text>") && !folder.read("r.html").contains("http:")
    );

    let mut report: Value = serde_json::from_str(&folder.read("r.json")).unwrap();
    let line = report["results"][0]["findings"][0]["replay"].as_str().unwrap();
    let line = line.replace("'top k.onnx'", "top\u{a0}k.onnx");
    folder.run(line.strip_prefix("leakproof ").unwrap(), 1);

    // A report that is merged may have come from anywhere.
    fn spoil(value: &mut Value) {
        match value {
            Value::String(text) if text != "findings" => {
                *value = json!(format!("{HOSTILE}\n\n{HOSTILE}"))
            }
            Value::Array(all) => all.iter_mut().for_each(spoil),
            Value::Object(all) => all.values_mut().for_each(spoil),
            _ => {}
        }
    }
    spoil(&mut report);
    folder.write("spoilt.json", report.to_string());
    assert_inert(&folder, &folder.run(&format!("merge spoilt.json spoilt.json {ALL_FILES}"), 1).0);
}

#[test]
fn a_profile_has_its_table_and_charts() {
    let folder = Folder::new();
    folder.run("profile mlp.onnx --dim n=1..16 --along n --html p.html", 0);
    let page = folder.read("p.html");
    assert!(
        page.contains("<tr><td>run<td>")
            && page.contains("class=bars")
            && page.contains("<polyline")
    );
}

#[test]
fn a_terminal_gets_colour_unless_it_asks_for_none() {
    use std::io::Read;
    use std::os::fd::FromRawFd;

    for (no_colour, has_colour) in [("", true), ("1", false)] {
        let (folder, mut ends) = (Folder::new(), [0; 2]);
        let null = std::ptr::null_mut();
        assert_eq!(
            unsafe { libc::openpty(&mut ends[0], &mut ends[1], null, null as _, null as _) },
            0
        );
        let [mut screen, terminal] = ends.map(|end| unsafe { std::fs::File::from_raw_fd(end) });
        folder.write("r.json", r#"{"subject": "a", "outcome": "clean"}"#);
        let mut command = folder.command("merge r.json");
        command.env("NO_COLOR", no_colour).env("TERM", "xterm").stdout(terminal);
        assert!(command.status().unwrap().success());
        let mut first = [0];
        screen.read_exact(&mut first).unwrap();
        assert_eq!(first == [0x1b], has_colour);
    }
}

#[test]
#[ignore = "needs Python's jsonschema"]
fn reports_keep_to_the_published_schema() {
    let folder = Folder::new();
    folder.write("allow.toml", "[[allow]]\nframe = 'stage'\nreason = 'reported'\n");
    folder.run("demo --seed 1 --cases 0 --laps 256 --allow allow.toml --json 1.json", 0);
    folder.run(&format!("check mlp.onnx gone.onnx {SHORTEST} --shard 1/1 --json 2.json"), 2);
    folder.run("check --laps 8 --cases 0 --shard 1/1 --json 3.json", 3);
    folder.command("soak --time 1s --json 4.json").output().unwrap();
    folder.run("merge 1.json 1.json 2.json 3.json --json 5.json", 1);
    folder.write("6.json", folder.read("1.json").replace("\"leak\"", "\"spill\""));
    folder.write("0.json", include_str!("../formats/report-1.json"));
    for number in 0..=6 {
        let script = "import json, sys, jsonschema; \
                      jsonschema.validate(*(json.load(open(path)) for path in sys.argv[1:]))";
        let report = folder.0.path().join(format!("{number}.json"));
        let mut python = Command::new("python3");
        let output = python
            .args(["-c", script])
            .arg(report)
            .arg("docs/report.schema.json")
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            if number < 6 { output.status.success() } else { errors.contains("'spill'") },
            "{errors}"
        );
    }
}
