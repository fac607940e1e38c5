//! Whether a fork of a worker can stand for a new process.

use std::fs;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;

use super::inherited::{self, Inherited};
use super::{Declaration, Event, family, os};
use crate::meter::{self, process};

/// Shows that the code before the check left nothing that a fork would lack. Operations run only in
/// the forks, so none of them can start a thread here.
pub(super) struct Forks(());

impl Forks {
    /// The error says what was left.
    pub fn vet(own_threads: usize, socket: RawFd, inherited: &Inherited) -> Result<Self, String> {
        obstacle(own_threads, socket, inherited).map_or(Ok(Self(())), Err)
    }

    /// Returns as `fork` does. The subject's runtime is told outside the meter's lock, since it
    /// allocates.
    #[allow(unsafe_code)]
    pub fn runner(&self, api: &Declaration) -> i32 {
        _ = api.calls.notify(Event::BeforeFork);
        // SAFETY: `vet` has counted the threads.
        let child = unsafe { meter::fork_runner() };
        _ = api.calls.notify(if child == 0 {
            Event::AfterForkInChild
        } else {
            Event::AfterForkInParent
        });
        child
    }
}

/// A fork has none of the other threads, cannot wait for this process's children, and shares the
/// position of each open file. So the code before the check must have left none of these behind.
fn obstacle(own_threads: usize, socket: RawFd, inherited: &Inherited) -> Option<String> {
    if process::thread_count() != Some(own_threads) {
        return Some("a thread running".into());
    }
    if family::has_children() {
        return Some("a child process".into());
    }
    let Some(descriptors) = process::descriptors() else {
        return Some("descriptors that cannot be listed".into());
    };
    let is_users = |fd: &RawFd| *fd != socket && inherited::was_opened_here(*fd, inherited);
    let open = descriptors.into_iter().filter(is_users).find(|fd| !may_be_shared(*fd))?;
    Some(format!("{} open", fs::read_link(path_of(open)).unwrap_or_default().display()))
}

/// Whether it makes no difference that runs share the descriptor. Test runners hold `/dev/null` and
/// copies of the standard streams, and a log is written at its end wherever the position is.
fn may_be_shared(descriptor: RawFd) -> bool {
    let identity = |path: &str| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let own = identity(&path_of(descriptor));
    let mut harmless = [0, 1, 2].map(path_of).into_iter().chain(["/dev/null".into()]);
    own.is_some() && harmless.any(|path| identity(&path) == own) || os::only_appends(descriptor)
}

fn path_of(descriptor: RawFd) -> String {
    format!("/proc/self/fd/{descriptor}")
}

/// Some libraries, such as OpenBLAS, start threads when they are loaded, stop them before any fork,
/// and start them again when they are needed. One fork that does nothing gets those out of the way.
/// OpenMP, which PyTorch uses, has to be asked.
#[cfg(feature = "ffi")]
pub(crate) fn let_libraries_stop_their_threads() {
    if process::thread_count() != Some(1) {
        os::pause_openmp();
        os::fork_and_exit();
    }
}
