//! The `leakproof` command.
//!
//! A worker is this program started again with the same arguments, so it goes through the same
//! code as far as its check. Nothing before a check may change a file.

mod arguments;
mod check;
mod colour;
mod demo;
mod join;
mod many;
mod merge;
mod npy;
mod output;
mod profile;
mod progress;
mod runtimes;
mod values;

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;

use crate::Outcome;
use crate::render::printable;
use arguments::{Arguments, Command};
use check::Verb;
use demo::Demo;

const BAD_INPUT: u8 = 2;
const ERROR_PREFIX: &str = "leakproof: error: ";

/// Runs the command with the arguments of this process.
pub fn main(demos: &[Demo]) -> ExitCode {
    let print = |text: &str| {
        _ = std::io::stdout().write_all(text.as_bytes());
        Ok(0)
    };
    let status = match Arguments::read().command {
        // Without a command, only `--version` gets this far.
        None => print(&runtimes::versions()),
        Some(Command::Check { models, shard, options }) => check::check(&models, shard, &options),
        Some(Command::Replay { trace, model, options }) => check::replay(&trace, model, &options),
        Some(Command::Soak { model, options }) => {
            check::one(model.as_deref(), &options, Verb::Soak)
        }
        Some(Command::Profile { model, model_options, options }) => {
            profile::run(model.as_deref(), &model_options, &options)
        }
        Some(Command::Demo { search }) => demo::run(demos, &search),
        Some(Command::Merge { reports, files }) => merge::run(&reports, &files),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "leakproof", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        eprintln!("{ERROR_PREFIX}{}", printable(&error));
        BAD_INPUT
    }))
}

fn exit_status(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Clean => 0,
        Outcome::Findings => 1,
        Outcome::Error => BAD_INPUT,
        Outcome::Inconclusive => 3,
    }
}
