//! The resources that are metered, and the limits that end a run.

use serde::{Deserialize, Serialize};

/// The table of counted resources: those that are a number, with no addresses or stacks.
///
/// To add one, write its file in `worker/counts/` and give it a row here. A row has the variant of
/// [`Resource`], the name in reports (which is also the file's), the three fields of [`Wording`],
/// and the advice for a run that its limit ends. The rows are handed to the macro `$reader`.
#[doc(hidden)]
#[macro_export]
macro_rules! __counted_resources {
    ($reader:ident) => {
        $reader! {
            Fd, fd, "file descriptors", Some("file descriptor"), "the descriptors are open on", "raise `ulimit -n`";
            Thread, thread, "threads", Some("thread"), "the threads are named", "make one call start fewer threads or mappings";
            Shm, shm, "shared memory", None, "the shared memory is named", "make one call leave less shared memory";
            File, file, "temporary files", None, "the files are named", "make one call leave less in the temporary folder";
            Process, process, "child processes", Some("process id"), "the processes are named", "make one call start fewer processes";
            Brk, brk, "program break", None, "", "make one call take less with `sbrk`";
        }
    };
}

macro_rules! define_resources {
    ($($variant:ident, $name:ident, $label:expr, $unit:expr, $examples:expr, $advice:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub(crate) enum Resource {
            RustHeap,
            CHeap,
            /// Python's objects and their buffers.
            PythonHeap,
            Mmap,
            /// The pages that are touched in large blocks, mappings and statics.
            Resident,
            $($variant,)*
            Gauge(u16),
        }

        const BUILT_IN: &[Row] = &[
            Row::memory(Resource::RustHeap, "rust-heap", "Rust heap"),
            Row::memory(Resource::CHeap, "c-heap", "C heap"),
            Row::memory(Resource::PythonHeap, "python-heap", "Python heap"),
            Row::memory(Resource::Mmap, "mmap", "mappings"),
            Row::memory(Resource::Resident, "resident", "resident memory"),
            $(Row {
                resource: Resource::$variant,
                name: stringify!($name),
                wording: Wording { label: $label, unit: $unit, examples: $examples },
                advice: $advice,
            },)*
        ];

        impl Resource {
            /// A small number that differs for each resource.
            #[inline(always)]
            pub fn code(self) -> u32 {
                enum Code { RustHeap, CHeap, PythonHeap, Mmap, Resident, $($variant,)* FirstGauge }
                match self {
                    Self::RustHeap => Code::RustHeap as u32,
                    Self::CHeap => Code::CHeap as u32,
                    Self::PythonHeap => Code::PythonHeap as u32,
                    Self::Mmap => Code::Mmap as u32,
                    Self::Resident => Code::Resident as u32,
                    $(Self::$variant => Code::$variant as u32,)*
                    Self::Gauge(index) => Code::FirstGauge as u32 + index as u32,
                }
            }
        }
    };
}
__counted_resources!(define_resources);

/// What is known of a built-in resource.
struct Row {
    resource: Resource,
    name: &'static str,
    wording: Wording,
    advice: &'static str,
}

impl Row {
    const fn memory(resource: Resource, name: &'static str, label: &'static str) -> Self {
        let wording = Wording { label, unit: None, examples: "" };
        Self { resource, name, wording, advice: "raise `memory_limit`" }
    }
}

impl Resource {
    pub fn is_heap(self) -> bool {
        self == Self::RustHeap || self.is_from_malloc()
    }

    #[inline(always)]
    pub fn is_from_malloc(self) -> bool {
        matches!(self, Self::CHeap | Self::PythonHeap)
    }

    /// Whether it comes in blocks, with addresses and stacks, or is only a count.
    pub fn is_memory(self) -> bool {
        self.is_heap() || self == Self::Mmap
    }

    /// Whether a teardown takes away just what the setup's handles held. Of any other count, one run
    /// does not say whose share was released.
    pub fn goes_with_its_holder(self) -> bool {
        self.is_memory() || self == Self::Resident
    }

    /// Whether a runner can name some of what it holds, such as the files that were left.
    pub fn has_examples(self) -> bool {
        self.row().is_some_and(|row| !row.wording.examples.is_empty())
    }

    /// Its name in a report. `None` for a gauge, whose name is in the schema.
    pub fn built_in_name(self) -> Option<&'static str> {
        self.row().map(|row| row.name)
    }

    /// The built-in resource that has this name in a report.
    pub(super) fn named(name: &str) -> Option<Self> {
        BUILT_IN.iter().find(|row| row.name == name).map(|row| row.resource)
    }

    pub(super) fn wording(self) -> Option<Wording> {
        self.row().map(|row| row.wording)
    }

    fn row(self) -> Option<&'static Row> {
        BUILT_IN.iter().find(|row| row.resource == self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Limit {
    Memory,
    Mappings,
    /// How far the subject's wall clock may be moved.
    WallClock,
    /// The most of a counted resource that a run may hold without harm to the machine.
    Counted(Resource),
}

impl Limit {
    /// Whether it is the setting `memory_limit`.
    pub fn is_on_memory(self) -> bool {
        matches!(self, Self::Memory | Self::Counted(Resource::Resident))
    }

    /// What it is a limit on, such as `threads`.
    pub fn subject(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Mappings => "mappings",
            Self::WallClock => "moving the wall clock",
            Self::Counted(resource) => resource.row().map_or("a gauge", |row| row.wording.label),
        }
    }

    /// What a user can do to get past it.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Memory => "raise `memory_limit`",
            Self::Mappings => "make one call start fewer threads or mappings",
            Self::WallClock => "shorten its timers for the check",
            Self::Counted(resource) => resource.row().map_or("make it grow less", |row| row.advice),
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
