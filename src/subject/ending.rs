//! How a worker ended, in words.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

pub(super) fn describe_exit(status: ExitStatus) -> String {
    let name = match status.signal() {
        None => return format!("exited with status {}", status.code().unwrap_or(-1)),
        Some(libc::SIGABRT) => "SIGABRT",
        Some(libc::SIGSEGV) => "SIGSEGV",
        Some(libc::SIGBUS) => "SIGBUS",
        Some(libc::SIGILL) => "SIGILL",
        Some(libc::SIGFPE) => "SIGFPE",
        Some(libc::SIGTRAP) => "SIGTRAP",
        Some(libc::SIGSYS) => "SIGSYS",
        Some(libc::SIGKILL) => "SIGKILL",
        Some(other) => return format!("died of signal {other}"),
    };
    format!("died of {name}")
}
