//! A correct program cannot tell that it is metered.
//!
//! Each subject also loses a block, so that it goes through the runs that take stacks and wipe
//! new blocks. That leak must be the only finding.

use std::ffi::c_void;
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::Barrier;

use leakproof::Kind;

use crate::{block, only_finding, repeat};

fn assert_undisturbed(work: impl Fn() + Send + Sync + 'static) {
    let report = repeat(64, move || {
        work();
        std::mem::forget(block(200));
    });
    let found = only_finding(&report);
    assert_eq!((found.kind(), found.per_lap()), (Kind::Leak, Some(200.0)), "{report}");
}

#[test]
fn every_usable_byte_survives_realloc() {
    assert_undisturbed(|| unsafe {
        for size in [1, 25, 41, 1000, 200_000] {
            for made in [libc::malloc(size), libc::calloc(1, size), libc::memalign(64, size)] {
                let mut buffer = black_box(made);
                for more in [0, 1, 400] {
                    let room = libc::malloc_usable_size(buffer);
                    libc::memset(buffer, 0xab, room);
                    buffer = black_box(libc::realloc(black_box(buffer), room + more));
                    let expected = vec![0xab; room];
                    assert!(std::slice::from_raw_parts(buffer.cast::<u8>(), room) == expected);
                }
                libc::free(buffer);
            }
        }
    });
}

/// Threads that allocate at once wait for the ledger's lock, which is what could set `errno`.
#[test]
fn errno_survives_every_hook() {
    fn allocate_in_every_way() {
        // The optimiser assumes that these leave `errno` alone, unless it cannot see them.
        let malloc = black_box(libc::malloc as unsafe extern "C" fn(usize) -> *mut c_void);
        let realloc = black_box(libc::realloc as unsafe extern "C" fn(_, usize) -> _);
        let free = black_box(libc::free as unsafe extern "C" fn(_));
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        unsafe {
            free(realloc(malloc(48), 480));
            libc::munmap(libc::mmap(null_mut(), 4096, libc::PROT_READ, flags, -1, 0), 4096);
        }
        block(48).reserve(1000);
    }
    assert_undisturbed(|| {
        let all_started = Barrier::new(3);
        let work = || unsafe {
            all_started.wait();
            *libc::__errno_location() = libc::EDOM;
            (0..100).for_each(|_| allocate_in_every_way());
            libc::usleep(1);
            libc::time(null_mut());
            assert_eq!(*libc::__errno_location(), libc::EDOM);
        };
        std::thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(work)).into_iter().for_each(|it| it.join().unwrap());
        });
    });
}

#[test]
fn a_call_that_fails_gives_its_own_error() {
    assert_undisturbed(|| unsafe {
        let failed_with = |number| *libc::__errno_location() == number;
        let mapped = libc::mmap(null_mut(), 4096, libc::PROT_READ, libc::MAP_PRIVATE, -1, 0);
        assert!(mapped == libc::MAP_FAILED && failed_with(libc::EBADF));
        let too_long = libc::timespec { tv_sec: 0, tv_nsec: 2_000_000_000 };
        assert!(libc::nanosleep(&too_long, null_mut()) == -1 && failed_with(libc::EINVAL));
        assert!(black_box(libc::malloc(black_box(1 << 60))).is_null() && failed_with(libc::ENOMEM));
        assert!(libc::syscall(libc::SYS_close, -1) == -1 && failed_with(libc::EBADF));
    });
}
