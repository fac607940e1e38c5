//! The reachability scan: which of the accumulating blocks are lost, and what holds the rest.
//!
//! It is conservative, as a garbage collector for C is: any aligned word that points into a block
//! holds it.

mod mark;
mod roots;
mod stop;
mod summary;

use super::context::InMeter;
use super::ledger::lock;
use super::modules;
use crate::readings::SiteScan;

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
