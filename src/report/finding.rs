//! One finding, as data.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Leak => "leak",
            Self::Growth => "growth",
            Self::Crash => "crash",
            Self::Hang => "hang",
            Self::Panic => "panic",
        })
    }
}

/// Whether anything still points to the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// A place in the code. `Display` gives `function (file:line)`, or as much as is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) library: Option<String>,
    pub(crate) offset: u64,
}

impl Frame {
    /// The demangled name. In a stripped library, the nearest symbol that it exports.
    pub fn function(&self) -> Option<&str> {
        self.function.as_deref()
    }

    /// The source file, if there is debug information.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The line in that file.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    pub(crate) fn place(&self) -> String {
        match (&self.file, self.line, &self.library) {
            (Some(file), Some(line), _) => format!("{file}:{line}"),
            (Some(file), None, _) => file.clone(),
            (None, _, Some(library)) => format!("{library}+{:#x}", self.offset),
            (None, _, None) => format!("{:#x}", self.offset),
        }
    }

    /// Code that is inlined twice has two addresses and one place.
    pub(crate) fn is_same_place(&self, other: &Self) -> bool {
        let by_line = self.line.is_some() && (&self.file, self.line) == (&other.file, other.line);
        let by_address = (&self.library, self.offset) == (&other.library, other.offset);
        self.function == other.function && (by_line || by_address)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.function().unwrap_or("?"), self.place())
    }
}

/// A fault, with the minimal trace that shows it. `Display` gives its part of the report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub(crate) kind: Kind,
    pub(crate) trace: String,
    pub(crate) calls: usize,
    pub(crate) shrunk_from: usize,
    /// From the start of the check until it was shrunk and explained.
    pub(crate) seconds: f64,
    /// For a leak or growth.
    pub(crate) growth: Option<Accumulation>,
    /// For a crash, hang or panic.
    pub(crate) message: Option<String>,
    /// Where a crash happened, innermost frame first.
    pub(crate) crash_stack: Vec<Frame>,
    /// Whether shrinking ran out of time, so that the trace may not be minimal.
    pub(crate) shrinking_was_cut: bool,
    /// The same for one fault in any model and shard, with one build of the runtime.
    pub(crate) signature: String,
    pub(crate) saved: Option<String>,
    /// The folder of a program that shows it.
    pub(crate) repro: Option<String>,
    pub(crate) allowance: Option<Allowed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Accumulation {
    pub resource: String,
    pub per_lap: f64,
    pub blocks_per_lap: f64,
    pub reachability: Reachability,
    /// For lost memory, the share of `per_lap` that not even a lost block points to.
    pub direct_per_lap: Option<f64>,
    pub in_cycle: bool,
    pub sizes: Vec<u64>,
    pub first_bytes: Vec<u8>,
    pub holder: Option<Holder>,
    /// For lost memory, the handle that holds it until the lap ends.
    pub last_holder: Option<String>,
    /// The site that holds the rest, and the rest, largest first.
    pub head: Part,
    pub parts: Vec<Part>,
    pub other_resources: Vec<(String, f64)>,
    /// What leaked descriptors are open on, or leaked threads are named.
    pub examples: Vec<String>,
    pub released_by: Vec<String>,
    pub other_routes: Vec<String>,
    /// The other loops that show the same fault.
    pub routes: Vec<Route>,
    /// How far it was followed, and the limit that ended the run, if one did.
    pub laps: u32,
    pub ended_by: Option<String>,
    pub curve: super::Curve,
}

/// Another loop that leaks through the same code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    /// The operation that allocates.
    pub operation: Option<String>,
    pub trace: String,
    pub per_lap: f64,
}

/// What one site adds to a finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Part {
    pub resource: String,
    pub per_lap: f64,
    pub blocks_per_lap: f64,
    /// `None` on the subject's own threads, and for a count.
    pub operation: Option<String>,
    pub stack: Vec<Frame>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub root: String,
    pub path: Vec<Link>,
}

/// A block on the way from a root to what accumulates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Link {
    pub bytes: u64,
    pub operation: Option<String>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
            message: None,
            crash_stack: Vec::new(),
            shrinking_was_cut: false,
            signature: String::new(),
            saved: None,
            repro: None,
            allowance: None,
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

    /// What grows: `rust-heap`, `c-heap`, `mmap`, `fd`, `thread`, or a gauge's name.
    pub fn resource(&self) -> Option<&str> {
        self.growth.as_ref().map(|growth| growth.resource.as_str())
    }

    /// The growth in each lap. For memory it is in requested bytes, indirect blocks included.
    pub fn per_lap(&self) -> Option<f64> {
        self.growth.as_ref().map(|growth| growth.per_lap)
    }

    /// The blocks gained in each lap. It is zero for one buffer that keeps growing.
    pub fn blocks_per_lap(&self) -> Option<f64> {
        self.growth.as_ref().map(|growth| growth.blocks_per_lap)
    }

    /// Whether anything still points to the memory.
    pub fn reachability(&self) -> Reachability {
        self.growth.as_ref().map_or(Reachability::Unknown, |growth| growth.reachability)
    }

    /// Where the memory is allocated, innermost frame first.
    pub fn stack(&self) -> &[Frame] {
        self.growth.as_ref().map_or(&[], |growth| &growth.head.stack)
    }

    /// For a crash, hang or panic: where, and what was said.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    pub(crate) fn is_allowed(&self) -> bool {
        self.allowance.as_ref().is_some_and(|allowed| !allowed.exceeded)
    }
}
