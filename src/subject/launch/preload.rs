//! Puts the engine's shared library in front of libc, in a worker that is not a Rust program.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use crate::worker::invitation::USERS_PRELOAD;

pub(super) fn add(command: &mut Command, library: &Path) -> io::Result<()> {
    let users = env::var_os("LD_PRELOAD").unwrap_or_default();
    let mut all = path_for_the_loader(library)?;
    if !users.is_empty() {
        all.push(":");
        all.push(&users);
    }
    command.env("LD_PRELOAD", all).env(USERS_PRELOAD, users);
    Ok(())
}

/// The loader splits its list at spaces and colons, expands `$`, and knows no way to escape them.
/// So a library with such a path is opened here, and named by its descriptor.
fn path_for_the_loader(library: &Path) -> io::Result<OsString> {
    /// It stays open, since stacks name the library by this path too.
    static OPENED: OnceLock<File> = OnceLock::new();
    if !library.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Ok(library.into());
    }
    let file = File::open(library)?;
    let descriptor = OPENED.get_or_init(|| file).as_raw_fd();
    Ok(format!("/proc/{}/fd/{descriptor}", std::process::id()).into())
}
