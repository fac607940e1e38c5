//! The results of checks, as the command's JSON report.

use serde::Serialize;

use super::Renderer;
use super::json::Worded;
use crate::report::{FORMAT, Group, Report, Results, Shard};

pub(super) const RENDERER: Renderer = Renderer {
    flag: "json",
    help: "Write the report as JSON; with `-`, standard output gets nothing else",
    name: "the JSON report of a check",
    render,
    recognises: |text| Results::from_json(text).is_ok(),
};

/// formats.md explains each field. Later releases may add fields.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(title = "The JSON report of leakproof, format 1"))]
pub(super) struct File<'a> {
    #[cfg_attr(test, schemars(extend("const" = FORMAT)))]
    format: u64,
    results: Vec<Worded>,
    groups: Vec<WordedGroup<'a>>,
    shard: Option<Shard>,
}

/// One fault, and the subjects that have it as a finding.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Group"))]
struct WordedGroup<'a> {
    signature: &'a str,
    headline: String,
    subjects: Vec<&'a str>,
}

fn render(results: &Results) -> String {
    let groups = results.groups(Report::findings).into_iter();
    let groups = groups.map(|Group { finding, subjects, .. }| WordedGroup {
        signature: &finding.signature,
        headline: finding.headline(),
        subjects,
    });
    let file = File {
        format: FORMAT,
        results: results.checks.iter().map(Worded::of).collect(),
        groups: groups.collect(),
        shard: results.shard,
    };
    serde_json::to_string_pretty(&file).expect("a report is plain data")
}
