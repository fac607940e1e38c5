//! The sizes that one of a model's dimensions takes.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// Every `step`-th size from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SizeRange {
    pub low: usize,
    pub high: usize,
    pub step: usize,
    /// If `high` is only where runs became dear, or enough: the most that the model may take.
    pub uncut: Option<usize>,
    /// False for a number that is no length, such as a count of steps or the choice of a request.
    pub is_axis: bool,
    /// The size in the model's own sample, or 1 for a count. A trace that leaves the argument out gets this.
    pub usual: Option<usize>,
}

impl From<RangeInclusive<usize>> for SizeRange {
    fn from(sizes: RangeInclusive<usize>) -> Self {
        Self {
            low: *sizes.start(),
            high: *sizes.end(),
            step: 1,
            uncut: None,
            is_axis: true,
            usual: None,
        }
    }
}

impl SizeRange {
    pub fn count(&self) -> usize {
        ((self.high - self.low) / self.step).saturating_add(1)
    }

    /// With all the sizes that the model may take.
    pub fn whole(self) -> Self {
        Self { high: self.uncut.unwrap_or(self.high), uncut: None, ..self }
    }

    /// With only this size in it.
    pub fn at(self, size: usize) -> Self {
        Self { low: size, high: size, ..self }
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
