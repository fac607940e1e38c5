//! What every allocator hook does, whichever heap it serves.
//!
//! PERF: nothing here is generic, so a user's debug build can optimise this crate alone.

use std::ffi::CStr;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::blocks::{Block, LARGE};
use super::context::{self, InMeter};
use super::cpython::Frames;
use super::detail::Stacks;
use super::ledger::{Ledger, lock, record_modules};
use super::sites::{Origin, UNCOUNTED};
use super::{errno, recent, sampling, slots, unwind};
use crate::readings::{Actor, Resource};

/// Set in a worker's environment.
pub(crate) const WORKER_VARIABLE: &CStr = c"LEAKPROOF_WORKER";

const UNDECIDED: u8 = 0;
const OFF: u8 = 1;
const ON: u8 = 2;
/// Allocations are recorded, but the program is no worker, and its clocks are left alone.
const WATCHED: u8 = 3;
static STATE: AtomicU8 = AtomicU8::new(UNDECIDED);

/// Larger blocks mostly come straight from the kernel, already zero.
const LARGEST_WIPED: usize = 1 << 20;
const MOST_RETIRED: usize = 64 << 20;

/// Enters the meter, unless this call is to pass straight through.
///
/// A worker records from its very first allocation, since a block made before the check may be
/// all that holds one of the subject's.
#[inline(always)]
pub(super) fn enter() -> Option<InMeter> {
    match STATE.load(Relaxed) {
        OFF => return None,
        UNDECIDED if !decide() => return None,
        _ => {}
    }
    let meter = InMeter::enter();
    if meter.is_nested() { None } else { Some(meter) }
}

#[cold]
fn decide() -> bool {
    if !environment_is_ready() {
        return false;
    }
    if cfg!(feature = "agent") {
        _ = STATE.compare_exchange(UNDECIDED, WATCHED, Relaxed, Relaxed);
        return true;
    }
    // SAFETY: the name is a C string, and the result is only compared.
    let is_worker = !unsafe { libc::getenv(WORKER_VARIABLE.as_ptr()) }.is_null();
    let state = if is_worker { ON } else { OFF };
    if STATE.compare_exchange(UNDECIDED, state, Relaxed, Relaxed).is_ok() && is_worker {
        // Starting a thread allocates, so the first allocation is the first thread's.
        context::with(|context| context.is_first_thread.set(true));
        turn_off_in_children();
    }
    is_worker
}

fn turn_off_in_children() {
    let _meter = InMeter::enter();
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::pthread_atfork(None, None, Some(turn_off)) };
}

/// Turns the meter on for good, outside a worker. Returns false if it was on already.
#[cfg(feature = "criterion")]
pub(super) fn turn_on() -> bool {
    let was_off = STATE.swap(ON, Relaxed) != ON;
    if was_off {
        turn_off_in_children();
    }
    was_off
}

/// The loader may call `malloc` before libc has been given the environment.
fn environment_is_ready() -> bool {
    #[cfg(target_os = "linux")]
    {
        unsafe extern "C" {
            static environ: *const *const libc::c_char;
        }
        // SAFETY: libc defines this pointer, and it is only compared.
        !unsafe { environ }.is_null()
    }
    #[cfg(not(target_os = "linux"))]
    true
}

/// A child that the subject forks may inherit the ledger's lock, held by a thread it lacks.
extern "C" fn turn_off() {
    STATE.store(OFF, Relaxed);
    slots::stop_using_slots();
}

/// Turns the meter off for good.
pub(crate) fn stop() {
    turn_off();
}

/// Whether allocations are being recorded for a check or a benchmark.
pub fn is_on() -> bool {
    STATE.load(Relaxed) == ON
}

/// For a program with an agent: its clocks may be moved from now on, as a worker's may.
#[cfg(all(c_hooks, feature = "ffi"))]
pub(super) fn take_over_clocks() {
    STATE.store(ON, Relaxed);
}

#[cfg(all(c_hooks, feature = "ffi"))]
pub(super) fn is_recording() -> bool {
    STATE.load(Relaxed) >= ON
}

