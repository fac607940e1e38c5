//! The program that this process runs. A rebuild may replace its file in the middle of a check.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;

/// Where the program was when it started.
pub(crate) fn path() -> PathBuf {
    if !loader_words().is_empty() {
        let path = std::env::args_os().next().unwrap_or_default();
        return std::path::absolute(&path).unwrap_or_else(|_| path.into());
    }
    let path = std::env::current_exe().unwrap_or_default();
    match path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
        Some(former) if !path.exists() => OsStr::from_bytes(former).into(),
        _ => path,
    }
}

/// A path at which this process and its children find the very program that is running.
pub(crate) fn contents() -> PathBuf {
    static RUNNING: LazyLock<Option<File>> = LazyLock::new(|| {
        let is_started_directly = loader_words().is_empty();
        File::open(if is_started_directly { "/proc/self/exe".into() } else { path() }).ok()
    });
    let (path, Some(running)) = (path(), &*RUNNING) else { return path() };
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    if fs::metadata(&path).map(identity).ok() == running.metadata().map(identity).ok() {
        return path;
    }
    format!("/proc/{}/fd/{}", std::process::id(), running.as_raw_fd()).into()
}

/// For a program that was started as `ld.so --library-path lib program`, the words before
/// `program`. The kernel then takes the loader for the executable.
pub(crate) fn loader_words() -> &'static [OsString] {
    static WORDS: LazyLock<Vec<OsString>> = LazyLock::new(read_loader_words);
    &WORDS
}

fn read_loader_words() -> Vec<OsString> {
    // SAFETY: `getauxval` has no preconditions.
    let has_interpreter = unsafe { libc::getauxval(libc::AT_BASE) } != 0;
    if has_interpreter || cfg!(target_feature = "crt-static") {
        return Vec::new();
    }
    let line = fs::read("/proc/self/cmdline").unwrap_or_default();
    let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|byte| *byte == 0);
    let mut words: Vec<OsString> = words.map(|word| OsStr::from_bytes(word).into()).collect();
    words.truncate(words.len().saturating_sub(std::env::args_os().len()));
    words
}
