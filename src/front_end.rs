//! What the engine must be told by a front end in another language.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A program that is not in Rust, and has the engine as a shared library.
#[derive(Clone, Debug)]
pub(crate) struct FrontEnd {
    pub launch: Launch,
    /// What is checked, unless the settings give a name.
    pub subject: String,
    /// The name of the thread that makes the check.
    pub thread: String,
    /// The command that a user would type to make the same check again.
    pub repeat: Vec<String>,
    /// Set from another thread to end the check at once.
    pub is_cancelled: Arc<AtomicBool>,
}

/// How to start a worker: a process that comes to the same check again.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    /// `None` for the one that this process runs.
    pub program: Option<PathBuf>,
    pub args: Vec<OsString>,
    /// Variables to set, on top of this process's own.
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    /// The engine's shared library, which the worker preloads. `None` if the program is linked with it.
    pub library: Option<PathBuf>,
}
