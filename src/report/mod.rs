//! The result of a check, and its forms: text and JSON.

mod finding;
mod soak;

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

pub(crate) use finding::{Accumulation, Allowed, Holder, Link, Part, Route};
pub use finding::{Finding, Frame, Kind, Reachability};
pub(crate) use soak::{Sample, Soak};

/// How a check ended. The first that applies is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// The result of a check. `Display` gives the text that a failing check panics with.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use = "a report fails no test by itself: look at its outcome, or call `assert_clean`"]
pub struct Report {
    pub(crate) subject: String,
    pub(crate) outcome: Outcome,
    pub(crate) seed: u64,
    pub(crate) findings: Vec<Finding>,
    /// Memory that was still growing steadily when time ran out, short of the horizon.
    pub(crate) suspects: Vec<Finding>,
    pub(crate) allowed: Vec<Finding>,
    pub(crate) error: Option<String>,
    /// Why it is not clean, findings aside.
    pub(crate) reasons: Vec<String>,
    pub(crate) notes: Vec<Note>,
    pub(crate) warnings: Vec<String>,
    pub(crate) coverage: Coverage,
    /// A model's findings are replayed by the command, and a declared API's by a test.
    pub(crate) is_model: bool,
    /// The runtime's name and version.
    pub(crate) runtime: Option<String>,
    /// The line that makes the same check again.
    pub(crate) repeat: Option<String>,
    /// What follows the trace in the line that replays one of a model's findings.
    pub(crate) replay_flags: String,
    pub(crate) soak: Option<Soak>,
}

/// Laps, each with the amount that was live after it.
pub(crate) type Curve = Vec<(u32, i64)>;

/// Memory that an operation keeps, and that stops growing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Note {
    pub operation: Option<String>,
    pub resource: String,
    pub bytes: u64,
    /// The lap that reached that size, in a run of `laps`.
    pub peak_lap: u32,
    pub laps: u32,
    pub ran_out: Option<RanOut>,
    /// For growth that levelled off: the trace that showed it, and its bytes per lap while it grew.
    pub trace: Option<String>,
    pub per_lap: Option<f64>,
    /// Whether it levelled off only in a run whose clock was moved forward.
    pub is_bounded_by_time: bool,
}

/// An argument that had no new value left when growth stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RanOut {
    pub argument: String,
    pub values: usize,
    /// Whether the growth was steady until then.
    pub was_steady: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Coverage {
    pub cases: u32,
    pub random_cases: u32,
    pub horizon: u32,
    /// The fewest laps that any operation's longest run got, up to the horizon.
    pub reached: u32,
    pub seconds: f64,
    pub rust_allocations: u64,
    pub meters: Vec<String>,
    pub operations: Vec<OperationCoverage>,
    pub dimensions: Vec<Dimension>,
    /// The least and greatest size of each dimension with which the model was run.
    pub sizes_tried: Vec<Dimension>,
    /// The live bytes in the longest run that was cleared.
    pub curve: Curve,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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

/// The sizes tried for a model's free dimension, both ends included.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dimension {
    pub name: String,
    pub low: usize,
    pub high: usize,
}

impl Report {
    pub(crate) fn of_error(subject: String, seed: Option<u64>, error: String) -> Self {
        Self {
            subject,
            outcome: Outcome::Error,
            seed: seed.unwrap_or_default(),
            findings: Vec::new(),
            suspects: Vec::new(),
            allowed: Vec::new(),
            error: Some(error),
            reasons: Vec::new(),
            notes: Vec::new(),
            warnings: Vec::new(),
            coverage: Coverage::default(),
            is_model: false,
            runtime: None,
            repeat: None,
            replay_flags: String::new(),
            soak: None,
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

    /// One element of `results` in the command's JSON.
    pub fn to_json(&self) -> String {
        crate::render::json::write(self)
    }

    /// Prints any allowed findings to standard error. Warnings go there too, and so does growth
    /// that stopped only for want of new values; the test harness does not capture these.
    ///
    /// # Panics
    /// With the report, unless the outcome is clean.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.outcome == Outcome::Clean, "{self}");
        if !self.allowed.is_empty() {
            eprintln!("{self}");
        }
        // Unlike `eprintln!`, this shows for a test that passes.
        _ = io::stderr().write_all(self.cautions().as_bytes());
    }
}
