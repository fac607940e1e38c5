//! One finding, as data.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::record::{self, FindingRecord};
use super::{Cure, Frame, Retention, stacks};
use crate::readings::Metered;

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// It grows with the laps, and is still there after every handle is destroyed.
    Leak,
    /// It grows with the laps, and is released when a handle from the setup is destroyed.
    Growth,
    /// The worker died.
    Crash,
    /// A call passed its time limit, or deadlocked.
    Hang,
    /// A call panicked.
    Panic,
    /// More is kept between calls than [`Check::max_retained`](crate::Check::max_retained) allows.
    Retained,
    /// An operation works, and then fails for good, as it does when a pool has run dry.
    Exhausted,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Leak => "leak",
            Self::Growth => "growth",
            Self::Crash => "crash",
            Self::Hang => "hang",
            Self::Panic => "panic",
            Self::Retained => "retained",
            Self::Exhausted => "exhausted",
        })
    }
}

/// Whether anything still points to the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Reachability {
    /// Nothing does, but for other lost blocks.
    Lost,
    /// A handle, a static or a thread does.
    Reachable,
    /// It is not memory, or the process could not be scanned.
    Unknown,
}

/// A fault, with the minimal trace that shows it. `Display` gives its part of the report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "FindingRecord", into = "FindingRecord")]
pub struct Finding {
    pub(crate) kind: Kind,
    pub(crate) trace: String,
    pub(crate) calls: usize,
    pub(crate) shrunk_from: usize,
    /// From the start of the check until it was shrunk and explained.
    pub(crate) seconds: f64,
    /// For a leak or growth.
    pub(crate) growth: Option<Accumulation>,
    pub(crate) retention: Option<Retention>,
    pub(crate) exhaustion: Option<Exhaustion>,
    pub(crate) cures: Vec<Cure>,
    /// For all but a leak or growth.
    pub(crate) message: Option<String>,
    /// Where a crash happened, or where retained memory is allocated, innermost frame first.
    pub(crate) own_stack: Vec<Frame>,
    /// Whether shrinking ran out of time, so that the trace may not be minimal.
    pub(crate) shrinking_was_cut: bool,
    /// The same for one fault in any model and shard, with one build of the runtime.
    pub(crate) signature: String,
    pub(crate) saved: Option<String>,
    /// The folder of a program that shows it.
    pub(crate) repro: Option<String>,
    pub(crate) allowance: Option<Allowed>,
    pub(crate) written: Written,
    /// The name of its kind, if it was read from the report of a release that has more kinds.
    pub(crate) later_kind: Option<String>,
}

/// The words that a finding has in a JSON report. They are empty in a finding that was just made.
/// One that was read from a file keeps them, since they may tell of more than this release knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Written {
    /// The command that runs the trace again, for a model.
    pub replay: Option<String>,
    /// The first line of `text`.
    pub headline: String,
    pub text: String,
}

/// What a leak or growth has beyond the fields of every finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Accumulation {
    pub resource: Metered,
    #[serde(default)]
    pub per_lap: f64,
    #[serde(default)]
    pub blocks_per_lap: f64,
    /// For a watched program, whose laps are ticks of the clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_second: Option<f64>,
    #[serde(rename = "process", skip_serializing_if = "Option::is_none")]
    pub sighting: Option<super::Sighting>,
    /// What else it takes with it per lap, by resource.
    #[serde(default, with = "record::by_name")]
    #[cfg_attr(test, schemars(with = "std::collections::BTreeMap<String, f64>"))]
    pub other_resources: Vec<(Metered, f64)>,
    #[serde(default = "record::unknown", deserialize_with = "record::reachability")]
    pub reachability: Reachability,
    /// For lost memory, the share of `per_lap` that not even a lost block points to.
    pub direct_per_lap: Option<f64>,
    /// For a cache in several parts, the share of `per_lap` that outlives every handle.
    #[serde(default)]
    pub outliving_per_lap: f64,
    #[serde(default, rename = "cycle")]
    pub in_cycle: bool,
    /// The largest site.
    #[serde(flatten, with = "stacks::head")]
    #[cfg_attr(test, schemars(with = "stacks::Head"))]
    pub head: Part,
    /// The commonest sizes of its blocks.
    #[serde(default, rename = "block_sizes")]
    pub sizes: Vec<u64>,
    /// How one block begins, in hexadecimal.
    #[serde(default, with = "record::hexadecimal")]
    #[cfg_attr(test, schemars(with = "String"))]
    pub first_bytes: Vec<u8>,
    /// How many Python objects it gains per lap, by type.
    #[serde(default, with = "record::by_name")]
    #[cfg_attr(test, schemars(with = "std::collections::BTreeMap<String, f64>"))]
    pub objects: Vec<(String, f64)>,
    /// Whether its root is a Python object that nothing refers to.
    #[serde(default, rename = "reference_leak")]
    pub is_reference_leak: bool,
    /// The other sites, largest first.
    #[serde(default)]
    pub parts: Vec<Part>,
    /// For resident memory, the block or mapping whose pages fill.
    pub reserved: Option<Reserved>,
    pub holder: Option<Holder>,
    /// For lost memory, the handle that holds it until the lap ends.
    pub last_holder: Option<String>,
    /// What leaked descriptors are open on, or leaked threads are named.
    #[serde(default)]
    pub examples: Vec<String>,
    /// The operations that release it when they are called in the loop.
    #[serde(default)]
    pub released_by: Vec<String>,
    /// The other operations that reach the same fault.
    #[serde(default)]
    pub other_routes: Vec<String>,
    /// The other loops that show the same fault.
    #[serde(default)]
    pub routes: Vec<Route>,
    /// How many values its `any` can take, if they are known to be only so many. Growth for each
    /// new value ends there.
    pub values: Option<u64>,
    /// How far it was followed.
    #[serde(default)]
    pub laps: u32,
    /// The limit that ended the run, if one did.
    pub ended_by: Option<String>,
    /// For a suspect, whether it grew until the end of a range that had been cut short.
    #[serde(default)]
    pub ran_out_of_sizes: bool,
    /// For a suspect, whether the machine had too little memory to follow it further.
    #[serde(default)]
    pub ran_out_of_memory: bool,
    /// For a subject that reads a clock or waits on a timer.
    pub time_seen: Option<TimeSeen>,
    #[serde(default)]
    pub curve: super::Curve,
}

