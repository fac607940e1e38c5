//! Process control that the standard library does not offer.

#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{FdFlags, fcntl_getfd, fcntl_setfd};
use rustix::process::{Signal, set_parent_process_death_signal};

/// Has the kernel kill this process when the thread that started it ends.
pub(crate) fn die_with(parent: u32) {
    _ = set_parent_process_death_signal(Some(Signal::KILL));
    if std::os::unix::process::parent_id() != parent {
        exit_at_once();
    }
}

/// Runs no exit handler of the subject's.
pub(crate) fn exit_at_once() -> ! {
    exit_at_once_with(0)
}

pub(crate) fn exit_at_once_with(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

fn with_descriptor<R>(descriptor: RawFd, body: impl FnOnce(BorrowedFd<'_>) -> R) -> R {
    // SAFETY: the callers only map it, or read or set a flag, which fails harmlessly if it is not open.
    body(unsafe { BorrowedFd::borrow_raw(descriptor) })
}

pub(crate) fn set_close_on_exec(descriptor: RawFd, closes: bool) {
    let flags = if closes { FdFlags::CLOEXEC } else { FdFlags::empty() };
    _ = with_descriptor(descriptor, |it| fcntl_setfd(it, flags));
}

/// Also marks the file as one that forked runners may share.
pub(crate) fn keep_open_in_children(file: &impl AsRawFd) {
    set_close_on_exec(file.as_raw_fd(), false);
    super::inherited::SHAREABLE.insert(file.as_raw_fd());
}

/// The first `len` bytes of a file that has as many, and that nobody writes to any more.
#[cfg(feature = "cli")]
pub(crate) fn map_for_good(descriptor: RawFd, len: usize) -> std::io::Result<&'static [u8]> {
    use rustix::mm::{MapFlags, ProtFlags, mmap};
    // SAFETY: the kernel chooses the place, and the mapping is never changed or removed.
    with_descriptor(descriptor, |file| unsafe {
        let start = mmap(std::ptr::null_mut(), len, ProtFlags::READ, MapFlags::PRIVATE, file, 0)?;
        Ok(std::slice::from_raw_parts(start.cast(), len))
    })
}

/// `None` if the descriptor is not open.
pub(crate) fn closes_on_exec(descriptor: RawFd) -> Option<bool> {
    with_descriptor(descriptor, |it| fcntl_getfd(it)).ok().map(|it| it.contains(FdFlags::CLOEXEC))
}

/// Whether the descriptor is open for nothing but writing at the end of a file.
pub(super) fn only_appends(descriptor: RawFd) -> bool {
    let flags = with_descriptor(descriptor, |it| fcntl_getfl(it));
    flags.is_ok_and(|flags| flags.contains(OFlags::APPEND | OFlags::WRONLY))
}

/// Runs the fork handlers of every library. The child ends at once, and is waited for.
#[cfg(feature = "ffi")]
pub(super) fn fork_and_exit() {
    // SAFETY: the child only exits, and the status is not asked for.
    unsafe {
        match libc::fork() {
            0 => exit_at_once(),
            child @ 1.. => _ = libc::waitpid(child, std::ptr::null_mut(), 0),
            _ => {}
        }
    }
}

/// Has the kernel kill the child when the thread that starts it ends.
#[cfg(feature = "cli")]
pub(crate) fn die_with_this_thread(command: &mut std::process::Command) {
    use std::os::unix::process::CommandExt;

    let parent = std::process::id();
    // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
    unsafe {
        command.pre_exec(move || {
            die_with(parent);
            Ok(())
        })
    };
}

/// Takes over a descriptor that the parent passed down.
///
/// # Safety
/// It is open, and nothing else in this process owns it.
pub(super) unsafe fn adopt(descriptor: RawFd) -> OwnedFd {
    set_close_on_exec(descriptor, true);
    // SAFETY: the caller's promise.
    unsafe { OwnedFd::from_raw_fd(descriptor) }
}

/// The position of a socket that has something to read, or whose other end has closed.
pub(crate) fn first_readable<'a>(
    sockets: impl IntoIterator<Item = BorrowedFd<'a>>,
    within: Duration,
) -> Option<usize> {
    let entry = |socket| PollFd::from_borrowed_fd(socket, PollFlags::IN);
    let mut entries: Vec<PollFd<'_>> = sockets.into_iter().map(entry).collect();
    _ = poll(&mut entries, Timespec::try_from(within).ok().as_ref());
    entries.iter().position(|entry| !entry.revents().is_empty())
}

pub(crate) fn becomes_readable(socket: &impl AsFd, within: Duration) -> bool {
    first_readable([socket.as_fd()], within).is_some()
}

/// Asks each OpenMP runtime to end its idle threads. It keeps its settings, and starts them again
/// when they are needed. A wheel may bring its own copy of the runtime, under a name of its own.
#[cfg(feature = "ffi")]
pub(super) fn pause_openmp() {
    const SOFTLY: libc::c_int = 1;
    let mut paths = Vec::new();
    super::loaded::for_each(&mut |module| paths.extend(std::ffi::CString::new(module.path)));
    let is_openmp = |path: &&std::ffi::CString| {
        crate::allow::file_name(&path.to_string_lossy()).contains("omp")
    };
    for path in paths.iter().filter(is_openmp) {
        // SAFETY: the library is loaded already and stays so, and that is the function's type.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if let Some(library) = library.as_mut()
                && let Some(pause) =
                    libc::dlsym(library, c"omp_pause_resource_all".as_ptr()).as_ref()
            {
                std::mem::transmute::<*const libc::c_void, extern "C" fn(libc::c_int) -> libc::c_int>(
                    pause,
                )(SOFTLY);
            }
        }
    }
}
