//! What the parent and a worker say to each other, over a socket of their own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::meter::process::ResidentBytes;
use crate::meter::{Detail, Usage};
use crate::readings::{
    Actor, Change, ClockStep, Clues, Fault, Limit, Named, Reservation, Resource, Site, SiteScan,
    Span,
};
use crate::trace::Trace;
pub(crate) use crate::wire::{receive, send};

/// Names one check, in the parent and in its workers alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TurnId {
    /// The test that a worker must run, or `None` for a plain `main`.
    pub test: Option<String>,
    pub thread: Option<String>,
    pub call_site: String,
    pub fingerprint: u64,
    /// How many checks with all the same came before.
    pub ordinal: u32,
}

/// The parent's first message.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub target: TurnId,
    /// What earlier checks returned in the parent.
    pub earlier: Vec<(TurnId, Vec<u8>)>,
}

/// The worker's first message, unless it is there to compute a value.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ready {
    pub meters: Vec<Resource>,
    /// What the code before the check has left behind, if that keeps the worker from forking. It
    /// then takes only one job.
    pub obstacle_to_forks: Option<String>,
    /// The program that it runs, if the hooks are not in that program but in a shared library.
    pub host: Option<OsString>,
    /// The version of Python that it runs, if the meter cannot read that one's frames.
    pub unknown_python: Option<String>,
    /// For each part of the subject that cannot be metered, why. The outcome is then never clean.
    pub blind_spots: Vec<String>,
}

/// The answer to [`Request::End`].
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Ended {
    WithItsRunner,
    /// It has left nothing behind, so its runner can take a screen. `None` in place of a job ends that
    /// runner, and is answered too.
    InARunnerThatStays,
}

/// Starts a run, as `Some`. Requests follow, up to [`Request::End`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub trace: Trace,
    pub detail: Detail,
    pub memory_limit: u64,
    pub purpose: Purpose,
    pub variant: Option<Variant>,
}

impl Job {
    /// Whether its readings are searched for growth.
    pub fn is_judged(&self) -> bool {
        matches!(self.purpose, Purpose::Readings | Purpose::Screen | Purpose::FewReadings)
    }
}

/// A change to the subject, to see whether it lowers the use of memory.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Variant {
    /// One of the schema's settings.
    Setting(usize),
    /// `malloc_trim` after each lap.
    Trim,
    /// What `MALLOC_ARENA_MAX=1` does.
    OneArena,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Readings,
    /// The same, to look for a lead. The subject need not be fresh for that.
    Screen,
    /// The same, with a reading only every so many laps.
    FewReadings,
    /// To format each operation's errors. The readings of such a run are not used.
    Errors,
    /// To take a [`Sample`] of each call.
    Samples,
    /// To see how long the calls take with the meter off.
    Timing,
}

/// What one call, or one destruction, allocated.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub actor: Actor,
    pub lap: u32,
    pub usage: Usage,
}

/// How time passes for the subject.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timing {
    /// How its clocks are moved after each lap, if they are.
    pub step: Option<ClockStep>,
    /// Whether laps are slowed for a timer that the clock does not reach. That is worth its time
    /// only while something rises.
    pub is_paced: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Runs the setup if need be, and on to lap `to`. Answered by [`Progress`].
    Laps {
        to: u32,
        values: String,
        /// The run stops between two laps once its [`Effort::work`] passes this.
        allowance: Duration,
        timing: Timing,
        /// The bytes that do not count against the memory limit.
        spared: u64,
    },
    /// Answered by [`Progress`].
    Teardown,
    Scan {
        sites: Vec<u32>,
        since: u32,
    },
    /// What the subject's language calls the holders that a scan has found.
    /// The subject is not fit to be measured afterwards, but for its teardown.
    Holders {
        clues: Vec<Clues>,
        /// The name of each handle.
        handles: BTreeMap<u32, String>,
    },
    /// The sites whose blocks were all freed within their lap.
    TidySites,
    /// The sites that have allocated since the first lap, with their allocations and bytes.
    BusySites,
    /// What the newest descriptors or threads are.
    Examples(Resource),
    /// The block or mapping whose pages are filling fastest.
    Reservation,
    /// The resident size of the whole process.
    Resident,
    End,
}

#[derive(Serialize, Deserialize)]
#[expect(
    clippy::large_enum_variant,
    reason = "replies are never stored, and most are the large one"
)]
pub(crate) enum Reply {
    Progress(Progress),
    /// `None` if a thread could not be stopped, or memory could not be read.
    Scans(Option<Vec<SiteScan>>),
    Holders(Vec<Option<Named>>),
    Sites(Vec<Site>),
    Allocations(BTreeMap<Site, (i64, i64)>),
    Examples(Vec<String>),
    Reservation(Option<Reservation>),
    Resident(Option<ResidentBytes>),
}

/// What a run has cost so far.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Effort {
    /// The time that its setup, laps and teardown took.
    pub wall: Duration,
    /// The time in which it could have run, but other programs had every core.
    pub waited: Duration,
    /// What it would have taken on an idle machine. The schedule is counted in this.
    pub work: Duration,
    /// Its CPU time, and what its calls asked to sleep. Verdicts are counted in this.
    pub own: Duration,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub laps: u32,
    /// The sites that appear in `changes` for the first time.
    pub sites: Vec<(u32, Site)>,
    pub changes: Vec<Change>,
    pub tallies: Vec<Tally>,
    pub samples: Vec<Sample>,
    /// The Rust heap's allocations so far, the harness's included.
    pub allocations: u64,
    pub effort: Effort,
    /// Whether the subject has read a clock, or waited on a timer.
    pub uses_clock: bool,
    pub uses_wall_clock: bool,
    /// How far its clocks have been moved.
    pub moved: Span,
    pub stop: Option<Stop>,
}

/// Why a runner stopped short of what was asked.
#[derive(Serialize, Deserialize)]
pub(crate) enum Stop {
    Spent,
    Cut,
    Limit(Limit),
    Fault(Fault),
    Error(String),
}

/// What one operation did in a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub calls: u64,
    pub successes: u64,
    /// The laps in which it was called, and those in which it succeeded.
    pub laps: u32,
    pub good_laps: u32,
    /// The last lap in which it succeeded, and what `laps` was then.
    pub last_good_lap: u32,
    pub laps_until_then: u32,
    pub time: Duration,
    pub slowest: Duration,
    /// The first error of its latest run of failures.
    pub error: Option<String>,
}
