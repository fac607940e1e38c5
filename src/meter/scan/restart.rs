//! Has a thread make a system call again, if the scan's signal ended it with `EINTR`.

use std::ffi::c_void;

use crate::meter::process::SystemCall;

/// Does what the kernel does for `SA_RESTART`: puts the call's number back in the register that now
/// holds its result, and steps back to the instruction. A length of time is waited for anew.
///
/// # Safety
/// `context` is the `ucontext_t` of the running signal handler.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(super) unsafe fn if_interrupted(context: *mut c_void, calls: &[SystemCall]) {
    use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
    const INSTRUCTION_LENGTH: i64 = 2;
    // SAFETY: the caller's promise.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let read = |register: i32| registers[register as usize] as u64;
    let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(read);
    let here = (arguments, read(REG_RSP), read(REG_RIP));
    let call = calls.iter().find(|it| (it.arguments, it.stack_pointer, it.program_counter) == here);
    // `close` has released its descriptor even when it is interrupted.
    let is_ended = |it: &&SystemCall| {
        registers[REG_RAX as usize] == -i64::from(libc::EINTR)
            && it.number != libc::SYS_close as u64
    };
    if let Some(call) = call.filter(is_ended) {
        registers[REG_RAX as usize] = call.number as i64;
        registers[REG_RIP as usize] -= INSTRUCTION_LENGTH;
    }
}

/// On other processors, only the waits that have a hook are made again.
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub(super) unsafe fn if_interrupted(_: *mut c_void, _: &[SystemCall]) {}
