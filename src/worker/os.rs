//! Process control that the standard library does not offer.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

/// Has the kernel kill this process when the thread that started it ends.
pub(crate) fn die_with(parent: u32) {
    // SAFETY: this `prctl` only sets a flag on the calling thread.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
    }
    if std::os::unix::process::parent_id() != parent {
        exit_at_once();
    }
}

/// Runs no exit handler of the subject's.
pub(crate) fn exit_at_once() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}

fn set_close_on_exec(descriptor: RawFd, closes: bool) {
    // SAFETY: this only sets a flag on a descriptor.
    unsafe { libc::fcntl(descriptor, libc::F_SETFD, if closes { libc::FD_CLOEXEC } else { 0 }) };
}

/// Also marks the file as one that forked runners may share.
pub(crate) fn keep_open_in_children(file: &impl AsRawFd) {
    set_close_on_exec(file.as_raw_fd(), false);
}

/// True for a descriptor that this process opened in the usual way, and not one it inherited.
pub(crate) fn closes_on_exec(descriptor: RawFd) -> bool {
    // SAFETY: this only reads a flag.
    unsafe { libc::fcntl(descriptor, libc::F_GETFD) == libc::FD_CLOEXEC }
}

/// The child inherits `descriptors`, dies with this thread, and dumps no core.
pub(crate) fn prepare_child(command: &mut Command, descriptors: [RawFd; 2]) {
    let parent = std::process::id();
    let prepare = move || {
        descriptors.iter().for_each(|descriptor| set_close_on_exec(*descriptor, false));
        // SAFETY: the limit is a valid value.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        die_with(parent);
        Ok(())
    };
    // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
    unsafe { command.process_group(0).pre_exec(prepare) };
}

/// Has the kernel kill the child when the thread that starts it ends.
pub fn die_with_this_thread(command: &mut Command) {
    let parent = std::process::id();
    // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
    unsafe {
        command.pre_exec(move || {
            die_with(parent);
            Ok(())
        })
    };
}

/// Takes over a descriptor that [`prepare_child`] passed down. Call it once for each.
pub(crate) fn adopt(descriptor: RawFd) -> OwnedFd {
    set_close_on_exec(descriptor, true);
    // SAFETY: the parent opened it for this purpose, and nothing else here knows of it.
    unsafe { OwnedFd::from_raw_fd(descriptor) }
}

/// `leader` must not have been waited for, or its number could be another's by now.
pub(crate) fn kill_group(leader: u32) {
    // SAFETY: this only sends a signal.
    unsafe { libc::killpg(leader as libc::pid_t, libc::SIGKILL) };
}

/// Whether a child has ended. It is left to be waited for.
pub(crate) fn has_ended(child: u32) -> bool {
    // SAFETY: a zeroed `siginfo_t` is valid and writable.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        libc::waitid(libc::P_PID, child, &mut info, options) == 0 && info.si_signo != 0
    }
}

/// Returns the raw status.
pub(crate) fn wait_for(child: libc::pid_t) -> i32 {
    let mut status = 0;
    // SAFETY: `status` is writable.
    while unsafe { libc::waitpid(child, &mut status, 0) } == -1
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    status
}

/// The position of a socket that has something to read, or whose other end has closed.
pub(crate) fn first_readable<'a>(
    sockets: impl IntoIterator<Item = BorrowedFd<'a>>,
    within: Duration,
) -> Option<usize> {
    let entry =
        |fd: BorrowedFd<'_>| libc::pollfd { fd: fd.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let mut entries: Vec<libc::pollfd> = sockets.into_iter().map(entry).collect();
    // SAFETY: the entries are valid, and as many as is said.
    unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, within.as_millis() as _) };
    entries.iter().position(|entry| entry.revents != 0)
}

pub(crate) fn becomes_readable(socket: &impl AsFd, within: Duration) -> bool {
    first_readable([socket.as_fd()], within).is_some()
}
