//! A stack for the unwinder to run on during a crash.
//!
//! A signal handler may have only a few kilobytes, on the signal stack that the standard library
//! gives each thread, or at the end of a stack that is nearly full.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

const BYTES: usize = 256 << 10;

/// The stack's highest address. It is null while a thread is using the stack.
static TOP: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

type Body = extern "C" fn(c_int);

pub(super) fn reserve() {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping touches no existing memory.
    if let Ok(start) = unsafe { mmap_anonymous(ptr::null_mut(), BYTES, access, MapFlags::PRIVATE) }
    {
        TOP.store(start.wrapping_byte_add(BYTES), SeqCst);
    }
}

/// Calls `body` on the spare stack. Returns false, with no call, if another thread is there.
pub(super) fn call(argument: c_int, body: Body) -> bool {
    let top = TOP.swap(ptr::null_mut(), SeqCst);
    if top.is_null() {
        return false;
    }
    // SAFETY: this thread alone has the stack.
    unsafe { switch(argument, body, top) };
    TOP.store(top, SeqCst);
    true
}

/// Calls `body` with the stack pointer at `top`. The frame pointer keeps the old one, and the
/// directives tell the unwinder so, which lets it walk back onto the old stack.
///
/// # Safety
/// `top` is the aligned end of a stack that nothing else uses.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn switch(argument: c_int, body: Body, top: *mut c_void) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// The same as on x86-64.
#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn switch(argument: c_int, body: Body, top: *mut c_void) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// On other processors `body` makes do with the stack that it has.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
unsafe fn switch(argument: c_int, body: Body, _: *mut c_void) {
    body(argument);
}
