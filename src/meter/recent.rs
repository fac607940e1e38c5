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
//! So no two threads ever write one slot at once. Runs that take stacks, count every call or will
//! be scanned need more than a slot holds, and use the ledger alone.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::blocks::Block;
use super::context::{self, Context, InMeter};
use super::ledger::{Ledger, lock};
use super::pages::{Pages, leak_zeroed};
use super::sites::{Origin, Sites, UNCOUNTED};
use crate::readings::{Actor, Resource};

/// An interpreter has far more blocks live within a lap, and laps long enough for a slower reading.
const SLOTS: usize = if cfg!(feature = "ffi") { 1 << 18 } else { 1 << 14 };
/// A reading looks only at the groups of slots that have been written.
const GROUP: usize = 4;
/// A free of another thread's block looks through all of them. Further threads use the ledger.
const MOST_THREADS: usize = 32;

// A slot's entry is one word, so that a reading never sees half of it. From the lowest bit: the
// size, the depth, the actor (0 for the harness), and four flags.
const SIZE_BITS: u32 = 20;
const DEPTH_BITS: u32 = 21;
const ACTOR_SHIFT: u32 = SIZE_BITS + DEPTH_BITS;
const ON_C_HEAP: u64 = 1 << 60;
const ON_PYTHON_HEAP: u64 = 1 << 61;
const EARLY: u64 = 1 << 62;
const IN_USE: u64 = 1 << 63;

/// The flags that every new entry gets. Zero while slots are not used.
static FLAGS: AtomicU64 = AtomicU64::new(0);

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
    written: [AtomicBool; SLOTS / GROUP],
    is_owned: AtomicBool,
}

pub(super) fn use_slots(is_early: bool) {
    FLAGS.store(IN_USE | if is_early { EARLY } else { 0 }, Relaxed);
}

pub(super) fn stop_using_slots() {
    FLAGS.store(0, Relaxed);
}

pub(super) fn are_slots_used() -> bool {
    FLAGS.load(Relaxed) != 0
}

/// A block is in this slot or its neighbour, `index ^ 1`. glibc's are at least 32 bytes apart.
#[inline(always)]
fn home(address: usize) -> usize {
    (address >> 5) % SLOTS
}

/// Notes a new block. Returns false if it must go to the ledger.
#[inline(always)]
pub(super) fn note(context: &Context, heap: Resource, address: usize, size: usize) -> bool {
    let flags = FLAGS.load(Relaxed);
    if flags == 0 || address == 0 || size >> SIZE_BITS != 0 {
        return false;
    }
    let entry = flags
        | if heap == Resource::CHeap { ON_C_HEAP } else { 0 }
        | if heap == Resource::PythonHeap { ON_PYTHON_HEAP } else { 0 }
        | u64::from(context.actor.get()) << ACTOR_SHIFT
        | (context.depth() as u64 % (1 << DEPTH_BITS)) << SIZE_BITS
        | size as u64;
    match context.recent.get() {
        Some(recent) if recent.holds(home(address), 0) => {
            recent.fill(home(address), address, entry);
            true
        }
        _ => note_elsewhere(address, entry),
    }
}

#[inline(never)]
fn note_elsewhere(address: usize, entry: u64) -> bool {
    let meter = InMeter::enter();
    let Some(recent) = meter.context().recent.get().or_else(|| claim(&meter)) else { return false };
    let (first, second) = (home(address), home(address) ^ 1);
    let is_stale = recent.holds(first, address) || recent.holds(second, address);
    let empty = [first, second].into_iter().find(|index| recent.holds(*index, 0));
    if let Some(index) = empty.filter(|_| !is_stale) {
        recent.fill(index, address, entry);
        return true;
    }
    let ledger = &mut *lock(&meter);
    recent.move_to_ledger(if recent.holds(second, address) { second } else { first }, ledger);
    // The ledger knows what to make of an address that is handed out twice.
    if !is_stale {
        recent.fill(first, address, entry);
    }
    !is_stale
}

/// Strikes off a block that this thread noted, and returns its size. With `None` the ledger must
/// look for it.
///
/// With `only_new`, a block that has been charged is left alone.
#[inline(always)]
pub(super) fn strike(context: &Context, address: usize, only_new: bool) -> Option<usize> {
    let recent = context.recent.get().filter(|_| are_slots_used())?;
    let index = recent.find(address)?;
    let entry = recent.slots[index].entry.load(Relaxed);
    if only_new && recent.charged[index].load(Relaxed) == entry {
        return None;
    }
    recent.empty(index);
    Some(size_of_entry(entry))
}

fn size_of_entry(entry: u64) -> usize {
    (entry % (1 << SIZE_BITS)) as usize
}

