//! The reachability scan: which of the accumulating blocks are lost, and what holds the rest.
//!
//! It is conservative, as a garbage collector for C is: any aligned word that points into a block
//! holds it.

mod mark;
mod memory;
mod restart;
mod roots;
mod sort;
mod stale;
mod stop;
mod summary;

pub(super) use memory::Memory;
#[cfg(all(c_hooks, feature = "ffi"))]
pub(super) use roots::remember_first_thread;
pub(crate) use stale::note_stale_words;
#[cfg(c_hooks)]
pub(super) use stop::stops_of_this_thread;

use super::blocks::Block;
use super::context::InMeter;
use super::ledger::{lock, record_modules};
use crate::readings::SiteScan;

/// Addresses need only the low 48 bits, so lock-free lists and interpreters keep a tag in the rest.
const ADDRESS_BITS: usize = (u64::MAX >> 16) as usize;

/// Scans the process for the blocks that `sites` made in lap `since` or later. The setup is lap 0.
///
/// `handles` are the live handles, with the address of each. This thread's stack is a root only above
/// `floor`. The frames below are the runner's, where a stale word would hold a lost block.
///
/// Returns `None` where some root cannot be read, since blocks would then seem lost that are not.
pub(crate) fn scan(
    sites: &[u32],
    since: u32,
    handles: &[(u32, usize)],
    floor: usize,
) -> Option<Vec<SiteScan>> {
    try_scan(sites, since, handles, floor).ok()
}

/// Why there was no scan.
pub(super) enum Obstacle {
    /// A thread was moving a block, or was running with its signals blocked. A moment later it may not be.
    Passing,
    Lasting,
}

pub(super) fn try_scan(
    sites: &[u32],
    since: u32,
    handles: &[(u32, usize)],
    floor: usize,
) -> Result<Vec<SiteScan>, Obstacle> {
    let meter = InMeter::enter();
    record_modules(&meter);
    let this = stop::ThreadStack { pointer: floor, ..stop::ThreadStack::here() };
    let wanted = Wanted::new(sites, since);
    let mut roots = roots::Roots::of_handles_and_modules(handles);
    let threads = stop::Threads::list().ok_or(Obstacle::Passing)?;
    let (graph, memory) = {
        let ledger = lock(&meter);
        // A stopped thread may hold the allocator's lock: nothing in this block may allocate.
        let stopped = threads.stop().ok_or(Obstacle::Lasting)?;
        if cfg!(feature = "agent") && stopped.is_moving_a_block() {
            return Err(Obstacle::Passing);
        }
        let mut memory = memory::Memory::now().ok_or(Obstacle::Lasting)?;
        roots.add_this_thread(this, &memory);
        stopped.stacks().for_each(|stack| roots.add_thread(stack, &memory));
        (mark::Graph::of(&ledger, &roots, &mut memory, &wanted), memory)
    };
    Ok(summary::summarise(&meter, (&graph, &memory), &roots, &wanted))
}

/// The blocks that a scan is about.
struct Wanted {
    /// Whether each site is, by its id.
    sites: Vec<bool>,
    since: u32,
}

impl Wanted {
    fn new(sites: &[u32], since: u32) -> Self {
        let mut flags = vec![false; sites.iter().max().map_or(0, |last| *last as usize + 1)];
        sites.iter().for_each(|site| flags[*site as usize] = true);
        Self { sites: flags, since }
    }

    fn has_site(&self, site: u32) -> bool {
        let flags = &*self.sites;
        (site as usize) < flags.len() && flags[site as usize]
    }

    /// Whether what the block holds is part of its leak.
    fn may_own(&self, block: &Block) -> bool {
        // A site of a watched program is only a depth, which the modules' own blocks may share.
        let must_be_new = cfg!(feature = "agent") && super::cpython::is_attached();
        if must_be_new { self.has(block) } else { self.has_site(block.site) }
    }

    fn has(&self, block: &Block) -> bool {
        block.lap >= self.since && self.has_site(block.site)
    }
}
