//! The resources that are metered, and the limits that end a run.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Resource {
    RustHeap,
    CHeap,
    Mmap,
    Fd,
    Thread,
    Gauge(u16),
}

impl Resource {
    pub fn is_heap(self) -> bool {
        matches!(self, Self::RustHeap | Self::CHeap)
    }

    /// Whether it comes in blocks, with addresses and stacks, or is only a count.
    pub fn is_memory(self) -> bool {
        self.is_heap() || self == Self::Mmap
    }

    #[inline(always)]
    pub fn code(self) -> u32 {
        match self {
            Self::RustHeap => 0,
            Self::CHeap => 1,
            Self::Mmap => 2,
            Self::Fd => 3,
            Self::Thread => 4,
            Self::Gauge(index) => 5 + index as u32,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Limit {
    Memory,
    Mappings,
    Descriptors,
    Threads,
}

impl Limit {
    /// What it is a limit on, such as `threads`.
    pub fn subject(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Mappings => "mappings",
            Self::Descriptors => "file descriptors",
            Self::Threads => "threads",
        }
    }

    /// What a user can do to get past it.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Memory => "raise `memory_limit`",
            Self::Descriptors => "raise `ulimit -n`",
            Self::Threads | Self::Mappings => "make one call start fewer threads or mappings",
        }
    }
}

/// How a report speaks of a built-in resource.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wording {
    /// Such as `file descriptors`.
    pub label: &'static str,
    /// What it is counted in, such as `file descriptor`. `None` if it is measured in bytes.
    pub unit: Option<&'static str>,
    /// What stands before a list of examples, such as `the descriptors are open on`.
    pub examples: &'static str,
}

/// `name` is the resource's name in a report. Returns `None` for a gauge.
pub(crate) fn wording(name: &str) -> Option<Wording> {
    let (label, unit, examples) = match name {
        "rust-heap" => ("Rust heap", None, ""),
        "c-heap" => ("C heap", None, ""),
        "mmap" => ("mappings", None, ""),
        "fd" => ("file descriptors", Some("file descriptor"), "the descriptors are open on"),
        "thread" => ("threads", Some("thread"), "the threads are named"),
        _ => return None,
    };
    Some(Wording { label, unit, examples })
}
