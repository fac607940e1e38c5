//! The `leakproof` command.
//!
//! A worker is this program started again with the same arguments, so it goes through the same
//! code as far as its check. Nothing before a check may change a file.

mod arguments;
mod demo;
mod output;
mod progress;
mod reenactments;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use leakproof::inference::{Model, Tract};
use leakproof::{Outcome, Report};

use arguments::{Arguments, Command, ModelOptions, RuntimeName, SearchOptions};
use output::Output;

leakproof::install!();

const EMBEDDED_NAME: &str = "embedded-mlp.onnx";
const EMBEDDED_MODEL: &[u8] = include_bytes!("../../../models/mlp.onnx");

const BAD_INPUT: u8 = 2;

fn main() -> ExitCode {
    let status = match Arguments::parse().command {
        Command::Check { models, model_options, search } => {
            check(&models, &model_options, &search, None)
        }
        Command::Replay { trace, model, model_options, search } => {
            replay(&trace, model, &model_options, &search)
        }
        Command::Demo { search } => demo::run(&search),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        eprintln!("leakproof: error: {error}");
        BAD_INPUT
    }))
}

fn check(
    paths: &[PathBuf],
    options: &ModelOptions,
    search: &SearchOptions,
    trace: Option<&str>,
) -> Result<u8, String> {
    let output = Output::new(search.json.as_deref())?;
    options.repro.iter().try_for_each(|folder| output::test_folder(folder))?;
    let RuntimeName::Tract = options.runtime;
    let mut models: Vec<Model<Tract>> = paths.iter().map(|path| Model::file(Tract, path)).collect();
    if models.is_empty() {
        models.push(Model::bytes(Tract, EMBEDDED_NAME, EMBEDDED_MODEL));
    }
    let mut reports = Vec::new();
    for model in models {
        let check = trace.iter().fold(search.to_check(), |check, trace| check.replay(trace));
        let report = progress::shown(check, |check| check.run_model(options.apply(model)));
        if report.outcome() == Outcome::Error {
            eprintln!("{report}");
        } else {
            output.say(&format!("{}{report}\n", if reports.is_empty() { "" } else { "\n" }));
        }
        reports.push(report);
    }
    output.finish(&reports)?;
    Ok(exit_status(&reports))
}

fn replay(
    trace: &Path,
    model: Option<PathBuf>,
    options: &ModelOptions,
    search: &SearchOptions,
) -> Result<u8, String> {
    let (text, recorded) = leakproof::__private::read_trace(trace)
        .map_err(|why| format!("the trace {} cannot be read: {why}", trace.display()))?;
    check(model.or(recorded.map(PathBuf::from)).as_slice(), options, search, Some(&text))
}

/// Of several results, the first of findings, error and inconclusive that any has.
fn exit_status(reports: &[Report]) -> u8 {
    let statuses =
        [(Outcome::Findings, 1), (Outcome::Error, BAD_INPUT), (Outcome::Inconclusive, 3)];
    let any_has =
        |(outcome, _): &(Outcome, u8)| reports.iter().any(|report| report.outcome() == *outcome);
    statuses.into_iter().find(any_has).map_or(0, |(_, status)| status)
}
