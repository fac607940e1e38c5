//! Counting. In a worker, every allocation passes through a hook here and into the ledger.
//!
//! Inside a hook nothing allocates through a hook or panics. The ledger lives in pages of its
//! own, and a thread that is already in the meter passes straight through.
//!
//! `docs/architecture.md` has the order in which these modules may use each other.

#![allow(unsafe_code)]

mod allocator;
mod begin;
mod blocks;
pub mod c_heap;
pub(crate) mod clock;
mod context;
pub(crate) mod cpython;
mod detail;
mod errno;
mod footprints;
mod fresh_thread;
mod hooks;
mod installation;
pub mod interposed;
mod ledger;
mod lines;
mod mappings;
mod modules;
mod pages;
mod plant;
mod pristine;
pub(crate) mod process;
#[cfg(all(c_hooks, feature = "ffi"))]
mod python_heap;
#[cfg(c_hooks)]
mod real;
mod recent;
pub(crate) mod resident;
pub(crate) mod rust_heap;
#[cfg_attr(not(all(c_hooks, feature = "ffi")), allow(dead_code))]
mod sampling;
pub(crate) mod scan;
#[cfg(all(c_hooks, feature = "ffi"))]
pub(crate) mod served;
mod sites;
mod slots;
mod table;
pub(crate) mod threads;
pub(crate) mod touched;
mod unwind;
mod usage;
#[cfg(all(c_hooks, feature = "ffi"))]
pub(crate) mod watched;

#[cfg(all(c_hooks, feature = "ffi"))]
pub(crate) use allocator::another_malloc;
#[cfg(feature = "criterion")]
pub(crate) use begin::count_in_this_process;
pub(crate) use begin::{finish, start, take_usage};
#[cfg(c_hooks)]
pub(crate) use context::is_in_allocator;
pub(crate) use context::{
    as_harness, as_subject, become_harness, is_preloaded, is_test_runner, leave_harness,
};
pub(crate) use detail::{Detail, Stacks};
pub(crate) use fresh_thread::FreshThreads;
pub use hooks::is_on;
pub(crate) use hooks::{WORKER_VARIABLE, fork_runner, stop};
pub use installation::Installation;
pub(crate) use installation::installation;
pub(crate) use ledger::{
    busy_sites, describe_site, freed_behind_hooks, live_blocks, live_bytes_and_mappings,
    live_bytes_now, next_lap, skip_lap, take_changes, tidy_sites,
};
#[cfg(feature = "ffi")]
pub(crate) use plant::is_recorded;
#[cfg(all(c_hooks, feature = "ffi"))]
pub(crate) use plant::other_allocator;
pub(crate) use plant::{Meters, NOT_INSTALLED, test_meters, test_opened_libraries};
pub(crate) use pristine::Pristine;
#[cfg(all(c_hooks, feature = "ffi"))]
pub(crate) use python_heap::{attach_python, attach_python_before_it_starts};
pub(crate) use usage::{Figures, Usage};
