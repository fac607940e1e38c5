//! The hooks on the `mmap` family.
//!
//! glibc maps its arenas and thread stacks without passing through here, so only the subject's
//! own mappings are counted. Each function has the contract of the C function of the same name.

#![cfg(c_hooks)]
#![allow(missing_docs, clippy::missing_safety_doc)]

use std::ffi::{c_int, c_long, c_void};

use super::blocks::Block;
use super::context::InMeter;
use super::hooks;
use super::ledger::lock;
use super::pages::page_size;
use crate::readings::Resource;

/// The kernel maps and unmaps whole pages.
fn whole_pages(len: usize) -> usize {
    len.checked_next_multiple_of(page_size()).unwrap_or(usize::MAX)
}

/// Makes a system call that maps `len` bytes, and perhaps unmaps `old`.
///
/// The ledger stays locked meanwhile, so another thread cannot be given a range before its last
/// owner is struck off.
#[inline(always)]
fn map(
    meter: &InMeter,
    old: Option<(usize, usize)>,
    len: usize,
    call: &dyn Fn() -> c_long,
) -> *mut c_void {
    let (mut ledger, site) = hooks::charge_to(meter, Resource::Mmap, len, None);
    let start = call();
    if start != -1 {
        if let Some((old, old_len)) = old {
            ledger.unmap(old, whole_pages(old_len));
        }
        ledger.unmap(start as usize, whole_pages(len));
        let block = Block { size: len, site, lap: ledger.lap };
        ledger.mappings.insert(start as usize, block);
        ledger.sites.charge(site, len as i64, 1);
    }
    start as *mut c_void
}

pub unsafe fn mmap(
    at: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    let [protection, flags, file] = [protection, flags, file].map(c_long::from);
    // SAFETY: the caller's promise.
    let call =
        || unsafe { libc::syscall(libc::SYS_mmap, at, len, protection, flags, file, offset) };
    match hooks::enter() {
        Some(meter) => map(&meter, None, len, &call),
        None => call() as *mut c_void,
    }
}

pub unsafe fn mremap(
    old: *mut c_void,
    old_len: usize,
    len: usize,
    flags: c_int,
    at: *mut c_void,
) -> *mut c_void {
    // In C the last argument is optional, and holds rubbish unless this flag is set.
    let at = if flags & libc::MREMAP_FIXED == 0 { std::ptr::null_mut() } else { at };
    let unmapped = (flags & libc::MREMAP_DONTUNMAP == 0).then_some((old as usize, old_len));
    let flags = c_long::from(flags);
    // SAFETY: the caller's promise.
    let call = || unsafe { libc::syscall(libc::SYS_mremap, old, old_len, len, flags, at) };
    match hooks::enter() {
        Some(meter) => map(&meter, unmapped, len, &call),
        None => call() as *mut c_void,
    }
}

pub unsafe fn munmap(at: *mut c_void, len: usize) -> c_int {
    let meter = hooks::enter();
    let ledger = meter.as_ref().map(lock);
    // SAFETY: the caller's promise.
    let status = unsafe { libc::syscall(libc::SYS_munmap, at, len) };
    if let (0, Some(mut ledger)) = (status, ledger) {
        ledger.unmap(at as usize, whole_pages(len));
    }
    status as c_int
}