/// Forks a child in which the meter stays on. Returns as `fork` does.
///
/// # Safety
/// No other thread is running, unless it is the test runner's, which only waits for this one.
pub(crate) unsafe fn fork_runner() -> libc::pid_t {
    let meter = InMeter::enter();
    let _whole = lock(&meter);
    let state = STATE.load(Relaxed);
    // SAFETY: the caller's promise means that no lock is left held in the child.
    let pid = unsafe { libc::fork() };
    STATE.store(state, Relaxed);
    pid
}

/// Finds the site for a new block, and returns it with the ledger locked.
///
/// `grown_from` is the block that a reallocation replaces. A buffer that grows across laps stays
/// with one site, or no site would show its whole history.
#[inline(always)]
pub(super) fn charge_to(
    meter: &InMeter,
    resource: Resource,
    size: usize,
    grown_from: Option<Block>,
) -> (MutexGuard<'static, Ledger>, u32) {
    let context = meter.context();
    let mut ledger = lock(meter);
    let (Some(detail), Some(actor)) = (ledger.detail, Actor::from_code(context.charged_actor()))
    else {
        return (ledger, UNCOUNTED);
    };
    let (early, depth) = (ledger.lap <= 1, context.depth());
    let origin = Origin { resource, actor, early, depth, sampled_from: 0 };
    if matches!(detail.stacks, Stacks::Sampled) {
        return charge_to_sample(meter, ledger, origin, grown_from);
    }
    let takes_stacks = !matches!(detail.stacks, Stacks::None);

    let mut has_survived = false;
    if let Some(old) = grown_from
        && (old.lap < ledger.lap || old.site != UNCOUNTED && !ledger.sites.counts(old.site))
        && !matches!(detail.stacks, Stacks::All)
    {
        has_survived = true;
        if ledger.sites.counts(old.site) {
            let site = ledger.sites.get(old.site);
            if !site.origin.early && (site.has_stack() || !takes_stacks) {
                return (ledger, old.site);
            }
        }
    }
    let site = ledger.sites.find_or_add(origin, &[], 0);
    let wants_stack = match detail.stacks {
        Stacks::None | Stacks::Sampled => false,
        // A close run may have to say what reserved the pages that fill.
        Stacks::Survivors if origin.early => detail.for_scan && size >= LARGE,
        Stacks::Early if origin.early => true,
        Stacks::Survivors | Stacks::Early => has_survived || ledger.sites.get(site).has_survivors,
        Stacks::All => true,
    };
    if !wants_stack || context.in_unwinder.get() {
        return (ledger, site);
    }
    if cfg!(feature = "agent") {
        return charge_in_a_server(meter, ledger, origin, site);
    }
    charge_by_footprint(meter, ledger, origin)
}

/// PERF: a leak repeats its stack in every lap, and to recognise one is far quicker than to take it.
#[inline(never)]
fn charge_by_footprint(
    meter: &InMeter,
    ledger: MutexGuard<'static, Ledger>,
    origin: Origin,
) -> (MutexGuard<'static, Ledger>, u32) {
    let here = 0usize;
    let base = std::hint::black_box(&raw const here).addr();
    let own = Origin { depth: meter.context().depth_of(base), ..origin };
    // SAFETY: both are those of this frame.
    if let Some(site) = unsafe { ledger.footprints.recognise(own, base) } {
        return (ledger, site);
    }
    drop(ledger);
    let _errno = errno::Kept::new();
    let stack = unwind::Stack::take(meter.context().floor.get());
    let (mut ledger, site) = charge_to_frames(meter, origin, &stack);
    stack.footprint(base).into_iter().for_each(|marks| ledger.footprints.enter(own, marks, site));
    (ledger, site)
}

/// Takes a stack, or else gives the `plain` site.
///
/// PERF: a web framework makes thousands of objects for a request, fifty frames deep. So an object that
/// is made at the same instructions and depth as an earlier one is given that one's stack.
#[inline(never)]
fn charge_in_a_server(
    meter: &InMeter,
    ledger: MutexGuard<'static, Ledger>,
    origin: Origin,
    plain: u32,
) -> (MutexGuard<'static, Ledger>, u32) {
    let frames = (origin.resource == Resource::PythonHeap).then(Frames::of_this_thread).flatten();
    let fingerprint = frames.map(Frames::fingerprint);
    if let Some(site) = fingerprint.and_then(|it| ledger.sites.recall(origin, it)) {
        return (ledger, site);
    }
    // A server's forks go on being metered, and a worker's do not.
    let Some(_no_fork) = sampling::begin_unwinding() else { return (ledger, plain) };
    drop(ledger);
    let (mut ledger, site) = charge_to_stack(meter, origin);
    fingerprint.inspect(|it| ledger.sites.remember(origin, *it, site));
    (ledger, site)
}

