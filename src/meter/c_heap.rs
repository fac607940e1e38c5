//! The hooks on the C heap: the `malloc` family, passed on to the allocator.
//!
//! `install!` exports these from the executable, where they take precedence over libc's for
//! every library in the process. Each has the contract of the C function of the same name.

#![cfg(c_hooks)]
#![allow(missing_docs, clippy::missing_safety_doc)]

use std::ffi::{c_int, c_void};
use std::ptr;

use super::hooks::{self, Contents};
pub use super::mappings::{mmap, mremap, munmap};
use super::{allocator, context, recent};
use crate::readings::Resource::{self, CHeap};

/// # Safety
/// `block` is null, or fresh from glibc with `size` bytes.
#[inline(always)]
unsafe fn record(
    heap: Resource,
    block: *mut c_void,
    size: usize,
    contents: Contents,
) -> *mut c_void {
    let noted = context::with(
        #[inline(always)]
        |context| match context.in_meter.get() {
            true => Ok(()),
            false => recent::try_to_note(context, heap, block as usize, size),
        },
    );
    let is_zeroed = matches!(contents, Contents::Zeroed);
    match noted {
        Ok(()) => block,
        // SAFETY: the caller's promise.
        Err(entry) => unsafe { record_elsewhere(block, size, entry, heap, is_zeroed) },
    }
}

/// PERF: kept apart, so that the usual path saves few registers.
#[inline(never)]
unsafe fn record_elsewhere(
    block: *mut c_void,
    size: usize,
    entry: u64,
    heap: Resource,
    is_zeroed: bool,
) -> *mut c_void {
    if !recent::note_elsewhere(block as usize, entry)
        && let Some(meter) = hooks::enter()
    {
        let contents = if is_zeroed { Contents::Zeroed } else { Contents::Unset };
        // SAFETY: the caller's promise.
        unsafe { hooks::allocated(&meter, heap, block.cast(), size, contents) };
    }
    block
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn malloc(size: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { malloc_on(CHeap, size) }
}

/// As `malloc`, for a block that counts as part of `heap`.
#[inline(always)]
pub(super) unsafe fn malloc_on(heap: Resource, size: usize) -> *mut c_void {
    // SAFETY: the block is fresh.
    unsafe { record(heap, allocator::malloc(size), size, Contents::Unset) }
}

pub unsafe fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { calloc_on(CHeap, count, size) }
}

#[inline(always)]
pub(super) unsafe fn calloc_on(heap: Resource, count: usize, size: usize) -> *mut c_void {
    // SAFETY: the block is fresh, and null if the product overflows.
    unsafe {
        record(heap, allocator::calloc(count, size), count.wrapping_mul(size), Contents::Zeroed)
    }
}

pub unsafe fn memalign(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the block is fresh.
    unsafe { record(CHeap, allocator::memalign(alignment, size), size, Contents::Unset) }
}

pub unsafe fn posix_memalign(out: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    // SAFETY: the caller promises that `out` is writable.
    unsafe {
        let block = memalign(alignment, size);
        if block.is_null() {
            return libc::ENOMEM;
        }
        out.write(block);
    }
    0
}

pub unsafe fn valloc(size: usize) -> *mut c_void {
    // SAFETY: a page size is a valid alignment.
    unsafe { memalign(super::pages::page_size(), size) }
}

pub unsafe fn pvalloc(size: usize) -> *mut c_void {
    let pages = size.checked_next_multiple_of(super::pages::page_size());
    // SAFETY: glibc refuses a size that is too large.
    unsafe { valloc(pages.unwrap_or(usize::MAX)) }
}

pub unsafe fn realloc(old: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { realloc_on(CHeap, old, size) }
}

#[inline(always)]
pub(super) unsafe fn realloc_on(heap: Resource, old: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise. With the two special cases gone, glibc's `realloc` behaves
    // as `reallocating` requires.
    unsafe {
        if old.is_null() {
            return malloc_on(heap, size);
        }
        if size == 0 {
            free(old);
            return ptr::null_mut();
        }
        let pass = &mut || allocator::realloc(old, size).cast();
        match hooks::enter() {
            Some(meter) => hooks::reallocating(&meter, heap, old as usize, size, pass).cast(),
            None => pass().cast(),
        }
    }
}

pub unsafe fn reallocarray(old: *mut c_void, count: usize, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise; glibc refuses a size that is too large.
    unsafe { realloc(old, count.saturating_mul(size)) }
}

/// An unknown block still reaches glibc, or a double free would go unseen.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn free(block: *mut c_void) {
    if block.is_null() {
        return;
    }
    let is_done = context::with(
        #[inline(always)]
        |context| {
            context.in_meter.get() || recent::strike(context, block as usize, false).is_some()
        },
    );
    // SAFETY: the caller's promise.
    unsafe { if is_done { allocator::free(block) } else { free_through_ledger(block) } }
}

#[inline(never)]
unsafe fn free_through_ledger(block: *mut c_void) {
    if hooks::enter().is_none_or(|meter| hooks::freeing(&meter, block as usize)) {
        // SAFETY: the caller's promise.
        unsafe { allocator::free(block) }
    }
}
