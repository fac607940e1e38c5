use std::process::Command;
use std::sync::Arc;

use super::Tract;
use crate::inference::operations::{self, Subject};
use crate::inference::probe::{Feed, Input};
use crate::inference::{Element, repro};
use crate::report::Dimension;
use crate::trace::{Recipes, Systematic};
use crate::{Api, Finding, Kind, Report};

#[test]
#[ignore = "builds tract again"]
fn every_operation_makes_a_program_that_builds_and_runs() {
    let feed = Feed {
        inputs: vec![Input {
            element: Element::F32,
            axes: vec![(0, vec![(0, 1)]), (16, Vec::new())],
        }],
        dimensions: vec![Dimension { name: "n".into(), low: 1, high: 4 }],
        zeros: false,
        loads_from_bytes: true,
    };
    let bytes = std::fs::read("models/mlp.onnx").unwrap();
    let subject =
        Arc::new(Subject { runtime: Arc::new(Tract), path: "unused".into(), bytes, feed });
    let schema = Api::declare(|api| operations::declare(api, &subject)).schema;
    let sweeps = Systematic { schema: &schema, recipes: &Recipes::new(&schema) }.sweeps();
    let has_all = |trace: &&crate::trace::Trace| {
        (0..schema.operations.len()).all(|o| trace.calls_operation(o))
    };

    let mut report = Report::of_error(String::new(), None, String::new());
    report.findings.extend(sweeps.iter().filter(has_all).map(|trace| Finding {
        kind: Kind::Crash,
        trace: trace.print(&schema),
        calls: 0,
        shrunk_from: 0,
        growth: None,
        message: None,
        saved: None,
        repro: None,
        allowance: None,
    }));
    assert_eq!(report.findings.len(), 2);
    let folder = tempfile::tempdir().unwrap();
    repro::write_all(folder.path(), "a \"model\".onnx", &subject, &schema, &mut report);
    for finding in &report.findings {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([
            "run",
            "--quiet",
            "--target-dir",
            concat!(env!("CARGO_MANIFEST_DIR"), "/target/repro"),
        ]);
        let output = cargo
            .current_dir(finding.repro.as_ref().unwrap())
            .env("RUST_BACKTRACE", "0")
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !errors.contains("warning"), "{errors}");
    }
}
