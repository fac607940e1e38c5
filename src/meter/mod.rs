//! Counting. In a worker, every allocation passes through a hook here and into the ledger.
//!
//! Inside a hook nothing allocates through a hook or panics. The ledger lives in pages of its
//! own, and a thread that is already in the meter passes straight through.

#![allow(unsafe_code)]

mod allocator;
mod blocks;
pub mod c_heap;
pub(crate) mod clock;
mod context;
pub(crate) mod cpython;
mod errno;
mod fresh_thread;
mod hooks;
pub mod interposed;
mod ledger;
mod lines;
mod mappings;
mod modules;
mod pages;
mod plant;
pub(crate) mod process;
mod recent;
pub(crate) mod rust_heap;
pub(crate) mod scan;
mod sites;
mod table;
pub(crate) mod threads;
mod unwind;
mod usage;

pub(crate) use context::{
    as_harness, as_subject, become_harness, is_preloaded, is_test_runner, leave_harness,
};
pub(crate) use fresh_thread::FreshThreads;
#[cfg(feature = "criterion")]
pub(crate) use hooks::count_in_this_process;
pub use hooks::is_on;
pub(crate) use hooks::{WORKER_VARIABLE, fork_runner, stop};
pub(crate) use ledger::{
    allocated_at, describe_site, freed_behind_hooks, live_blocks, live_bytes_and_mappings,
    live_bytes_now, next_lap, site_count, start, take_changes,
};
#[cfg(feature = "ffi")]
pub(crate) use plant::is_recorded;
pub(crate) use plant::{Meters, NOT_INSTALLED, test_meters, test_opened_libraries};
pub(crate) use rust_heap::Installation;
pub(crate) use usage::{Figures, Usage, take_usage};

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
