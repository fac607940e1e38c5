//! Puts a library with the hooks in front of libc, in a program that has none of its own.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::worker::invitation::USERS_PRELOAD;

/// For a worker, which takes the library out again for its own children.
pub(super) fn add(command: &mut Command, library: &Path) -> io::Result<()> {
    command.env(USERS_PRELOAD, env::var_os("LD_PRELOAD").unwrap_or_default());
    preload(command, library)
}

pub(crate) fn preload(command: &mut Command, library: &Path) -> io::Result<()> {
    let users = env::var_os("LD_PRELOAD").unwrap_or_default();
    let mut all = path_for_the_loader(library)?;
    if !users.is_empty() {
        all.push(":");
        all.push(&users);
    }
    command.env("LD_PRELOAD", all);
    Ok(())
}

/// The loader splits its list at spaces and colons, expands `$`, and knows no way to escape them.
/// So the folder of a library with such a path is opened here, and named by its descriptor. The
/// file keeps its name, by which leakproof's own frames are known.
fn path_for_the_loader(library: &Path) -> io::Result<OsString> {
    /// It stays open, since stacks name the library by this path too.
    static OPENED: OnceLock<File> = OnceLock::new();
    if !library.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Ok(library.into());
    }
    let folder = File::open(library.parent().unwrap_or(library))?;
    let descriptor = OPENED.get_or_init(|| folder).as_raw_fd();
    let folder = PathBuf::from(format!("/proc/{}/fd/{descriptor}", std::process::id()));
    Ok(folder.join(library.file_name().unwrap_or_default()).into())
}
