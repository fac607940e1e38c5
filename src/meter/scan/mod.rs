//! The reachability scan: which of the accumulating blocks are lost, and what holds the rest.
//!
//! It is conservative, as a garbage collector for C is: any aligned word that points into a block
//! holds it.

mod mark;
mod roots;
mod stop;
mod summary;

use serde::{Deserialize, Serialize};

use super::context::InMeter;
use super::ledger::lock;
use super::modules;
use crate::readings::{Address, Site};

/// What is known of the blocks that one site made, from some lap on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SiteScan {
    pub site: u32,
    /// The proportion of bytes that nothing points to, to those that only lost blocks point to.
    pub direct: u64,
    pub indirect: u64,
    pub lost_blocks: u64,
    pub reachable_blocks: u64,
    /// Whether lost blocks keep each other alive.
    pub in_cycle: bool,
    /// The outermost of the scanned sites through which most of these blocks are held.
    pub owner: u32,
    /// The commonest sizes.
    pub sizes: Vec<u64>,
    pub first_bytes: Vec<u8>,
    pub path: Option<Path>,
}

impl SiteScan {
    /// A stale word on a stack can hold a few lost blocks, so the majority decides.
    pub fn is_lost(&self) -> bool {
        self.lost_blocks > self.reachable_blocks
    }
}

/// The shortest way from a root to an accumulating block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Path {
    pub root: Root,
    /// The blocks in between, each with its size and, if it was made in the run, its site.
    pub through: Vec<(u64, Option<Site>)>,
    /// The same for two paths of one scan if they end in the same block.
    pub holder: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Root {
    Handle(u32),
    Static(Address),
    ThreadLocal,
    /// The stack, registers or thread-locals of another thread.
    Thread,
    Stack,
    /// A mapping, or a block older than the run, that nothing else leads to.
    Other,
}

/// Scans the process for the blocks that `sites` made in lap `since` or later. The setup is lap 0.
///
/// `handles` are the live handles, with the address of each. Returns `None` where some root
/// cannot be read, since blocks would then seem lost that are not.
pub(crate) fn scan(sites: &[u32], since: u32, handles: &[(u32, usize)]) -> Option<Vec<SiteScan>> {
    let meter = InMeter::enter();
    modules::record_loaded(&meter);
    let mut roots = roots::Roots::outside_threads(handles)?;
    let threads = stop::Threads::list()?;
    let graph = {
        let ledger = lock(&meter);
        // A stopped thread may hold the allocator's lock: nothing in this block may allocate.
        let stopped = threads.stop()?;
        stopped.stacks().for_each(|stack| roots.add_thread(stack));
        mark::Graph::of(&ledger, &roots, sites)
    };
    Some(summary::summarise(&meter, &graph, &roots, sites, since))
}
