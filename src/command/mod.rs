//! The `leakproof` command.
//!
//! A worker is this program started again with the same arguments, so it goes through the same
//! code as far as its check. Nothing before a check may change a file.

mod arguments;
mod check;
mod colour;
mod compare;
mod config;
mod copies;
mod demo;
mod destination;
mod folder;
mod given;
mod join;
mod many;
mod merge;
mod npy;
mod output;
mod panel;
mod profile;
mod progress;
mod python;
mod requests;
mod runtimes;
mod server;
mod values;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;

use crate::Outcome;
use crate::render::printable;
use arguments::{Arguments, Command};
use check::Verb;
use demo::Demo;
use given::Given;

const BAD_INPUT: u8 = 2;
const ERROR_PREFIX: &str = "leakproof: error: ";

/// Runs the command with the arguments of this process.
pub fn main(demos: &[Demo]) -> ExitCode {
    ExitCode::from(run(demos).unwrap_or_else(|error| {
        eprintln!("{ERROR_PREFIX}{}", printable(&error));
        BAD_INPUT
    }))
}

fn run(demos: &[Demo]) -> Result<u8, String> {
    let (mut given, mut command) = Given::read();
    if let Some(options) = command.as_mut().and_then(Command::model_options) {
        given.read_config(options)?;
    }
    match command {
        // Without a command, only `--version` gets this far.
        None => Ok(print(&runtimes::versions(), 0)),
        Some(Command::Check { models, shard, server, .. }) => {
            check::check(&given, (models, server.program), shard)
        }
        Some(Command::Replay { trace, model, server, .. }) => {
            check::replay(&given, trace, model, server)
        }
        Some(Command::Soak { model, mut server, .. }) => {
            let model = model.or_else(|| server.take_lone_path());
            check::one(&given, (given.only_model(model)?.as_deref(), &server.program), Verb::Soak)
        }
        Some(Command::Profile { model, options, mut server, .. }) => {
            let model = given.only_model(model.or_else(|| server.take_lone_path()))?;
            profile::run(
                (model.as_deref(), &server.program),
                given.for_model(model.as_deref())?.model_options(),
                &options,
            )
        }
        Some(Command::Watch(options)) => watch::run(options),
        Some(Command::Demo { search }) => demo::run(demos, &search),
        Some(Command::Merge { reports, files, summary }) => merge::run(&reports, &files, summary),
        Some(Command::Compare { old, new, tolerance }) => compare::run(&old, &new, tolerance),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "leakproof", &mut script);
            Ok(print(&String::from_utf8_lossy(&script), 0))
        }
    }
}

/// Returns `status`. A reader that has gone, as `head` does, is no reason to lose that.
fn print(text: &str, status: u8) -> u8 {
    _ = std::io::stdout().write_all(text.as_bytes());
    status
}

fn exit_status(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Clean => 0,
        Outcome::Findings => 1,
        Outcome::Error => BAD_INPUT,
        Outcome::Inconclusive => 3,
    }
}
