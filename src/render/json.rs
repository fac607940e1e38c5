//! A report as JSON. These shapes are a promise: fields may be added, but none may change.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::report::{
    Accumulation, Allowed, Coverage, Finding, Frame, Kind, Outcome, Part, Reachability, Report,
    Soak,
};

#[derive(Serialize)]
struct JsonReport<'a> {
    subject: &'a str,
    outcome: Outcome,
    seed: u64,
    findings: Vec<JsonFinding<'a>>,
    allowed: Vec<JsonFinding<'a>>,
    error: Option<&'a str>,
    reasons: &'a [String],
    warnings: &'a [String],
    notes: Vec<JsonNote<'a>>,
    coverage: &'a Coverage,
    runtime: Option<&'a str>,
    repeat: Option<&'a str>,
    soak: Option<JsonSoak<'a>>,
    text: String,
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    kind: Kind,
    #[serde(flatten)]
    growth: Option<JsonGrowth<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    calls: usize,
    trace: &'a str,
    shrunk_from: usize,
    seconds: f64,
    saved: Option<&'a str>,
    repro: Option<&'a str>,
    allowance: Option<&'a Allowed>,
    replay: Option<String>,
    headline: String,
    signature: String,
    text: String,
}

#[derive(Serialize)]
struct JsonGrowth<'a> {
    resource: &'a str,
    per_lap: f64,
    blocks_per_lap: f64,
    other_resources: BTreeMap<&'a str, f64>,
    reachability: Reachability,
    direct_per_lap: Option<f64>,
    indirect_per_lap: Option<f64>,
    cycle: bool,
    operation: Option<&'a str>,
    stack: Vec<String>,
    block_sizes: &'a [u64],
    first_bytes: String,
    parts: Vec<JsonPart<'a>>,
    holder: Option<JsonHolder<'a>>,
    examples: &'a [String],
    released_by: &'a [String],
    other_routes: &'a [String],
    laps: u32,
    ended_by: Option<&'a str>,
    curve: &'a [(u32, i64)],
}

#[derive(Serialize)]
struct JsonPart<'a> {
    resource: &'a str,
    per_lap: f64,
    blocks_per_lap: f64,
    operation: Option<&'a str>,
    stack: Vec<String>,
}

#[derive(Serialize)]
struct JsonHolder<'a> {
    root: &'a str,
    path: Vec<JsonLink<'a>>,
}

#[derive(Serialize)]
struct JsonLink<'a> {
    bytes: u64,
    operation: Option<&'a str>,
    frame: Option<String>,
}

#[derive(Serialize)]
struct JsonSoak<'a> {
    #[serde(flatten)]
    figures: &'a Soak,
    verdict: String,
}

#[derive(Serialize)]
struct JsonNote<'a> {
    operation: Option<&'a str>,
    resource: &'a str,
    bytes: u64,
    message: String,
}

pub(crate) fn write(report: &Report) -> String {
    let notes = report.notes.iter().map(|note| JsonNote {
        operation: note.operation.as_deref(),
        resource: &note.resource,
        bytes: note.bytes,
        message: note.text(),
    });
    let json = JsonReport {
        subject: &report.subject,
        outcome: report.outcome,
        seed: report.seed,
        findings: report.findings.iter().map(|found| finding(report, found)).collect(),
        allowed: report.allowed.iter().map(|found| finding(report, found)).collect(),
        error: report.error(),
        reasons: &report.reasons,
        warnings: &report.warnings,
        notes: notes.collect(),
        coverage: &report.coverage,
        runtime: report.runtime.as_deref(),
        repeat: report.repeat.as_deref(),
        soak: report.soak.as_ref().map(|figures| JsonSoak { figures, verdict: figures.verdict() }),
        text: report.to_string(),
    };
    serde_json::to_string_pretty(&json).expect("a report is plain data")
}

fn finding<'a>(report: &Report, finding: &'a Finding) -> JsonFinding<'a> {
    JsonFinding {
        kind: finding.kind,
        growth: finding.growth.as_ref().map(growth),
        message: finding.message(),
        calls: finding.calls,
        trace: &finding.trace,
        shrunk_from: finding.shrunk_from,
        seconds: finding.seconds,
        saved: finding.saved.as_deref(),
        repro: finding.repro.as_deref(),
        allowance: finding.allowance.as_ref(),
        replay: report.replay_line(finding),
        headline: finding.headline(),
        signature: finding.signature.clone(),
        text: finding.to_string(),
    }
}

fn growth(growth: &Accumulation) -> JsonGrowth<'_> {
    let holder = growth.holder.as_ref().map(|holder| {
        let path = holder.path.iter().map(|link| JsonLink {
            bytes: link.bytes,
            operation: link.operation.as_deref(),
            frame: link.frame.as_ref().map(Frame::to_string),
        });
        JsonHolder { root: &holder.root, path: path.collect() }
    });
    JsonGrowth {
        resource: &growth.resource,
        per_lap: growth.per_lap,
        blocks_per_lap: growth.blocks_per_lap,
        other_resources: growth
            .other_resources
            .iter()
            .map(|(name, rate)| (name.as_str(), *rate))
            .collect(),
        reachability: growth.reachability,
        direct_per_lap: growth.direct_per_lap,
        indirect_per_lap: growth.direct_per_lap.map(|direct| growth.per_lap - direct),
        cycle: growth.in_cycle,
        operation: growth.head.operation.as_deref(),
        stack: stack(&growth.head),
        block_sizes: &growth.sizes,
        first_bytes: growth.first_bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        parts: growth.parts.iter().map(part).collect(),
        holder,
        examples: &growth.examples,
        released_by: &growth.released_by,
        other_routes: &growth.other_routes,
        laps: growth.laps,
        ended_by: growth.ended_by.as_deref(),
        curve: &growth.curve,
    }
}

fn part(part: &Part) -> JsonPart<'_> {
    JsonPart {
        resource: &part.resource,
        per_lap: part.per_lap,
        blocks_per_lap: part.blocks_per_lap,
        operation: part.operation.as_deref(),
        stack: stack(part),
    }
}

fn stack(part: &Part) -> Vec<String> {
    part.stack.iter().map(Frame::to_string).collect()
}
