//! The `leakproof` command.
//!
//! A worker is this program started again with the same arguments, so it goes through the same
//! code as far as its check. Nothing before a check may change a file.

mod arguments;
mod check;
mod demo;
mod output;
mod profile;
mod progress;
mod reenactments;

use std::process::ExitCode;

use clap::Parser;

use arguments::{Arguments, Command};

leakproof::install!();

const BAD_INPUT: u8 = 2;

fn main() -> ExitCode {
    let status = match Arguments::parse().command {
        Command::Check { models, options } => check::run(&models, &options, None),
        Command::Replay { trace, model, options } => check::replay(&trace, model, &options),
        Command::Profile { model, model_options, options } => {
            profile::run(model_options.to_model(model.as_ref()), &options)
        }
        Command::Demo { search } => demo::run(&search),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        eprintln!("leakproof: error: {error}");
        BAD_INPUT
    }))
}