/// A block of a watched program goes to the site of its depth, or to a sample of that.
#[inline(never)]
fn charge_to_sample(
    meter: &InMeter,
    mut ledger: MutexGuard<'static, Ledger>,
    origin: Origin,
    grown_from: Option<Block>,
) -> (MutexGuard<'static, Ledger>, u32) {
    let context = meter.context();
    let drawn_at = context.drawn_at.take();
    let site = match grown_from.map(|old| old.site).filter(|site| *site != UNCOUNTED) {
        Some(site) => site,
        None => {
            let depth = drawn_at.unwrap_or(origin.depth % (1 << slots::DEPTH_BITS));
            ledger.sites.find_or_add(Origin { depth, ..origin }, &[], 0)
        }
    };
    let origin = ledger.sites.get(site).origin;
    let is_sample = origin.sampled_from == 0
        && !context.in_unwinder.get()
        && (drawn_at.is_some() || sampling::is_drawn(context, origin.depth));
    let Some(_no_fork) = is_sample.then(sampling::begin_unwinding).flatten() else {
        return (ledger, site);
    };
    drop(ledger);
    charge_to_stack(meter, Origin { sampled_from: site, ..origin })
}

#[inline(never)]
fn charge_to_stack(meter: &InMeter, origin: Origin) -> (MutexGuard<'static, Ledger>, u32) {
    let _errno = errno::Kept::new();
    charge_to_frames(meter, origin, &unwind::Stack::take(meter.context().floor.get()))
}

fn charge_to_frames(
    meter: &InMeter,
    origin: Origin,
    stack: &unwind::Stack,
) -> (MutexGuard<'static, Ledger>, u32) {
    let ledger = lock(meter);
    if let Some(site) = ledger.sites.find(origin, stack.frames()) {
        return (ledger, site);
    }
    if origin.sampled_from != 0 && !ledger.sites.has_room_for_samples() {
        return (ledger, origin.sampled_from);
    }
    drop(ledger);
    // A library may be closed again before anyone asks what its addresses meant.
    record_modules(meter);
    let mut ledger = lock(meter);
    stack.python_frames().for_each(|frame| ledger.lines.record(&frame));
    let (anywhere, modules) = (ledger.modules.hash(stack.frames()), ledger.modules.len());
    let site = ledger.sites.add_stack(origin, stack.frames(), anywhere, modules);
    (ledger, site)
}

/// What a new block's bytes hold.
#[derive(Clone, Copy)]
pub(super) enum Contents {
    Unset,
    Zeroed,
    /// The bytes of the block that it replaces. If the ledger knew that one, here is its entry and
    /// how many of its bytes were usable.
    Moved(Option<(Block, usize)>),
}

/// How many bytes of a block its owner may use. A C program may ask, and then use them all.
///
/// # Safety
/// `block` is live, and was made on this heap with this size.
#[cfg_attr(not(c_hooks), allow(unused_variables))]
unsafe fn usable_size(resource: Resource, block: *mut u8, size: usize) -> usize {
    #[cfg(c_hooks)]
    if resource.is_from_malloc() {
        // SAFETY: the caller's promise.
        return unsafe { libc::malloc_usable_size(block.cast()) };
    }
    size
}

