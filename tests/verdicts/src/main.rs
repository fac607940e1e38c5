//! Small subjects whose right verdict is known. `.ci/full verdicts` checks each on several seeds.
//!
//! `list` gives the right answers as JSON, `run NAME SEED` makes one check, and `plain NAME` runs the
//! same subject in a plain loop with no check.

mod bounded;
mod case;
mod clock;
mod hidden;
mod meter;
mod missed;
mod plain;
mod resources;
mod subject;
mod tidy;

use case::Case;
use serde_json::Value;
use std::process::ExitCode;

leakproof::install!();

fn cases() -> impl Iterator<Item = Case> {
    [bounded::all(), missed::all(), resources::all(), meter::all(), clock::all(), hidden::all()]
        .into_iter()
        .flatten()
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let case = cases().find(|case| args.get(1) == Some(&case.name));
    let seed = args.get(2).and_then(|seed| seed.parse().ok());
    // Arguments after the seed are ignored, since a worker may be given more.
    match (args.first(), case, seed) {
        (Some(&"list"), ..) => {
            println!("{}", Value::from_iter(cases().map(|case| case.row())));
            ExitCode::SUCCESS
        }
        (Some(&"run"), Some(case), Some(seed)) => tidy::around(|| case.check(seed)),
        (Some(&"plain"), Some(case), _) => tidy::around(|| case.run_plainly()),
        _ => {
            eprintln!("usage: verdicts list | verdicts run NAME SEED | verdicts plain NAME");
            ExitCode::from(2)
        }
    }
}
