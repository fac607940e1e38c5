//! The ledger: every live block of a worker, and the site that it is charged to.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::blocks::{Block, HeapBlocks, LARGE, Ranges};
use super::context::InMeter;
use super::detail::Detail;
use super::errno;
use super::footprints::Footprints;
use super::lines::Lines;
use super::modules::{Modules, for_each_loaded};
use super::pages::Pages;
use super::sites::{Sites, UNCOUNTED};
use super::slots::{self, AllRecent, Recent};
use super::usage::Usage;
use crate::readings::{Change, Site};

pub(super) struct Ledger {
    /// `None` until a run starts: blocks are recorded, but not counted.
    pub detail: Option<Detail>,
    pub lap: u32,
    pub heap: HeapBlocks,
    /// Heap blocks that are not in `heap`.
    pub recent: AllRecent,
    pub mappings: Ranges,
    pub sites: Sites,
    pub footprints: Footprints,
    pub modules: Modules,
    pub lines: Lines,
    /// Bytes that were freed but kept from the allocator, so that no address is used again.
    pub retired: usize,
    /// `None` unless someone has asked for it.
    pub usage: Option<Usage>,
    changes: Pages<Change>,
    freed_behind_hooks: bool,
}

static LEDGER: Mutex<Ledger> = Mutex::new(Ledger {
    detail: None,
    lap: 0,
    heap: HeapBlocks::new(),
    recent: AllRecent::new(),
    mappings: Ranges::new(),
    sites: Sites::new(),
    footprints: Footprints::new(),
    modules: Modules::new(),
    lines: Lines::new(),
    retired: 0,
    usage: None,
    changes: Pages::new(),
    freed_behind_hooks: false,
});

/// The loader's lock is never taken while this one is held.
#[inline(always)]
pub(super) fn lock(_: &InMeter) -> MutexGuard<'static, Ledger> {
    match LEDGER.try_lock() {
        Ok(guard) => guard,
        Err(_) => wait_for_lock(),
    }
}

/// The futex that a thread waits on sets `errno` whenever the lock changes hands too soon.
#[cold]
fn wait_for_lock() -> MutexGuard<'static, Ledger> {
    let _errno = errno::Kept::new();
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ledger {
    /// A block is not new when it is put back after a reallocation that was refused.
    pub fn add(&mut self, address: usize, block: Block, is_new: bool) {
        self.enter(address, block);
        self.record_usage(block.site, block.size as i64, is_new);
    }

    pub fn enter(&mut self, address: usize, block: Block) {
        if let Some(stale) = self.heap.insert(address, block) {
            self.freed_behind_hooks |= self.sites.counts(stale.site);
            self.sites.charge(stale.site, -(stale.size as i64), -1);
        }
        self.sites.charge(block.site, block.size as i64, 1);
        // Once a run has started, a block that is not counted is the harness's.
        if block.size >= LARGE && (block.site != UNCOUNTED || self.detail.is_none()) {
            self.heap.watch(address);
        }
    }

    /// Moves a block from a thread's slot to the ledger.
    pub fn take_over(&mut self, recent: &Recent, index: usize) {
        if let Some((address, block)) = recent.hand_over(index, &mut self.sites, self.lap) {
            self.enter(address, block);
        }
    }

    pub fn remove(&mut self, address: usize) -> Option<Block> {
        let block = match self.heap.remove(address) {
            Some(block) => block,
            None => {
                let (recent, index) = self.recent.find(address)?;
                self.take_over(recent, index);
                self.heap.remove(address)?
            }
        };
        self.sites.charge(block.site, -(block.size as i64), -1);
        self.record_usage(block.site, -(block.size as i64), false);
        Some(block)
    }

    #[inline(always)]
    fn record_usage(&mut self, site: u32, bytes: i64, is_allocation: bool) {
        if let Some(usage) = &mut self.usage
            && self.sites.counts(site)
        {
            usage.record(self.sites.get(site).origin.resource, bytes, is_allocation);
            if is_allocation {
                self.sites.count_allocation(site, bytes);
            }
        }
    }

    #[cfg(all(c_hooks, feature = "ffi"))]
    pub fn forget_readings(&mut self) {
        self.changes.clear();
        self.sites.forget_readings();
    }

    pub fn unmap(&mut self, start: usize, len: usize) {
        let sites = &mut self.sites;
        let end = start.saturating_add(len);
        self.mappings.cut(start, end, |site, bytes, blocks| sites.charge(site, bytes, blocks));
    }
}

