//! `leakproof merge`: joins JSON reports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::join::join;
use super::output::{Output, ReportFiles};
use crate::report::{Outcome, Report, Results, Shard};
use crate::{identity, text_file};

pub fn run(paths: &[PathBuf], files: &ReportFiles, is_brief: bool) -> Result<u8, String> {
    let output = Output::for_reports(files, &Vec::from_iter(paths.iter().map(PathBuf::as_path)))?;
    let (mut checks, mut shards) = (Vec::<Report>::new(), Vec::new());
    for path in paths {
        let results = read(path)?;
        shards.extend(results.shard);
        for report in results.checks {
            match checks.iter_mut().find(|other| is_same_subject(other, &report)) {
                Some(same) => join(same, report, results.shard.is_some()),
                None => checks.push(report),
            }
        }
    }
    checks.sort_by(|a, b| a.subject.cmp(&b.subject));
    // A job that died writes no report, and its share must not pass for clean.
    checks.extend(missing(&shards).map(|Shard { index, of }| {
        let why = "its report is missing, so its share was not checked".to_owned();
        Report::of_error(format!("shard {index}/{of}"), None, why)
    }));
    let results = Results { checks, shard: None };
    for report in &results.checks {
        match report.outcome {
            _ if !is_brief => output.show(report),
            Outcome::Error | Outcome::Inconclusive => output.say_toned(&report.in_brief()),
            Outcome::Clean | Outcome::Findings => {}
        }
    }
    output.say_toned(&results.summary());
    output.finish_reports(&results)
}

pub fn read(path: &Path) -> Result<Results, String> {
    let read = text_file::read_report(path).and_then(|text| Results::from_json(&text));
    let mut results =
        read.map_err(|why| format!("the report {} cannot be read: {why}", path.display()))?;
    for Report { findings, suspects, allowed, .. } in &mut results.checks {
        let all = findings.iter_mut().chain(suspects).chain(allowed);
        for finding in all.filter(|finding| finding.signature.is_empty()) {
            finding.signature = identity::signature::of_reported(finding);
        }
    }
    Ok(results)
}

/// A check that failed before its runtime was started names none.
fn is_same_subject(a: &Report, b: &Report) -> bool {
    a.subject == b.subject && (a.runtime == b.runtime || a.runtime.is_none() || b.runtime.is_none())
}

fn missing(shards: &[Shard]) -> impl Iterator<Item = Shard> {
    let splits: BTreeSet<u16> = shards.iter().map(|shard| shard.of).collect();
    let all = splits.into_iter().flat_map(|of| (1..=of).map(move |index| Shard { index, of }));
    all.filter(|shard| !shards.contains(shard))
}
