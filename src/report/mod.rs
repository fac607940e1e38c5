//! The result of a check, as plain values.
//!
//! Through serde they are JSON report format 1. That format is a promise: fields may be added,
//! but none may change. A field that a file lacks takes its default, so older files still open.

#[cfg(feature = "cli")]
mod fields;
mod finding;
mod frame;
mod memory;
mod profile;
mod record;
#[cfg(feature = "cli")]
mod results;
mod shard;
mod soak;
mod stacks;
mod watch;

use serde::{Deserialize, Serialize};

pub(crate) use finding::{
    Accumulation, Allowed, Exhaustion, Holder, Link, Part, Reserved, Route, TimeSeen, Written,
};
pub use finding::{Finding, Kind, Reachability};
pub use frame::Frame;
pub(crate) use memory::{Cure, Ladder, Measured, Memory, Reloads, Retention, Rung, Size, Stopped};
pub(crate) use profile::{ProfileRecord, RowRecord, Spread, StackRecord, Statistics};
#[cfg(all(test, feature = "cli"))]
pub(crate) use record::{FindingRecord, GrowthRecord};
#[cfg(feature = "cli")]
pub(crate) use results::{FORMAT, Group, Results};
pub(crate) use shard::Shard;
pub(crate) use soak::{Sample, Soak};
pub(crate) use watch::{Sighting, Watch, WatchedProcess};

use crate::readings::Metered;
use crate::schema::SizeRange;

/// The language in which operations were declared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(feature = "ffi"), allow(dead_code))]
pub(crate) enum Language {
    #[default]
    Rust,
    C,
    Cpp,
}

/// How a check ended. The first that applies is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// At least one finding held in a fresh process.
    Findings,
    /// The check could not be made: a meter is dead, no worker answered, or an input is bad.
    Error,
    /// Something was tested too little to be called clean.
    Inconclusive,
    /// None of those.
    Clean,
}

impl Outcome {
    /// Its name in a report.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Findings => "findings",
            Self::Error => "error",
            Self::Inconclusive => "inconclusive",
            Self::Clean => "clean",
        }
    }
}

/// The result of a check. `Display` gives the text that a failing check panics with.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[must_use = "a report fails no test by itself: look at its outcome, or call `assert_clean`"]
pub struct Report {
    pub(crate) subject: String,
    pub(crate) outcome: Outcome,
    #[serde(default)]
    pub(crate) seed: u64,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<record::FindingRecord>"))]
    pub(crate) findings: Vec<Finding>,
    /// Memory that was still growing steadily when time ran out, short of the horizon.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<record::FindingRecord>"))]
    pub(crate) suspects: Vec<Finding>,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<record::FindingRecord>"))]
    pub(crate) allowed: Vec<Finding>,
    pub(crate) error: Option<String>,
    /// Why it is not clean, findings aside.
    #[serde(default)]
    pub(crate) reasons: Vec<String>,
    #[serde(default)]
    pub(crate) warnings: Vec<String>,
    #[serde(default)]
    pub(crate) notes: Vec<Note>,
    /// For a model.
    pub(crate) memory: Option<Memory>,
    #[serde(default)]
    pub(crate) coverage: Coverage,
    /// A model's findings are replayed by the command, and a declared API's by a test.
    #[serde(default)]
    pub(crate) is_model: bool,
    /// That of such a test.
    #[serde(skip)]
    pub(crate) language: Language,
    /// The runtime's name and version.
    pub(crate) runtime: Option<String>,
    /// The line that makes the same check again.
    pub(crate) repeat: Option<String>,
    /// What follows the trace in the line that replays one of a model's findings.
    #[serde(default)]
    pub(crate) replay_flags: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(skip))]
    pub(crate) soak: Option<Soak>,
    /// For `leakproof watch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) watch: Option<Watch>,
}

/// Laps, each with the amount that was live after it.
pub(crate) type Curve = Vec<(u32, i64)>;

/// Memory that an operation keeps, and that stops growing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Note {
    pub operation: Option<String>,
    pub resource: Metered,
    pub bytes: u64,
    /// The note as one line. It is empty until the report is written as JSON.
    pub message: String,
    /// The lap that reached that size, in a run of `laps`.
    pub peak_lap: u32,
    pub laps: u32,
    pub ran_out: Option<RanOut>,
    /// For growth that levelled off, the trace that showed it.
    pub trace: Option<String>,
    /// For growth that levelled off, its bytes per lap while it grew.
    pub per_lap: Option<f64>,
    /// Whether it levelled off only in a run whose clock was moved forward.
    pub is_bounded_by_time: bool,
    /// For a cache of shapes that was not run to its end, how many the model may take. `bytes` is what they add up to.
    pub shapes: Option<u64>,
    pub cures: Vec<Cure>,
}

/// An argument that had no new value left when growth stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct RanOut {
    pub argument: String,
    pub values: usize,
    /// Whether the growth was steady until then.
    pub was_steady: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Coverage {
    pub cases: u32,
    pub random_cases: u32,
    pub horizon: u32,
    /// The fewest laps that any operation's longest run got, up to the horizon.
    pub reached: u32,
    pub seconds: f64,
    pub rust_allocations: u64,
    pub meters: Vec<Metered>,
    pub operations: Vec<OperationCoverage>,
    pub dimensions: Vec<Dimension>,
    /// The least and greatest size of each dimension with which the model was run.
    pub sizes_tried: Vec<Dimension>,
    /// The axes and inputs of a model that were held fixed, each as `name=value`.
    pub held: Vec<String>,
    /// The live bytes in the longest run that was cleared.
    pub curve: Curve,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct OperationCoverage {
    pub name: String,
    pub may_fail: bool,
    pub calls: u64,
    pub successes: u64,
    /// In laps.
    pub longest_run: u32,
    /// Spent in its calls.
    pub seconds: f64,
}

/// A range of sizes for a model's free dimension, both ends included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Dimension {
    pub name: String,
    pub low: usize,
    pub high: usize,
    /// The distance from one size to the next, if that is not 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
}

impl Dimension {
    pub fn new(name: &str, SizeRange { low, high, step, .. }: SizeRange) -> Self {
        Self { name: name.to_owned(), low, high, step: (step > 1).then_some(step) }
    }
}

impl Report {
    /// For a check that could not begin.
    pub(crate) fn of_error(subject: String, seed: Option<u64>, error: String) -> Self {
        Self { subject, error: Some(error), ..Self::new(Outcome::Error, seed.unwrap_or_default()) }
    }

    /// With nothing in it yet.
    pub(crate) fn new(outcome: Outcome, seed: u64) -> Self {
        Self {
            subject: String::new(),
            outcome,
            seed,
            findings: Vec::new(),
            suspects: Vec::new(),
            allowed: Vec::new(),
            error: None,
            reasons: Vec::new(),
            notes: Vec::new(),
            memory: None,
            warnings: Vec::new(),
            coverage: Coverage::default(),
            is_model: false,
            language: Language::Rust,
            runtime: None,
            repeat: None,
            replay_flags: String::new(),
            soak: None,
            watch: None,
        }
    }

    /// How the check ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The findings that fail the check.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Memory that was still growing steadily when time ran out, short of the horizon. It may be
    /// a leak, or a cache that had not filled yet, so the outcome is not clean.
    pub fn suspects(&self) -> &[Finding] {
        &self.suspects
    }

    /// The findings that an [`Allowance`](crate::Allowance) covers.
    pub fn allowed(&self) -> &[Finding] {
        &self.allowed
    }

    /// What stopped the check, if something did.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// The seed that repeats the check's cases.
    pub fn seed(&self) -> u64 {
        self.seed
    }
}
