//! Proves that each meter works, by planting an allocation and looking for it.

use std::hint::black_box;

use super::context::InMeter;
use super::ledger::lock;
use super::{process, rust_heap};
use crate::readings::Resource;

pub(crate) const NOT_INSTALLED: &str = "a planted allocation did not show on the Rust heap: add \
    `leakproof::install!();` once, at the top level of this test binary or program";

/// The meters that are on, or why the check cannot be trusted.
pub(crate) fn test_meters() -> Result<Vec<Resource>, String> {
    let Some(installation) = rust_heap::installation() else {
        return Err(NOT_INSTALLED.into());
    };
    let mut planted = Vec::new();
    let stats = (installation.region)(&mut || planted = black_box(vec![1u8; 100]));
    if stats.bytes_allocated < 100 || !is_recorded(planted.as_ptr() as usize) {
        return Err("a planted allocation did not show on the Rust heap, although \
                    `leakproof::install!()` is there"
            .into());
    }
    let mut meters = vec![Resource::RustHeap];
    if installation.c_heap {
        if !sees_c_heap() {
            return Err("a planted allocation did not show on the C heap: something else has \
                        replaced `malloc`. Under a sanitizer use `leakproof::install!(rust_only)`; \
                        under Valgrind pass --soname-synonyms=somalloc=nouserintercepts"
                .into());
        }
        meters.push(Resource::CHeap);
        if !sees_mappings() {
            return Err("a planted mapping did not show: something else has replaced `mmap`".into());
        }
        meters.push(Resource::Mmap);
    }
    meters.extend(process::descriptors().map(|_| Resource::Fd));
    meters.extend(process::thread_count().map(|_| Resource::Thread));
    Ok(meters)
}

fn is_recorded(address: usize) -> bool {
    let meter = InMeter::enter();
    let ledger = lock(&meter);
    ledger.heap.iter().chain(ledger.mappings.iter()).any(|(start, _)| start == address)
}

/// `strdup` calls `malloc` from inside libc, as any other library would.
fn sees_c_heap() -> bool {
    // SAFETY: the argument is a C string, and the copy is freed once.
    unsafe {
        let copy = black_box(libc::strdup(black_box(c"planted".as_ptr())));
        let seen = is_recorded(copy as usize);
        libc::free(copy.cast());
        seen
    }
}

fn sees_mappings() -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, never read, and unmapped once.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 1, libc::PROT_READ, flags, -1, 0);
        let seen = is_recorded(page as usize);
        libc::munmap(page, 1);
        seen
    }
}