pub(super) fn place() -> std::ops::Range<usize> {
    super::pages::place_of(&LEDGER)
}

/// Forgets a run, so that another can start. The blocks that it left no longer count.
pub(super) fn forget_run() {
    let meter = InMeter::enter();
    let ledger = &mut *lock(&meter);
    // Blocks that were freed since the last reading are still charged to their sites.
    ledger.recent.charge(&mut ledger.sites, 0);
    ledger.sites.begin_epoch();
    ledger.footprints = Footprints::new();
    ledger.changes.clear();
    (ledger.detail, ledger.lap, ledger.usage) = (None, 0, None);
}

/// Takes in the modules that are loaded now.
pub(super) fn record_modules(meter: &InMeter) {
    for_each_loaded(&mut |loaded| lock(meter).modules.record(loaded));
}

/// Ends the current lap. Without a reading, its changes are part of the next one.
pub(crate) fn next_lap(takes_reading: bool) {
    let meter = InMeter::enter();
    let ledger = &mut *lock(&meter);
    ledger.recent.charge(&mut ledger.sites, ledger.lap);
    if takes_reading {
        ledger.sites.read(ledger.lap, &mut ledger.changes);
    }
    ledger.lap += 1;
    if ledger.lap == 2 && slots::are_slots_used() {
        slots::use_slots(false);
    }
}

/// Ends a lap after the first few, and leaves even the threads' slots for a later one to count.
pub(crate) fn skip_lap() {
    lock(&InMeter::enter()).lap += 1;
}

pub(crate) fn live_bytes_and_mappings() -> (i64, usize) {
    let meter = InMeter::enter();
    let ledger = lock(&meter);
    (ledger.sites.live_bytes, ledger.mappings.len())
}

pub(crate) fn live_blocks() -> i64 {
    lock(&InMeter::enter()).sites.live_blocks
}

/// The subject's live bytes, with what its threads have done since the last reading.
pub(crate) fn live_bytes_now() -> i64 {
    let meter = InMeter::enter();
    let ledger = &mut *lock(&meter);
    ledger.recent.charge(&mut ledger.sites, ledger.lap);
    ledger.sites.live_bytes
}

/// The readings since the last call.
pub(crate) fn take_changes() -> Vec<Change> {
    let meter = InMeter::enter();
    let mut ledger = lock(&meter);
    let changes = ledger.changes.to_vec();
    ledger.changes.clear();
    changes
}

/// Whether the allocator handed out an address that the ledger still held as live.
pub(crate) fn freed_behind_hooks() -> bool {
    lock(&InMeter::enter()).freed_behind_hooks
}

fn counted_sites() -> RangeInclusive<u32> {
    lock(&InMeter::enter()).sites.of_this_epoch()
}

/// The allocations and bytes that each site has made after the first lap, while usage was counted.
pub(crate) fn busy_sites() -> BTreeMap<Site, (i64, i64)> {
    let allocated_at = |id| lock(&InMeter::enter()).sites.get(id).allocated;
    let counts = counted_sites().map(|id| (id, allocated_at(id)));
    let busy = counts.filter(|(_, (allocations, _))| *allocations > 0);
    busy.map(|(id, counts)| (describe_site(id), counts)).filter(|(site, _)| !site.early).collect()
}

/// The sites with a stack that are not among those that a reading has had.
pub(crate) fn tidy_sites(read: &HashSet<u32>) -> Vec<Site> {
    let tidy = counted_sites().filter(|id| !read.contains(id));
    tidy.map(describe_site).filter(|site| !site.stack.is_empty()).collect()
}

pub(crate) fn describe_site(id: u32) -> Site {
    let meter = InMeter::enter();
    let ledger = lock(&meter);
    let site = ledger.sites.get(id);
    let locate = |frame: &usize| {
        ledger.lines.locate(*frame).unwrap_or_else(|| ledger.modules.locate(*frame, site.modules))
    };
    Site {
        resource: site.origin.resource,
        actor: site.origin.actor,
        early: site.origin.early,
        stack: ledger.sites.frames(site).iter().map(locate).collect(),
    }
}
