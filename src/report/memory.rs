//! What a subject keeps between calls, and the settings that were seen to lower it.

use serde::{Deserialize, Serialize};

/// A model's memory. Unless they are called resident, bytes are live ones, on heaps and in mappings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Memory {
    /// After the model has been loaded, and before its first run.
    pub loaded_bytes: u64,
    /// The most that stayed between calls, beyond `loaded_bytes`.
    pub retained_bytes: u64,
    /// The most at any moment, `loaded_bytes` included.
    pub peak_bytes: u64,
    /// The sizes that set the mark. It is empty if no one shape did.
    pub shape: Vec<Size>,
    /// The file of the recorded request that set the mark.
    pub request: Option<String>,
    /// The calls that set the mark. The cures were tried on these.
    pub trace: String,
    /// Whether an argument of those calls differs from lap to lap.
    pub varies: bool,
    /// Why the largest sizes were not reached, if they were not.
    pub stopped_by: Option<String>,
    /// The dimensions whose ranges end where they do only because larger runs cost too much.
    pub cut_short: Vec<String>,
    /// The first raises every dimension, and each of the others raises one.
    pub ladders: Vec<Ladder>,
    pub cures: Vec<Cure>,
    /// Null if little stays resident after reloads, or if that was not measured.
    pub reloads: Option<Reloads>,
}

/// What stays resident once a model has been loaded again and again, and everything is freed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Reloads {
    pub loads: u32,
    /// The private pages that the process has gained since before the first load.
    pub resident_bytes: u64,
    pub trace: String,
    pub cures: Vec<Cure>,
}

impl Memory {
    /// The largest shape that was measured.
    #[cfg(feature = "cli")]
    pub fn top(&self) -> Option<&[Size]> {
        Some(&self.ladders.first()?.rungs.last()?.shape)
    }
}

/// Why a survey did not reach the largest sizes.
pub(crate) enum Stopped {
    TooSlow,
    TooLarge,
    Refused,
    /// With the fault's message.
    Fault(String),
    /// With the limit's name.
    Limit(String),
    Time,
}

/// The size of one free dimension.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Size {
    pub name: String,
    pub size: usize,
}

/// Runs on rising shapes, in one fresh process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Ladder {
    /// The dimensions that rise.
    pub dimensions: Vec<String>,
    pub rungs: Vec<Rung>,
}

/// The memory after runs on one shape, until what they keep has settled.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Rung {
    pub shape: Vec<Size>,
    pub retained_bytes: u64,
    pub peak_bytes: u64,
    /// What the resident memory had gained since loading.
    pub resident_bytes: u64,
}

/// What a finding of the kind `retained` has beyond the fields of every finding.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Retention {
    /// The most that its trace keeps between laps, beyond its setup.
    pub retained_bytes: u64,
    pub limit_bytes: u64,
    /// The laps that it was run for.
    pub retained_laps: u32,
}

/// What a trace was measured to do. A cure has the figures that it is about.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Measured {
    /// All that grows in the trace, in bytes.
    pub per_lap: Option<f64>,
    pub retained_bytes: Option<u64>,
    /// What the resident memory gained after the setup.
    pub resident_bytes: Option<u64>,
    /// The CPU time of one lap.
    pub seconds_per_lap: f64,
}

/// A setting that was tried on a trace, and helped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Cure {
    /// For a setting of the runtime, what `--option` takes.
    pub setting: String,
    /// What it does, such as "turn the arena off".
    pub purpose: String,
    #[serde(flatten)]
    pub with: Measured,
    /// The same figures without the setting.
    pub without: Measured,
    /// How many times as long a lap takes with it.
    pub time_ratio: f64,
    /// The lines that set it in the user's own code. One is empty if that language has no way to.
    pub python: String,
    pub c: String,
    /// A setting with which this one makes every run fail. It was off when this one was tried.
    pub excludes: Option<String>,
}