impl Accumulation {
    /// For a suspect: whether it was the limit on the wall clock that left it undecided. Any other
    /// limit makes lost memory a finding, and leaves a suspect only of what is held.
    pub fn ran_out_of_wall_clock(&self) -> bool {
        self.ended_by.is_some() && self.reachability == Reachability::Lost
    }
}

/// Address space that is reserved, and touched bit by bit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Reserved {
    pub bytes: u64,
    /// The heap that it is on, or `mmap`, if an operation reserved it.
    pub resource: Option<Metered>,
    /// The name of the static, if it is one. The bytes are then those of all its library's statics.
    pub variable: Option<String>,
}

/// What a finding of the kind `exhausted` has beyond the fields of every finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Exhaustion {
    pub failing_operation: String,
    /// The first lap in which it failed for good.
    pub failing_from_lap: u32,
    /// What it said then, if its errors can be quoted.
    pub error: Option<String>,
}

/// The time that passed for the subject, in the run that showed a finding.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct TimeSeen {
    pub monotonic_seconds: f64,
    pub wall_clock_seconds: f64,
    /// Whether its clocks were moved forward.
    pub was_moved: bool,
}

/// Another loop that leaks through the same code.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Route {
    /// The operation that allocates.
    pub operation: Option<String>,
    pub trace: String,
    pub per_lap: f64,
}

/// What one site adds to a finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Part {
    pub resource: Metered,
    pub per_lap: f64,
    pub blocks_per_lap: f64,
    /// `None` on the subject's own threads, and for a count.
    pub operation: Option<String>,
    #[serde(flatten, with = "stacks::stack")]
    #[cfg_attr(test, schemars(with = "stacks::Stack"))]
    pub stack: Vec<Frame>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Holder {
    pub root: String,
    /// The Python object that holds it, such as `app.CACHE['k'].session`. The path starts there.
    pub expression: Option<String>,
    #[serde(default)]
    pub path: Vec<Link>,
}

/// A block on the way from a root to what accumulates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Link {
    pub bytes: u64,
    pub operation: Option<String>,
    #[serde(flatten, with = "stacks::frame")]
    #[cfg_attr(test, schemars(with = "stacks::OneFrame"))]
    pub frame: Option<Frame>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Allowed {
    pub reason: String,
    pub max_per_lap: Option<f64>,
    pub exceeded: bool,
}

impl Finding {
    /// A finding with nothing but its kind, to be filled in.
    pub(crate) fn new(kind: Kind) -> Self {
        Self {
            kind,
            trace: String::new(),
            calls: 0,
            shrunk_from: 0,
            seconds: 0.0,
            growth: None,
            retention: None,
            exhaustion: None,
            cures: Vec::new(),
            message: None,
            own_stack: Vec::new(),
            shrinking_was_cut: false,
            signature: String::new(),
            saved: None,
            repro: None,
            allowance: None,
            written: Written::default(),
            later_kind: None,
        }
    }

    /// What went wrong.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The minimal trace, as text that [`Check::replay`](crate::Check::replay) takes.
    pub fn trace(&self) -> &str {
        &self.trace
    }

    /// The number of operations in the trace, without `drop`.
    pub fn calls(&self) -> usize {
        self.calls
    }

    /// What grows: `rust-heap`, `c-heap`, `mmap`, `resident`, `fd`, `thread`, `shm`, `file`, `process`, `brk`,
    /// or a gauge's name.
    pub fn resource(&self) -> Option<&str> {
        self.growth.as_ref().map(|growth| growth.resource.name())
    }

    /// The growth in each lap. For memory it is in requested bytes, indirect blocks included.
    pub fn per_lap(&self) -> Option<f64> {
        self.growth.as_ref().map(|growth| growth.per_lap)
    }

    /// The blocks gained in each lap. It is zero for one buffer that keeps growing.
    pub fn blocks_per_lap(&self) -> Option<f64> {
        self.growth.as_ref().map(|growth| growth.blocks_per_lap)
    }

    /// For the kind `retained`, the bytes that the trace keeps between its laps.
    pub fn retained_bytes(&self) -> Option<u64> {
        self.retention.map(|retention| retention.retained_bytes)
    }

    /// For the kind `exhausted`, the first lap in which the operation failed for good.
    pub fn failing_from_lap(&self) -> Option<u32> {
        self.exhaustion.as_ref().map(|exhaustion| exhaustion.failing_from_lap)
    }

    /// Whether anything still points to the memory.
    pub fn reachability(&self) -> Reachability {
        self.growth.as_ref().map_or(Reachability::Unknown, |growth| growth.reachability)
    }

    /// Where the memory is allocated, or where a crash happened, innermost frame first.
    pub fn stack(&self) -> &[Frame] {
        self.growth.as_ref().map_or(&self.own_stack, |growth| &growth.head.stack)
    }

    /// For a crash, hang, panic or exhaustion: where, and what was said. For retained memory: how much.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    pub(crate) fn is_allowed(&self) -> bool {
        self.allowance.as_ref().is_some_and(|allowed| !allowed.exceeded)
    }
}
