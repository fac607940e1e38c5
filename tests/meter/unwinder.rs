//! A subject that registers frames with the unwinder, as a JIT compiler does.

use std::ffi::c_void;
use std::panic;

use crate::{assert_clean, block, only_finding, repeat};

unsafe extern "C" {
    fn __register_frame(table: *const c_void);
    fn __deregister_frame(table: *const c_void);
    fn _Unwind_Backtrace(visit: extern "C" fn(usize, usize) -> i32, data: usize) -> i32;
}

/// An `.eh_frame` section with one function of 16 bytes, at an address where there is no code.
fn frame_table() -> Vec<u32> {
    let common = [12, 0, u32::from_ne_bytes([1, 0, 1, 0x78]), u32::from_ne_bytes([16, 0, 0, 0])];
    let function = [20, 20, 0x1000, 0, 16, 0];
    [&common[..], &function, &[0]].concat()
}

/// The unwinder first looks at a table, and allocates, when something unwinds.
fn with_compiled_code(body: impl FnOnce()) {
    extern "C" fn go_on(_: usize, _: usize) -> i32 {
        0
    }
    let table = frame_table();
    unsafe {
        __register_frame(table.as_ptr().cast());
        _Unwind_Backtrace(go_on, 0);
    }
    panic::catch_unwind(|| panic::resume_unwind(Box::new(()))).unwrap_err();
    body();
    unsafe { __deregister_frame(table.as_ptr().cast()) };
}

#[test]
fn it_runs() {
    assert_clean(&repeat(256, || with_compiled_code(|| drop(block(200)))));
}

#[test]
fn its_leak_is_found_with_a_stack() {
    #[inline(never)]
    fn lose_a_block() {
        std::mem::forget(block(200));
    }
    let report = repeat(256, || with_compiled_code(lose_a_block));
    let found = only_finding(&report);
    assert_eq!(found.per_lap(), Some(200.0), "{report}");
    assert!(found.stack().iter().any(|it| it.to_string().contains("lose_a_block")), "{report}");
}
