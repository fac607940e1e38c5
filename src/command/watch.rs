//! `leakproof watch`.

use std::path::{Path, PathBuf};

use super::arguments::WatchOptions;
use super::output::Output;
use super::panel::Panel;
use crate::allow;
use crate::report::Results;
use crate::watch::{Request, watch};

pub fn run(WatchOptions { program, time, allow, files }: WatchOptions) -> Result<u8, String> {
    let read = allow.iter().map(PathBuf::as_path).chain(program.iter().map(Path::new));
    // To a program, `-` is an argument and no file.
    let read: Vec<&Path> = read.filter(|path| path.is_file()).collect();
    let output = Output::for_reports(&files, &read)?;
    let allowances = allow.iter().map(|path| allow::read_file(path));
    let request = Request {
        allowances: allowances.collect::<Result<Vec<_>, _>>()?.concat(),
        keeps_standard_output: !output.takes_standard_output(),
        program,
        time,
    };
    let report = match Panel::open() {
        Some(mut panel) => watch(&request, Some(&mut |glance| panel.show(glance))),
        None => watch(&request, None),
    };
    output.show(&report);
    output.finish_reports(&Results { checks: vec![report], shard: None })
}