/// Records a block that the allocator has just handed out.
///
/// # Safety
/// `block` is null, or writable for `size` bytes and not yet seen by the caller's caller.
#[inline(never)]
pub(super) unsafe fn allocated(
    meter: &InMeter,
    resource: Resource,
    block: *mut u8,
    size: usize,
    contents: Contents,
) {
    if block.is_null() {
        return;
    }
    let (grown_from, set) = match contents {
        Contents::Unset => (None, 0),
        Contents::Zeroed | Contents::Moved(None) => (None, usize::MAX),
        Contents::Moved(Some((old, usable))) => (Some(old), usable),
    };
    let (mut ledger, site) = charge_to(meter, resource, size, grown_from);
    if let Some(detail) = ledger.detail
        && detail.for_scan
        && size.saturating_sub(set) <= LARGEST_WIPED
    {
        // SAFETY: the range is inside the block, and holds nothing that the caller may read.
        unsafe {
            let usable = usable_size(resource, block, size);
            if set < usable {
                wipe(block.add(set), usable - set);
            }
        }
    }
    let lap = ledger.lap;
    ledger.add(block as usize, Block { size, site, lap }, true);
}

/// Zeroes memory, without making a page resident that the subject has not touched.
///
/// # Safety
/// The range is writable, and nothing else uses it.
unsafe fn wipe(start: *mut u8, len: usize) {
    static ZEROS: [u8; 4096] = [0; 4096];
    let mut done = 0;
    while done < len {
        // SAFETY: the caller's promise. C's `memcmp` may read bytes that were never written.
        unsafe {
            let at = start.add(done);
            let count = (ZEROS.len() - at.addr() % ZEROS.len()).min(len - done);
            if count < ZEROS.len() || libc::memcmp(at.cast(), ZEROS.as_ptr().cast(), count) != 0 {
                at.write_bytes(0, count);
            }
            done += count;
        }
    }
}

/// Forgets a block before it is freed. Returns false if it must be kept from the allocator.
///
/// A container keeps stale pointers past its end. If a lost block were given such an address, a
/// scan would call it reachable.
#[inline(never)]
pub(super) fn freeing(meter: &InMeter, address: usize) -> bool {
    let mut ledger = lock(meter);
    match (ledger.remove(address), ledger.detail) {
        (Some(block), Some(detail))
            if detail.for_scan
                && block.lap < ledger.lap
                && ledger.retired + block.size < MOST_RETIRED =>
        {
            ledger.retired += block.size;
            false
        }
        _ => true,
    }
}

/// Records a reallocation. The old block is forgotten first, since another thread may be given
/// its address at once.
///
/// # Safety
/// `reallocate` returns null and leaves `old` alone, or returns a block of `size` bytes.
#[inline(always)]
pub(super) unsafe fn reallocating(
    meter: &InMeter,
    resource: Resource,
    old: usize,
    size: usize,
    reallocate: &mut dyn FnMut() -> *mut u8,
) -> *mut u8 {
    meter.context().is_moving_a_block.set(true);
    // SAFETY: the caller's promise.
    let new = unsafe { move_block(meter, resource, old, size, reallocate) };
    meter.context().is_moving_a_block.set(false);
    new
}

/// # Safety
/// As for [`reallocating`].
#[inline(always)]
unsafe fn move_block(
    meter: &InMeter,
    resource: Resource,
    old: usize,
    size: usize,
    reallocate: &mut dyn FnMut() -> *mut u8,
) -> *mut u8 {
    if let Some(old_size) = recent::strike(meter.context(), old, true) {
        let new = reallocate();
        let (block, size) = if new.is_null() { (old as *mut u8, old_size) } else { (new, size) };
        if !recent::note(meter.context(), resource, block as usize, size) {
            // SAFETY: a block whose contents are unknown is not written to.
            unsafe { allocated(meter, resource, block, size, Contents::Moved(None)) };
        }
        return new;
    }
    // A scan holds the lock, so a thread that waits for it here must not be in the scan's way.
    meter.context().is_moving_a_block.set(false);
    let mut ledger = lock(meter);
    meter.context().is_moving_a_block.set(true);
    let known = ledger.remove(old);
    drop(ledger);
    // SAFETY: a block that the ledger knew is live.
    let kept = known.map(|it| (it, unsafe { usable_size(resource, old as *mut u8, it.size) }));
    let new = reallocate();
    if !new.is_null() {
        // SAFETY: the caller's promise.
        unsafe { allocated(meter, resource, new, size, Contents::Moved(kept)) };
    } else if let Some(block) = known {
        lock(meter).add(old, block, false);
    }
    new
}
