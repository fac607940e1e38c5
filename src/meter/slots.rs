//! Each thread's recent blocks, which it notes and strikes off with no lock and no shared counter.
//!
//! Most blocks are freed within their lap, by the thread that made them, so no reading ever needs
//! them. A thread writes such a block into a slot of its own, chosen by address. A reading charges
//! whatever differs from the last one to its site.
//!
//! | Who | May, without the ledger's lock | May, with it |
//! |---|---|---|
//! | the owner | fill an empty slot; empty one as it frees that block | move a block to the ledger |
//! | another thread | | read; move a block that it is freeing to the ledger |
//!
//! So no two threads ever write one slot at once. A check's runs that take stacks, count every call or
//! will be scanned need more than a slot holds, and use the ledger alone.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use super::blocks::{Block, LARGE};
use super::pages::Pages;
use super::sites::{Origin, Sites, UNCOUNTED};
use crate::readings::{Actor, Resource};

/// An interpreter has far more blocks live within a lap, and laps long enough for a slower reading.
const SLOTS: usize = if cfg!(feature = "ffi") { 1 << 18 } else { 1 << 14 };
/// A reading looks only at the groups of slots that have been written.
const GROUP: usize = 4;

// A slot's entry is one word, so that a reading never sees half of it. From the lowest bit: the
// size, the depth, the actor (0 for the harness), and four flags.
pub(super) const SIZE_BITS: u32 = LARGE.ilog2();
pub(super) const DEPTH_BITS: u32 = 25;
pub(super) const ACTOR_SHIFT: u32 = SIZE_BITS + DEPTH_BITS;
pub(super) const ON_C_HEAP: u64 = 1 << 60;
pub(super) const ON_PYTHON_HEAP: u64 = 1 << 61;
const EARLY: u64 = 1 << 62;
const IN_USE: u64 = 1 << 63;

/// The flags that every new entry gets. Zero while slots are not used.
pub(super) static FLAGS: AtomicU64 = AtomicU64::new(0);

struct Slot {
    /// Zero if it is empty.
    address: AtomicUsize,
    entry: AtomicU64,
}

/// One thread's slots. When the thread ends they pass, with their blocks, to the next new one.
#[repr(C)]
pub(super) struct Recent {
    slots: [Slot; SLOTS],
    /// The entry that each slot had at the last reading, and that its site is charged with.
    charged: [AtomicU64; SLOTS],
    /// The lap in which it was charged. Only a watched program is scanned while slots are used.
    charged_in: [AtomicU32; if cfg!(feature = "agent") { SLOTS } else { 0 }],
    written: [AtomicBool; SLOTS / GROUP],
    pub is_owned: AtomicBool,
}

pub(super) fn use_slots(is_early: bool) {
    FLAGS.store(IN_USE | if is_early { EARLY } else { 0 }, Relaxed);
}

pub(super) fn stop_using_slots() {
    FLAGS.store(0, Relaxed);
}

#[inline(always)]
pub(super) fn are_slots_used() -> bool {
    FLAGS.load(Relaxed) != 0
}

/// A block is in this slot or its neighbour, `index ^ 1`. glibc's are at least 32 bytes apart.
#[inline(always)]
pub(super) fn home(address: usize) -> usize {
    (address >> 5) % SLOTS
}

#[inline(always)]
pub(super) fn size_of_entry(entry: u64) -> usize {
    (entry % (1 << SIZE_BITS)) as usize
}

fn origin_of_entry(entry: u64) -> Option<Origin> {
    let actor = Actor::from_code(((entry % ON_C_HEAP) >> ACTOR_SHIFT) as u32)?;
    let resource = match entry & (ON_C_HEAP | ON_PYTHON_HEAP) {
        0 => Resource::RustHeap,
        ON_C_HEAP => Resource::CHeap,
        _ => Resource::PythonHeap,
    };
    let depth = ((entry >> SIZE_BITS) % (1 << DEPTH_BITS)) as usize;
    Some(Origin { resource, actor, early: entry & EARLY != 0, depth, sampled_from: 0 })
}

fn site_of_entry(entry: u64, sites: &mut Sites) -> u32 {
    origin_of_entry(entry).map_or(UNCOUNTED, |origin| sites.find_or_add(origin, &[], 0))
}

impl Recent {
    #[inline(always)]
    pub fn holds(&self, index: usize, address: usize) -> bool {
        self.slots[index].address.load(Acquire) == address
    }

    #[inline(always)]
    pub fn find(&self, address: usize) -> Option<usize> {
        match home(address) {
            index if self.holds(index, address) => Some(index),
            index if self.holds(index ^ 1, address) => Some(index ^ 1),
            _ => None,
        }
    }

    /// The slots that hold a block.
    #[cfg(all(c_hooks, feature = "ffi"))]
    pub fn filled(&self) -> impl Iterator<Item = usize> {
        (0..SLOTS).filter(|index| !self.holds(*index, 0))
    }

    #[inline(always)]
    pub fn fill(&self, index: usize, address: usize, entry: u64) {
        self.slots[index].entry.store(entry, Relaxed);
        self.slots[index].address.store(address, Release);
        self.written[index / GROUP].store(true, Release);
    }

