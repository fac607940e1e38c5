//! The part of a check that falls to one of several machines.

use serde::{Deserialize, Serialize};

/// Share `index` of `of`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Shard {
    pub index: u16,
    pub of: u16,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, of: 1 };

    /// Whether the item at this position, from 0, falls to it.
    pub fn has(self, position: usize) -> bool {
        position % usize::from(self.of) + 1 == usize::from(self.index)
    }

    /// The items that fall to it.
    pub fn pick<T>(self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        (0..).zip(items).filter_map(move |(at, item)| self.has(at).then_some(item))
    }
}
