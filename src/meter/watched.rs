//! The meter in a program that is only watched. It counts for the program's whole life, and goes on
//! in its forks.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{MutexGuard, PoisonError, RwLockWriteGuard};
use std::time::Duration;

use super::context::InMeter;
use super::detail::{Detail, Stacks};
use super::ledger::{Ledger, lock};
use super::{cpython, hooks, sampling, scan, slots};
use crate::readings::{Change, SiteScan};

/// A scan is tried this often, since a thread may be where it cannot be scanned.
const TRIES: u32 = 40;

/// Starts counting, on the thread that the program begins with.
pub(crate) fn start() {
    scan::remember_first_thread();
    let meter = InMeter::enter();
    let mut ledger = lock(&meter);
    ledger.detail = Some(Detail { stacks: Stacks::Sampled, for_scan: false });
    // The blocks of a check's first two laps are kept apart, and a program has no such laps.
    ledger.lap = 2;
    slots::use_slots(false);
}

/// Runs `body` with the hooks passing straight through on this thread.
pub(crate) fn unmetered<R>(body: impl FnOnce() -> R) -> R {
    let _meter = InMeter::enter();
    body()
}

/// The lap that new blocks are made in.
pub(crate) fn lap() -> u32 {
    lock(&InMeter::enter()).lap
}

pub(crate) fn begin_lap(lap: u32) {
    lock(&InMeter::enter()).lap = lap;
}

/// The sites that have changed since the last reading.
pub(crate) fn read() -> Vec<Change> {
    super::ledger::next_lap(true);
    super::ledger::take_changes()
}

/// The site without a stack that this one is a sample of, if it is a sample.
pub(crate) fn sampled_from(site: u32) -> Option<u32> {
    Some(lock(&InMeter::enter()).sites.get(site).origin.sampled_from).filter(|it| *it != 0)
}

/// From now on the blocks of these sites are sampled, and no others.
pub(crate) fn take_stacks_at(sites: &[u32]) {
    if !sites.is_empty() {
        cpython::free_lists::turn_off();
    }
    let meter = InMeter::enter();
    let ledger = lock(&meter);
    sampling::take_at(sites.iter().map(|site| ledger.sites.get(*site).origin.depth));
}

/// Keeps the cost of stacks within its budget, which is for the time between two calls.
pub(crate) fn adapt_sampling() {
    sampling::adapt();
}

/// Scans for the blocks that `sites` made in lap `since` or later, while the program is at work.
pub(crate) fn scan_now(sites: &[u32], since: u32) -> Option<Vec<SiteScan>> {
    let floor = 0usize;
    for _ in 0..TRIES {
        let no_fork = sampling::UNWINDING.read();
        // A thread that cannot be stopped must wait for the ledger before it frees a block.
        let flags = slots::FLAGS.swap(0, Relaxed);
        let scans = scan::try_scan(sites, since, &[], (&raw const floor).addr());
        slots::FLAGS.store(flags, Relaxed);
        drop(no_fork);
        match scans {
            Err(scan::Obstacle::Passing) => std::thread::sleep(Duration::from_millis(1)),
            scans => return scans.ok(),
        }
    }
    None
}

/// What a thread holds while it forks, so that the child gets the ledger whole.
struct Forking {
    ledger: MutexGuard<'static, Ledger>,
    _no_stacks: RwLockWriteGuard<'static, ()>,
    /// The handlers of other libraries may allocate, and must not wait for the ledger.
    meter: InMeter,
}

thread_local! {
    static FORKING: Cell<Option<std::mem::ManuallyDrop<Forking>>> = const { Cell::new(None) };
}

pub(crate) extern "C" fn before_fork() {
    let meter = InMeter::enter();
    // A signal's handler may fork while its thread is in a hook, and holds the lock.
    if hooks::is_recording() && !meter.is_nested() {
        let _no_stacks = sampling::UNWINDING.write().unwrap_or_else(PoisonError::into_inner);
        let forking = Forking { ledger: lock(&meter), _no_stacks, meter };
        FORKING.set(Some(std::mem::ManuallyDrop::new(forking)));
    }
}

pub(crate) extern "C" fn after_fork_in_parent() {
    drop(FORKING.take().map(std::mem::ManuallyDrop::into_inner));
}

/// Returns whether the child is metered. Its first reading then has every site.
pub(crate) fn after_fork_in_child() -> bool {
    let Some(mut forking) = FORKING.take().map(std::mem::ManuallyDrop::into_inner) else {
        hooks::stop();
        return false;
    };
    let own = forking.meter.context().recent.get();
    for recent in forking.ledger.recent.list.iter() {
        recent.is_owned.store(own.is_some_and(|own| std::ptr::eq(own, *recent)), Release);
    }
    forking.ledger.forget_readings();
    sampling::take_at(std::iter::empty());
    true
}

/// The bytes of the threads' slots that are in memory. They are touched bit by bit, which would look
/// like the program's own growth.
pub(crate) fn own_resident_bytes() -> u64 {
    let meter = InMeter::enter();
    let all: Vec<&slots::Recent> = lock(&meter).recent.list.to_vec();
    let (bytes, page) = (size_of::<slots::Recent>(), super::pages::page_size());
    let mut flags = vec![0u8; bytes.div_ceil(page)];
    let mut in_memory = |recent: &slots::Recent| {
        let start = std::ptr::from_ref(recent).cast_mut().cast();
        // SAFETY: the slots are a mapping of their own, and there is a flag for each of its pages.
        unsafe { libc::mincore(start, bytes, flags.as_mut_ptr().cast()) };
        flags.iter().filter(|flag| *flag & 1 == 1).count()
    };
    (all.into_iter().map(&mut in_memory).sum::<usize>() * page) as u64
}