    #[inline(always)]
    pub fn empty(&self, index: usize) {
        self.slots[index].address.store(0, Release);
        self.written[index / GROUP].store(true, Release);
    }

    /// PERF: in a debug build `memchr` is twenty times as quick as a loop over two levels of flags,
    /// which would be much of a short lap.
    fn next_written(&self, from: usize) -> Option<usize> {
        let flags = self.written.get(from..)?;
        let find =
            std::hint::black_box(libc::memchr as unsafe extern "C" fn(_, _, _) -> *mut c_void);
        // SAFETY: the range is that of the slice. Other threads may set a flag meanwhile, which the
        // compiler's own `memchr` may assume they do not. This call is opaque to it, and the C
        // library's only loads each byte, as a relaxed load would.
        let found = unsafe { find(flags.as_ptr().cast(), 1, flags.len()) };
        if found.is_null() { None } else { Some(from + found.addr() - flags.as_ptr().addr()) }
    }

    /// Charges a slot's site with `entry`, or nothing for 0, in place of what it was charged with.
    #[inline(always)]
    fn charge(&self, index: usize, entry: u64, sites: &mut Sites) {
        let before = self.charged[index].load(Relaxed);
        if before != entry {
            self.charged[index].store(entry, Relaxed);
            for (entry, sign) in [(before, -1), (entry, 1)] {
                let site = site_of_entry(entry, sites);
                sites.charge(site, sign * size_of_entry(entry) as i64, sign);
            }
        }
    }

    /// Empties a slot, and returns its block for the ledger to enter. The ledger is locked, and is
    /// in lap `lap`.
    pub fn hand_over(&self, index: usize, sites: &mut Sites, lap: u32) -> Option<(usize, Block)> {
        let Slot { address, entry } = &self.slots[index];
        let (address, entry) = (address.load(Acquire), entry.load(Relaxed));
        // Another thread may have freed the block while this one waited for the lock.
        if address == 0 {
            return None;
        }
        let lap = self.lap_of(index, entry, lap);
        self.charge(index, 0, sites);
        self.empty(index);
        let (size, site) = (size_of_entry(entry), site_of_entry(entry, sites));
        Some((address, Block { size, site, lap }))
    }

    /// The latest lap that a slot's block can be from, while the ledger is in lap `now`.
    fn lap_of(&self, index: usize, entry: u64, now: u32) -> u32 {
        match self.charged_in.get(index) {
            _ if !self.is_charged(index, entry) => now,
            Some(lap) => lap.load(Relaxed),
            // Settling charges slots too, so one may be charged before the setup has ended.
            None => now.saturating_sub(1),
        }
    }

    #[inline(always)]
    pub fn entry(&self, index: usize) -> u64 {
        self.slots[index].entry.load(Relaxed)
    }

    /// Whether a reading has seen this entry in the slot.
    #[inline(always)]
    pub fn is_charged(&self, index: usize, entry: u64) -> bool {
        self.charged[index].load(Relaxed) == entry
    }
}

/// Every thread's slots.
pub(super) struct AllRecent {
    pub list: Pages<&'static Recent>,
    /// The key whose destructor frees a thread's slots for another.
    pub key: Option<libc::pthread_key_t>,
}

impl AllRecent {
    pub const fn new() -> Self {
        Self { list: Pages::new(), key: None }
    }

    /// The thread's slots and the position in them, if some thread has this block in a slot.
    pub fn find(&self, address: usize) -> Option<(&'static Recent, usize)> {
        self.list.iter().find_map(|recent| Some((*recent, recent.find(address)?)))
    }

    /// Shows `visit` each block that is in a slot, while the ledger is in lap `now`. The slots stay as
    /// they are, since their threads may have been stopped in the middle of writing one.
    pub fn for_each(&self, sites: &Sites, now: u32, visit: &mut dyn FnMut((usize, Block))) {
        for recent in self.list.iter() {
            for (index, slot) in recent.slots.iter().enumerate() {
                if let address @ 1.. = slot.address.load(Acquire) {
                    let entry = slot.entry.load(Relaxed);
                    let site = origin_of_entry(entry).and_then(|origin| sites.find(origin, &[]));
                    let (site, lap) = (site.unwrap_or(UNCOUNTED), recent.lap_of(index, entry, now));
                    visit((address, Block { size: size_of_entry(entry), site, lap }));
                }
            }
        }
    }

    /// Brings the sites up to date.
    pub fn charge(&self, sites: &mut Sites, lap: u32) {
        for recent in self.list.iter() {
            let mut next = 0;
            while let Some(group) = recent.next_written(next) {
                // A slot that is written after this is looked at again in the next reading.
                recent.written[group].swap(false, Acquire);
                let mut index = group * GROUP;
                while index < (group + 1) * GROUP {
                    let is_empty = recent.holds(index, 0);
                    let entry = if is_empty { 0 } else { recent.slots[index].entry.load(Relaxed) };
                    if cfg!(feature = "agent") && !recent.is_charged(index, entry) {
                        recent.charged_in[index].store(lap, Relaxed);
                    }
                    recent.charge(index, entry, sites);
                    index += 1;
                }
                next = group + 1;
            }
        }
    }
}
