//! How much a run asks the meter to record.

use serde::{Deserialize, Serialize};

/// Which blocks get their allocating stack taken. A stack costs about 50 allocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stacks {
    None,
    /// Blocks made where an earlier block outlived its lap.
    Survivors,
    /// Those, and every block of the setup and the first lap.
    Early,
    All,
    /// Some of those at the sites that are asked for, as `sampling` decides.
    Sampled,
}

/// How much the ledger records in one run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Detail {
    pub stacks: Stacks,
    /// Keeps stale pointers out of memory, so that a scan can be believed.
    pub for_scan: bool,
}

impl Detail {
    pub const PLAIN: Self = Self { stacks: Stacks::None, for_scan: false };
}
