//! The sizes that one of a model's dimensions takes.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// Every `step`-th size from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SizeRange {
    pub low: usize,
    pub high: usize,
    pub step: usize,
}

impl From<RangeInclusive<usize>> for SizeRange {
    fn from(sizes: RangeInclusive<usize>) -> Self {
        Self { low: *sizes.start(), high: *sizes.end(), step: 1 }
    }
}

impl SizeRange {
    pub fn count(&self) -> usize {
        ((self.high - self.low) / self.step).saturating_add(1)
    }

    /// The size that is this many steps above the low end.
    pub fn nth(&self, steps: usize) -> usize {
        self.low + steps * self.step
    }

    /// The nearest of its steps that is not above `size`, or else the low end.
    pub fn floor(&self, size: usize) -> usize {
        self.nth(size.saturating_sub(self.low) / self.step)
    }
}
