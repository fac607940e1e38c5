//! `leakproof check` and `leakproof replay`.

use std::path::{Path, PathBuf};

use leakproof::inference::Model;
use leakproof::{Check, Outcome, Report};

use crate::arguments::CheckOptions;
use crate::output::{self, Output};
use crate::{BAD_INPUT, progress};

pub fn run(paths: &[PathBuf], options: &CheckOptions, trace: Option<&str>) -> Result<u8, String> {
    let output = Output::new(options.search.json.as_deref())?;
    options.repro.iter().try_for_each(|folder| output::test_folder(folder))?;
    let mut reports = Vec::new();
    for path in paths.iter().map(Some).chain(paths.is_empty().then_some(None)) {
        let model = options.repro.iter().fold(options.model.to_model(path), Model::repro);
        let check = trace.into_iter().fold(options.search.to_check(), Check::replay);
        let report = progress::shown(check, |check| check.run_model(model));
        if report.outcome() == Outcome::Error {
            eprintln!("{report}");
        } else {
            output.say(&format!("{}{report}\n", if reports.is_empty() { "" } else { "\n" }));
        }
        reports.push(report);
    }
    output.finish(&output::results(&reports))?;
    Ok(exit_status(&reports))
}

pub fn replay(trace: &Path, model: Option<PathBuf>, options: &CheckOptions) -> Result<u8, String> {
    let (text, recorded) = leakproof::__private::read_trace(trace)
        .map_err(|why| format!("the trace {} cannot be read: {why}", trace.display()))?;
    run(model.or(recorded.map(PathBuf::from)).as_slice(), options, Some(&text))
}

/// Of several results, the first of findings, error and inconclusive that any has.
fn exit_status(reports: &[Report]) -> u8 {
    let statuses =
        [(Outcome::Findings, 1), (Outcome::Error, BAD_INPUT), (Outcome::Inconclusive, 3)];
    let any_has =
        |(outcome, _): &(Outcome, u8)| reports.iter().any(|report| report.outcome() == *outcome);
    statuses.into_iter().find(any_has).map_or(0, |(_, status)| status)
}
