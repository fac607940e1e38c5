//! The hook on the Rust heap: the allocator that `install!` puts inside stats_alloc.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stats_alloc::{Region, Stats, StatsAlloc};

use super::hooks::{self, Contents};
use super::installation::{Installation, announce};
use super::{context, recent};
use crate::readings::Resource::RustHeap;

const COUNTERS: usize = 8;

/// The global allocator: stats_alloc, once for each of several threads, since they would wait for
/// each other on shared counters.
#[derive(Debug)]
pub struct Counted<A: GlobalAlloc + 'static> {
    counters: [Apart<StatsAlloc<&'static Recorder<A>>>; COUNTERS],
    inner: &'static Recorder<A>,
}

/// In cache lines of its own.
#[derive(Debug)]
#[repr(align(128))]
struct Apart<T>(T);

impl<A: GlobalAlloc> Counted<A> {
    /// Counts the calls of `inner`.
    pub const fn new(inner: &'static Recorder<A>) -> Self {
        const fn one<T: GlobalAlloc>(inner: T) -> Apart<StatsAlloc<T>> {
            Apart(StatsAlloc::new(inner))
        }
        let counters = [
            one(inner),
            one(inner),
            one(inner),
            one(inner),
            one(inner),
            one(inner),
            one(inner),
            one(inner),
        ];
        Self { counters, inner }
    }

    /// What all threads allocated while `body` ran. Only `allocations` and `bytes_allocated` are set.
    pub fn region(&self, body: &mut dyn FnMut()) -> Stats {
        let regions = self.counters.each_ref().map(|counter| Region::new(&counter.0));
        body();
        regions.iter().map(Region::change).fold(Stats::default(), |sum, own| Stats {
            allocations: sum.allocations + own.allocations,
            bytes_allocated: sum.bytes_allocated.wrapping_add(own.bytes_allocated),
            ..sum
        })
    }
}

/// Threads take the counters in turn.
#[cfg_attr(not(debug_assertions), inline(always))]
fn own_counter() -> usize {
    #[cold]
    fn take_a_counter() -> usize {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        let own = THREADS.fetch_add(1, Relaxed) % COUNTERS;
        context::with(|context| context.counter.set(own as u8));
        own
    }
    match context::with(|context| context.counter.get().into()) {
        own @ ..COUNTERS => own,
        _ => take_a_counter(),
    }
}

// SAFETY: every counter passes each call to the same allocator.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counted<A> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.counters[own_counter()].0.alloc(layout) }
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.counters[own_counter()].0.alloc_zeroed(layout) }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // PERF: nothing asks stats_alloc for frees, and its two atomics are most of their cost.
        // SAFETY: the caller's promise.
        unsafe { self.inner.dealloc(block, layout) }
    }

    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.counters[own_counter()].0.realloc(block, layout, size) }
    }
}

/// Enters each block of the allocator `A` in the ledger.
#[derive(Debug)]
pub struct Recorder<A> {
    inner: A,
    installation: Installation,
}

impl<A> Recorder<A> {
    /// Wraps `inner`.
    pub const fn new(inner: A, installation: Installation) -> Self {
        Self { inner, installation }
    }
}

// SAFETY: every call is passed to the inner allocator unchanged, except for a free that is
// withheld, which only leaks.
unsafe impl<A: GlobalAlloc> GlobalAlloc for &Recorder<A> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { allocate(&self.inner, &self.installation, layout, Contents::Unset) }
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { allocate(&self.inner, &self.installation, layout, Contents::Zeroed) }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { free(&self.inner, block, layout) }
    }

    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { reallocate(&self.inner, block, layout, size) }
    }
}

// The inner allocator runs inside the meter, so the C hooks do not count its blocks again.
//
// PERF: a debug build calls these, so that it can have this crate alone optimised.

#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn allocate(
    inner: &dyn GlobalAlloc,
    installation: &Installation,
    layout: Layout,
    contents: Contents,
) -> *mut u8 {
    announce(installation);
    let meter = hooks::enter();
    // SAFETY: the caller's promise; the new block has the layout's size.
    unsafe {
        let block = match contents {
            Contents::Zeroed => inner.alloc_zeroed(layout),
            _ => inner.alloc(layout),
        };
        if let Some(meter) = &meter
            && !recent::note(meter.context(), RustHeap, block as usize, layout.size())
        {
            hooks::allocated(meter, RustHeap, block, layout.size(), contents);
        }
        block
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn free(inner: &dyn GlobalAlloc, block: *mut u8, layout: Layout) {
    let meter = hooks::enter();
    if let Some(meter) = &meter
        && recent::strike(meter.context(), block as usize, false).is_none()
        && !hooks::freeing(meter, block as usize)
    {
        return;
    }
    // SAFETY: the caller's promise.
    unsafe { inner.dealloc(block, layout) }
}

unsafe fn reallocate(
    inner: &dyn GlobalAlloc,
    old: *mut u8,
    layout: Layout,
    size: usize,
) -> *mut u8 {
    // SAFETY: the caller's promise, and `realloc` behaves as `reallocating` requires.
    unsafe {
        let pass = &mut || inner.realloc(old, layout, size);
        match hooks::enter() {
            Some(meter) => hooks::reallocating(&meter, RustHeap, old as usize, size, pass),
            None => pass(),
        }
    }
}
