//! The quick way through a hook: a thread notes a block in its own slots, and strikes it off again.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::blocks::LARGE;
use super::context::{self, Context, InMeter};
use super::ledger::lock;
use super::pages::leak_zeroed;
use super::sampling;
use super::slots::{
    ACTOR_SHIFT, AllRecent, DEPTH_BITS, FLAGS, ON_C_HEAP, ON_PYTHON_HEAP, Recent, SIZE_BITS,
    are_slots_used, home, size_of_entry,
};
use crate::readings::Resource;

/// A free of another thread's block looks through all of them. Further threads use the ledger.
const MOST_THREADS: usize = 32;

/// Notes a new block. Returns false if it must go to the ledger.
#[inline(always)]
pub(super) fn note(context: &Context, heap: Resource, address: usize, size: usize) -> bool {
    match try_to_note(context, heap, address, size) {
        Ok(()) => true,
        Err(entry) => note_elsewhere(address, entry),
    }
}

/// The part of [`note`] that calls nothing. An error has the entry for [`note_elsewhere`], which is zero if
/// no slot can take the block.
#[inline(always)]
pub(super) fn try_to_note(
    context: &Context,
    heap: Resource,
    address: usize,
    size: usize,
) -> Result<(), u64> {
    let flags = FLAGS.load(Relaxed);
    if flags == 0 || address == 0 || size >= LARGE {
        return Err(0);
    }
    let depth = context.depth() % (1 << DEPTH_BITS);
    if cfg!(feature = "agent") && sampling::is_drawn(context, depth) {
        context.drawn_at.set(Some(depth));
        return Err(0);
    }
    let entry = flags
        | if heap == Resource::CHeap { ON_C_HEAP } else { 0 }
        | if heap == Resource::PythonHeap { ON_PYTHON_HEAP } else { 0 }
        | u64::from(context.charged_actor()) << ACTOR_SHIFT
        | (depth as u64) << SIZE_BITS
        | size as u64;
    match context.recent.get() {
        Some(recent) if recent.holds(home(address), 0) => {
            recent.fill(home(address), address, entry);
            Ok(())
        }
        _ => Err(entry),
    }
}

#[inline(never)]
pub(super) fn note_elsewhere(address: usize, entry: u64) -> bool {
    if entry == 0 {
        return false;
    }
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
    ledger.take_over(recent, if recent.holds(second, address) { second } else { first });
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
    let entry = recent.entry(index);
    if only_new && recent.is_charged(index, entry) {
        return None;
    }
    recent.empty(index);
    Some(size_of_entry(entry))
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
        (recent, key(all)?)
    };
    // SAFETY: the key is valid, and its destructor ignores the value.
    unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(recent).cast()) };
    context.recent.set(Some(recent));
    Some(recent)
}

fn key(all: &mut AllRecent) -> Option<libc::pthread_key_t> {
    let mut key = 0;
    // SAFETY: `key` is writable, and `disown` may run on any thread.
    if all.key.is_none() && unsafe { libc::pthread_key_create(&mut key, Some(disown)) } == 0 {
        all.key = Some(key);
    }
    all.key
}

/// Runs as a thread ends. What it allocates afterwards goes to the ledger.
unsafe extern "C" fn disown(_: *mut c_void) {
    if let Some(recent) = context::with(|context| context.recent.take()) {
        recent.is_owned.store(false, Release);
    }
}
