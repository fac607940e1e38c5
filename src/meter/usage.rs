//! What the subject allocates between two moments, for profiles and benchmarks.

use serde::{Deserialize, Serialize};

use crate::readings::Resource;

/// A reallocation counts as an allocation of its whole new size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Figures {
    pub allocations: i64,
    pub bytes: i64,
    /// The most bytes that were live at once, and those live at the end, above the start.
    pub peak: i64,
    pub retained: i64,
}

/// The figures for each heap, and for both as one: their peaks do not add up. Python's heap is
/// only part of `both`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub rust: Figures,
    pub c: Figures,
    pub both: Figures,
}

impl Usage {
    pub(super) fn record(&mut self, heap: Resource, bytes: i64, is_allocation: bool) {
        let own = match heap {
            Resource::RustHeap => Some(&mut self.rust),
            Resource::PythonHeap => None,
            _ => Some(&mut self.c),
        };
        for figures in own.into_iter().chain([&mut self.both]) {
            figures.retained += bytes;
            figures.peak = figures.peak.max(figures.retained);
            if is_allocation {
                figures.allocations += 1;
                figures.bytes += bytes;
            }
        }
    }
}

/// For processes that work side by side. Their peaks are taken to come at once.
impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let add = |a: Figures, b: Figures| Figures {
            allocations: a.allocations + b.allocations,
            bytes: a.bytes + b.bytes,
            peak: a.peak + b.peak,
            retained: a.retained + b.retained,
        };
        all.fold(Self::default(), |a, b| Self {
            rust: add(a.rust, b.rust),
            c: add(a.c, b.c),
            both: add(a.both, b.both),
        })
    }
}
