//! The resource `brk`.

use std::hint::black_box;

use crate::{assert_leaks, check, quick};

#[test]
fn moving_the_break_is_a_leak() {
    // SAFETY: the new memory is never used.
    let with_sbrk = check(|| assert_ne!(unsafe { libc::sbrk(1024) } as isize, -1));
    assert_leaks(&with_sbrk, "brk", 1024.0);
    // SAFETY: as above.
    let with_brk = check(|| assert_eq!(unsafe { libc::brk(libc::sbrk(0).add(512)) }, 0));
    assert_leaks(&with_brk, "brk", 512.0);
}

#[test]
fn moving_it_back_is_clean() {
    // SAFETY: nothing allocates in between, so only the new memory is given back.
    check(|| _ = unsafe { (libc::sbrk(4096), libc::sbrk(-4096)) }).assert_clean();
}

#[test]
fn the_moves_that_malloc_makes_are_not_counted() {
    // SAFETY: this only changes a setting. With one arena, every thread's heap ends at the break.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    let report = quick().run(|api| {
        api.call("lose", (), |()| std::mem::forget(black_box(vec![7u8; 50_000])));
    });
    assert_leaks(&report, "rust-heap", 50_000.0);
    assert!(!report.to_json().contains("\"brk\":"), "{report}");
}