fn site_of_entry(entry: u64, sites: &mut Sites) -> u32 {
    let actor = Actor::from_code(((entry % ON_C_HEAP) >> ACTOR_SHIFT) as u32);
    actor.map_or(UNCOUNTED, |actor| {
        let resource = match entry & (ON_C_HEAP | ON_PYTHON_HEAP) {
            0 => Resource::RustHeap,
            ON_C_HEAP => Resource::CHeap,
            _ => Resource::PythonHeap,
        };
        let depth = ((entry >> SIZE_BITS) % (1 << DEPTH_BITS)) as usize;
        sites.find_or_add(Origin { resource, actor, early: entry & EARLY != 0, depth }, &[], 0)
    })
}

#[cold]
fn claim(meter: &InMeter) -> Option<&'static Recent> {
    let context = meter.context();
    if context.has_asked_for_slots.replace(true) {
        return None;
    }
    let (recent, key) = {
        let all = &mut lock(meter).recent;
        let spare = all.list.iter().copied().find(|recent| !recent.is_owned.load(Acquire));
        let recent = spare.or_else(|| {
            // SAFETY: all zeros is a valid `Recent`.
            let new = (all.list.len() < MOST_THREADS).then(|| unsafe { leak_zeroed() });
            new.inspect(|new| all.list.push(new))
        })?;
        recent.is_owned.store(true, Relaxed);
        (recent, all.key()?)
    };
    // SAFETY: the key is valid, and its destructor ignores the value.
    unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(recent).cast()) };
    context.recent.set(Some(recent));
    Some(recent)
}

/// Runs as a thread ends. What it allocates afterwards goes to the ledger.
unsafe extern "C" fn disown(_: *mut c_void) {
    if let Some(recent) = context::with(|context| context.recent.take()) {
        recent.is_owned.store(false, Release);
    }
}

impl Recent {
    #[inline(always)]
    fn holds(&self, index: usize, address: usize) -> bool {
        self.slots[index].address.load(Acquire) == address
    }

    #[inline(always)]
    fn find(&self, address: usize) -> Option<usize> {
        match home(address) {
            index if self.holds(index, address) => Some(index),
            index if self.holds(index ^ 1, address) => Some(index ^ 1),
            _ => None,
        }
    }

    #[inline(always)]
    fn fill(&self, index: usize, address: usize, entry: u64) {
        self.slots[index].entry.store(entry, Relaxed);
        self.slots[index].address.store(address, Release);
        self.written[index / GROUP].store(true, Release);
    }

    #[inline(always)]
    fn empty(&self, index: usize) {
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

    fn move_to_ledger(&self, index: usize, ledger: &mut Ledger) {
        let Slot { address, entry } = &self.slots[index];
        let (address, entry) = (address.load(Acquire), entry.load(Relaxed));
        // Another thread may have freed the block while this one waited for the lock.
        if address != 0 {
            let has_survived = self.charged[index].load(Relaxed) == entry;
            self.charge(index, 0, &mut ledger.sites);
            self.empty(index);
            let (size, site) = (size_of_entry(entry), site_of_entry(entry, &mut ledger.sites));
            // Settling charges slots too, so one may be charged before the setup has ended.
            let lap = ledger.lap.saturating_sub(has_survived.into());
            ledger.enter(address, Block { size, site, lap });
        }
    }
}

/// Every thread's slots.
pub(super) struct AllRecent {
    list: Pages<&'static Recent>,
    key: Option<libc::pthread_key_t>,
}

impl AllRecent {
    pub const fn new() -> Self {
        Self { list: Pages::new(), key: None }
    }

    fn key(&mut self) -> Option<libc::pthread_key_t> {
        let mut key = 0;
        // SAFETY: `key` is writable, and `disown` may run on any thread.
        if self.key.is_none() && unsafe { libc::pthread_key_create(&mut key, Some(disown)) } == 0 {
            self.key = Some(key);
        }
        self.key
    }

    /// Brings the sites up to date.
    pub fn charge(&self, sites: &mut Sites) {
        for recent in self.list.iter() {
            let mut next = 0;
            while let Some(group) = recent.next_written(next) {
                // A slot that is written after this is looked at again in the next reading.
                recent.written[group].swap(false, Acquire);
                let mut index = group * GROUP;
                while index < (group + 1) * GROUP {
                    let is_empty = recent.holds(index, 0);
                    let entry = if is_empty { 0 } else { recent.slots[index].entry.load(Relaxed) };
                    recent.charge(index, entry, sites);
                    index += 1;
                }
                next = group + 1;
            }
        }
    }
}

/// Moves a block that is about to be freed to the ledger, if some thread has it in a slot.
pub(super) fn recall(address: usize, ledger: &mut Ledger) -> bool {
    let found = ledger.recent.list.iter().find_map(|recent| Some((*recent, recent.find(address)?)));
    found.map(|(recent, index)| recent.move_to_ledger(index, ledger)).is_some()
}
