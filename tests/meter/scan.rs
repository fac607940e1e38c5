//! A scan survives whatever the process has mapped, and still tells lost blocks from held ones.

use std::ffi::c_void;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use leakproof::Reachability;

use crate::{block, only_finding, repeat};

const WRITABLE: i32 = libc::PROT_READ | libc::PROT_WRITE;

fn map(len: usize, flags: i32, file: i32) -> *mut c_void {
    let flags = libc::MAP_PRIVATE | libc::MAP_NORESERVE | flags;
    let start = unsafe { libc::mmap(null_mut(), len, WRITABLE, flags, file, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start
}

/// The first call makes something that a static then points to. Every call loses a block.
fn assert_leak_is_found_beside(make: fn() -> usize) {
    static KEPT: OnceLock<usize> = OnceLock::new();
    let report = repeat(64, move || {
        KEPT.get_or_init(make);
        std::mem::forget(block(200));
    });
    let found = only_finding(&report);
    assert_eq!((found.reachability(), found.per_lap()), (Reachability::Lost, Some(200.0)));
}

fn truncated(len: usize, left: u64) -> usize {
    let file = tempfile::tempfile().unwrap();
    file.set_len(len as u64).unwrap();
    let start = map(len, 0, file.as_raw_fd());
    unsafe { libc::memset(start, 7, len) };
    file.set_len(left).unwrap();
    start as usize
}

#[test]
fn beside_a_mapping_whose_file_is_now_empty() {
    assert_leak_is_found_beside(|| truncated(100, 0));
}

#[test]
fn beside_a_mapping_whose_file_is_now_shorter() {
    assert_leak_is_found_beside(|| truncated(1 << 20, 70_000));
}

#[test]
fn beside_a_block_with_a_guard_page() {
    assert_leak_is_found_beside(|| unsafe {
        let stack = libc::memalign(1 << 16, 1 << 18);
        assert_eq!(libc::mprotect(stack, 1 << 16, libc::PROT_NONE), 0);
        stack as usize
    });
}

/// Reading it all would outlast the check.
#[test]
fn beside_a_vast_mapping_that_is_never_touched() {
    assert_leak_is_found_beside(|| map(256 << 30, libc::MAP_ANONYMOUS, -1) as usize);
}

#[test]
fn beside_a_long_list() {
    assert_leak_is_found_beside(|| (0..200_000).fold(0, |next, _| Box::into_raw(next.into()) as _));
}

/// Each call loses one block and keeps another, whose address `keep` is given. Only the first may
/// be called lost.
fn assert_held(keep: fn(usize)) {
    let report = repeat(64, move || {
        keep(block(300).leak().as_ptr() as usize);
        std::mem::forget(block(200));
    });
    let lost = report.findings().iter().filter(|it| it.reachability() == Reachability::Lost);
    assert_eq!(Vec::from_iter(lost.map(|found| found.per_lap())), [Some(200.0)], "{report}");
}

static COUNT: AtomicUsize = AtomicUsize::new(0);

#[test]
fn a_pointer_deep_in_a_sparse_mapping_holds_its_block() {
    static TABLE: LazyLock<usize> = LazyLock::new(|| map(4 << 30, libc::MAP_ANONYMOUS, -1) as _);
    assert_held(|address| unsafe {
        let count = COUNT.fetch_add(1, Relaxed);
        *(*TABLE as *mut usize).add(((count % 100) << 22) + count / 100) = address;
    });
}

#[test]
fn a_pointer_in_a_private_copy_of_a_file_holds_its_block() {
    static TABLE: LazyLock<usize> = LazyLock::new(|| truncated(8 << 20, 4 << 20));
    assert_held(|address| unsafe {
        *(*TABLE as *mut usize).add(COUNT.fetch_add(1, Relaxed)) = address;
    });
}

#[test]
fn a_pointer_in_the_spare_room_of_a_block_holds_its_block() {
    static NEWEST: AtomicUsize = AtomicUsize::new(0);
    assert_held(|address| unsafe {
        let link = std::hint::black_box(libc::malloc(8));
        assert!(libc::malloc_usable_size(link) >= 16);
        *link.cast::<[usize; 2]>() = [NEWEST.swap(link as usize, Relaxed), address];
    });
}

/// A block that is lost late makes the run go on, so the second loss is seen beyond the horizon.
#[test]
fn a_single_lost_block_is_not_held_by_what_its_call_left_on_the_stack() {
    static CALLS: AtomicUsize = AtomicUsize::new(1);
    for is_on_a_thread in [false, true] {
        let work = || {
            if CALLS.fetch_add(1, Relaxed).is_multiple_of(70) {
                let lost = std::mem::ManuallyDrop::new(block(4000));
                std::hint::black_box([lost.as_ptr(); 4096]);
            }
        };
        let worker = LazyLock::new(move || {
            let (sender, jobs) = std::sync::mpsc::sync_channel(0);
            std::thread::spawn(move || jobs.iter().for_each(|()| work()));
            sender
        });
        let report =
            repeat(128, move || if is_on_a_thread { worker.send(()).unwrap() } else { work() });
        assert_eq!(only_finding(&report).reachability(), Reachability::Lost, "{report}");
    }
}

#[test]
fn lost_blocks_are_not_held_by_the_addresses_of_freed_ones_on_the_stack() {
    let freed = [(); 2048].map(|()| block(900)).map(|block| block.as_ptr().addr());
    let report = repeat(256, || std::mem::forget(block(900)));
    std::hint::black_box(&freed);
    assert_eq!(only_finding(&report).reachability(), Reachability::Lost, "{report}");
}

#[test]
fn a_scan_that_cannot_stop_a_thread_is_in_the_report() {
    static SPINNER: OnceLock<()> = OnceLock::new();
    for is_deaf in [false, true] {
        let report = repeat(64, move || {
            SPINNER.get_or_init(|| {
                let (tell, is_ready) = std::sync::mpsc::channel();
                std::thread::spawn(move || {
                    let all =
                        unsafe { std::mem::transmute::<[u8; 128], libc::sigset_t>([255; 128]) };
                    let how = if is_deaf { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
                    unsafe { libc::pthread_sigmask(how, &all, null_mut()) };
                    tell.send(()).unwrap();
                    loop {
                        std::hint::spin_loop();
                    }
                });
                is_ready.recv().unwrap();
            });
            std::mem::forget(block(200));
        });
        let expected = if is_deaf { Reachability::Unknown } else { Reachability::Lost };
        assert_eq!(only_finding(&report).reachability(), expected, "{report}");
        assert_eq!(report.to_string().contains("memory could not be scanned"), is_deaf, "{report}");
    }
}
