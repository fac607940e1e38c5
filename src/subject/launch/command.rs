//! The command line and the environment of a worker.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::preload;
use crate::front_end::Launch;
use crate::meter::process::executable;
use crate::worker::invitation::Invitation;

const ENVIRONMENT: [(&str, &str); 2] = [
    // Without this, oneTBB opens its allocator with `RTLD_DEEPBIND`, which bypasses the hooks.
    ("TBB_ENABLE_SANITIZERS", "1"),
    // Hundreds of runs must not each report to ONNX Runtime's makers, or queue events to do so.
    ("ORT_DISABLE_TELEMETRY", "1"),
];

fn without_arguments(wrapper: &[OsString]) -> Command {
    let before = if wrapper.is_empty() { executable::loader_words() } else { wrapper };
    let mut command;
    if let Some((first, rest)) = before.split_first() {
        command = Command::new(first);
        command.args(rest).arg(executable::contents());
    } else {
        command = Command::new(executable::contents());
        command.arg0(executable::path());
    }
    command
}

/// This program again, after the words of `wrapper`. In a test binary it runs only `test`.
pub(super) fn this_program(test: Option<&str>, wrapper: &[OsString]) -> Command {
    let mut command = without_arguments(wrapper);
    match test {
        Some(test) => {
            command.args([test, "--exact", "--include-ignored", "--nocapture", "--test-threads=1"])
        }
        None => command.args(std::env::args_os().skip(1)),
    };
    command
}

/// The program that a front end has named.
pub(super) fn launched(launch: &Launch) -> io::Result<Command> {
    let mut command = launch.program.as_ref().map_or_else(|| without_arguments(&[]), Command::new);
    command.args(&launch.args).envs(launch.env.iter().cloned()).current_dir(&launch.cwd);
    launch.library.iter().try_for_each(|library| preload::add(&mut command, library))?;
    Ok(command)
}

/// Makes a worker of the program.
pub(super) fn invite(command: &mut Command, invitation: &Invitation, backtraces: bool) {
    command.envs(ENVIRONMENT).envs([invitation.variable()]).env("TMPDIR", &invitation.folder);
    if !backtraces {
        command.env("RUST_LIB_BACKTRACE", "0");
    }
}
