//! Crashes, hangs and panics.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use crate::readings::Actor;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub cause: Cause,
    /// What was running. `None` between calls.
    pub actor: Option<Actor>,
    pub lap: u32,
    pub message: String,
}

/// Equal for two occurrences of one fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    /// One corrupted heap can end in any signal, so crashes are not told apart by theirs.
    Crash,
    Hang,
    /// With the place in the source.
    Panic(String),
}

pub(super) fn describe_exit(status: ExitStatus) -> String {
    let name = match status.signal() {
        None => return format!("exited with status {}", status.code().unwrap_or(-1)),
        Some(libc::SIGABRT) => "SIGABRT",
        Some(libc::SIGSEGV) => "SIGSEGV",
        Some(libc::SIGBUS) => "SIGBUS",
        Some(libc::SIGILL) => "SIGILL",
        Some(libc::SIGFPE) => "SIGFPE",
        Some(libc::SIGTRAP) => "SIGTRAP",
        Some(libc::SIGKILL) => "SIGKILL",
        Some(other) => return format!("died of signal {other}"),
    };
    format!("died of {name}")
}
