//! What `leakproof watch` saw of a program.

use serde::{Deserialize, Serialize};

use super::Soak;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Watch {
    pub seconds: f64,
    /// What ended the watch, if the program did not end by itself.
    pub ended_by: Option<String>,
    /// The program's exit status, or the signal that ended it.
    pub exit_status: Option<i32>,
    pub signal: Option<i32>,
    /// How many processes were metered, and how many of them for too short a time to be judged.
    pub process_count: u32,
    pub brief_processes: u32,
    /// Those that grew, and then those that lived longest.
    pub processes: Vec<WatchedProcess>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct WatchedProcess {
    pub pid: u32,
    pub command: String,
    #[serde(flatten)]
    pub memory: Soak,
}

/// Where and when a watched program's growth was seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Sighting {
    pub pid: u32,
    pub command: String,
    /// The other processes that have the same fault, and grow less.
    pub other_pids: Vec<u32>,
    /// When it was steady, in seconds of that process's life.
    pub from_second: f64,
    pub to_second: f64,
}
