//! The keeper: a process between the parent and a worker, which cleans up after that worker.
//!
//! It sleeps until the worker ends, the parent asks it to finish, or the parent dies. Then it kills
//! all that the worker started, and removes its shared memory and its temporary folder. The parent
//! could not do that itself after a `SIGKILL`.
//!
//! The keeper is a fork of the parent that never calls `exec`. Another thread may have held any lock
//! at the fork, so it only makes system calls, and never allocates.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, WaitOptions};

use crate::worker::pulse::{Shared, SharedPulse};
use crate::worker::{family, folder, os};

/// The parent's handle on a keeper.
pub(super) struct Keeper {
    child: Child,
    status: Option<ExitStatus>,
}

impl Keeper {
    /// Runs `command` under a new keeper. The worker inherits the descriptors in `passed`.
    pub fn spawn(
        mut command: Command,
        passed: Vec<RawFd>,
        pulse: &Arc<SharedPulse>,
        folder: &Path,
    ) -> io::Result<Self> {
        let (parent, pulse) = (std::process::id(), Arc::clone(pulse));
        let folder = CString::new(folder.as_os_str().as_bytes())?;
        let divide = move || divide(parent, &passed, pulse.shared(), &folder);
        // SAFETY: `divide` only makes system calls, which is allowed between fork and exec.
        let child =
            unsafe { command.process_group(0).pre_exec(divide) }.spawn().map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("{}: {error}", command.get_program().display()),
                )
            })?;
        Ok(Self { child, status: None })
    }

    #[cfg(feature = "cli")]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Whether the worker has ended, and all that it left is gone.
    pub fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let keeper = WaitId::Pid(Pid::from_child(&self.child));
        self.status.is_some() || !matches!(process::waitid(keeper, options), Ok(None))
    }

    /// Ends the worker, and returns the keeper's own status once it has cleaned up.
    pub fn finish(&mut self) -> ExitStatus {
        if !self.has_ended() {
            // A stopped keeper would never see the request.
            for signal in [Signal::TERM, Signal::CONT] {
                _ = process::kill_process(Pid::from_child(&self.child), signal);
            }
        }
        *self.status.get_or_insert_with(|| self.child.wait().unwrap_or_default())
    }
}

/// Forks. This process stays behind as the keeper, and the new one returns to become the worker.
fn divide(parent: u32, passed: &[RawFd], shared: &Shared, folder: &CStr) -> io::Result<()> {
    // SAFETY: the sets are valid. No handler of the parent's runs once all signals are blocked.
    let (mask, on_child) = unsafe {
        let (mut all, mut mask) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut mask);
        (mask, libc::signal(libc::SIGCHLD, libc::SIG_DFL))
    };
    process::set_parent_process_death_signal(Some(Signal::TERM))?;
    if parent_id() != parent {
        folder::remove(folder);
        os::exit_at_once();
    }
    family::adopt_orphans(&shared.pulse);
    let keeper = std::process::id();
    // SAFETY: with only this flag, `clone` is a `fork` that runs none of the program's fork handlers.
    let worker = unsafe {
        libc::syscall(libc::SYS_clone, libc::SIGCHLD as usize, 0usize, 0usize, 0usize, 0usize)
    };
    if worker < 0 {
        return Err(io::Error::last_os_error());
    }
    if let Some(worker) = Pid::from_raw(worker as i32) {
        keep(worker, shared, folder);
    }
    os::die_with(keeper);
    // In a group of its own, the subject cannot signal the keeper by accident.
    process::setpgid(None, None)?;
    shared.pulse.launched.store(std::process::id(), Relaxed);
    shared.inherited.note_before_exec();
    passed.iter().for_each(|descriptor| os::set_close_on_exec(*descriptor, false));
    forbid_core_dumps();
    // SAFETY: this puts back what the parent had, as far as `exec` would keep it.
    unsafe {
        if on_child == libc::SIG_IGN {
            libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
    }
    Ok(())
}

/// Where `core_pattern` is a pipe, the kernel ignores a limit of 0, but takes 1 to mean no dump. One
/// byte is also too little for a core in a file. If the hard limit is 0, it has to stay so.
fn forbid_core_dumps() {
    _ = process::setrlimit(Resource::Core, Rlimit { current: Some(1), maximum: Some(1) });
}

fn keep(worker: Pid, shared: &Shared, folder: &CStr) -> ! {
    close_all_descriptors();
    while !has_ended(worker) && next_signal() != libc::SIGTERM {}
    // The worker has not been waited for, so its id is still its own, and so is its group's.
    _ = process::kill_process_group(worker, Signal::KILL);
    _ = process::kill_process(worker, Signal::KILL);
    let status = family::wait_for(worker.as_raw_nonzero().get());
    _ = shared.pulse.status.compare_exchange(0, status as u32 + 1, Relaxed, Relaxed);
    family::end_descendants();
    shared.objects.remove_all();
    folder::remove(folder);
    os::exit_at_once()
}

/// A copy of a socket or a pipe here would keep its other end from seeing it closed.
fn close_all_descriptors() {
    // SAFETY: the keeper uses none of the descriptors that it inherited.
    let close = |descriptor: u32| _ = unsafe { libc::close(descriptor as RawFd) };
    // SAFETY: as above.
    if unsafe { libc::syscall(libc::SYS_close_range, 0usize, u32::MAX as usize, 0usize) } != 0 {
        // Before Linux 5.9 they are closed one by one, once the listing no longer needs its own.
        let mut highest = 0;
        family::for_each_number(format_args!("/proc/self/fd"), |it| highest = highest.max(it));
        (0..=highest).for_each(close);
    }
}

/// Waits for the orphans that have ended, and leaves the worker to be waited for.
fn has_ended(worker: Pid) -> bool {
    loop {
        // SAFETY: a zeroed `siginfo_t` is valid and writable, and keeps an id of 0 if none has ended.
        let ended = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
            info.si_pid()
        };
        match Pid::from_raw(ended) {
            Some(orphan) if orphan != worker => {
                _ = process::waitpid(Some(orphan), WaitOptions::empty())
            }
            ended => return ended.is_some(),
        }
    }
}

/// Sleeps until a child ends or the keeper is asked to finish.
fn next_signal() -> i32 {
    // SAFETY: the set is valid, and both signals are blocked.
    unsafe {
        let mut awaited = std::mem::zeroed();
        libc::sigemptyset(&mut awaited);
        libc::sigaddset(&mut awaited, libc::SIGCHLD);
        libc::sigaddset(&mut awaited, libc::SIGTERM);
        libc::sigwaitinfo(&awaited, ptr::null_mut())
    }
}
