//! The variable that tells a new process that it is a worker, and where its parent can be reached.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::family::Member;
use super::os;
use crate::meter::WORKER_VARIABLE;

/// The exit status of a worker whose Cargo runner has cut it off from its parent.
pub(crate) const CUT_OFF: i32 = 113;

/// In a worker that preloads the engine, the variable that has what `LD_PRELOAD` was before.
pub(crate) const USERS_PRELOAD: &str = "LEAKPROOF_USERS_PRELOAD";

pub(crate) struct Invitation {
    parent: u32,
    socket: RawFd,
    /// Shows that the descriptor is still the socket, and not a file that took its number.
    socket_inode: u64,
    pulse: RawFd,
    /// Whether the worker is started through a Cargo runner.
    is_wrapped: bool,
    pub folder: PathBuf,
}

impl Invitation {
    pub fn new(
        socket: &UnixStream,
        pulse: &File,
        folder: &Path,
        is_wrapped: bool,
    ) -> io::Result<Self> {
        Ok(Self {
            parent: std::process::id(),
            socket: socket.as_raw_fd(),
            socket_inode: rustix::fs::fstat(socket)?.st_ino,
            pulse: pulse.as_raw_fd(),
            is_wrapped,
            folder: folder.to_owned(),
        })
    }

    /// The variable's name and value.
    pub fn variable(&self) -> (&'static OsStr, OsString) {
        let Self { parent, socket, socket_inode, pulse, is_wrapped, folder } = self;
        let mut value =
            OsString::from(format!("{parent},{socket},{socket_inode},{pulse},{is_wrapped},"));
        value.push(folder);
        (variable_name(), value)
    }

    /// The socket, the shared memory's file and the temporary folder, if this process is a worker.
    /// Only the first call gets them.
    #[allow(unsafe_code)]
    pub(super) fn accept() -> Option<(UnixStream, File, PathBuf)> {
        static HAS_BEEN_CALLED: AtomicBool = AtomicBool::new(false);
        if HAS_BEEN_CALLED.swap(true, Relaxed) {
            return None;
        }
        let invitation = Self::parse(&std::env::var_os(variable_name())?)?;
        let is_invited = is_first_of_its_program(invitation.parent);
        // A program that a worker starts inherits the variable too.
        if is_invited == Some(false) {
            return None;
        }
        let socket = fs::metadata(format!("/proc/self/fd/{}", invitation.socket));
        if is_invited.is_none() || !socket.is_ok_and(|it| it.ino() == invitation.socket_inode) {
            return if invitation.is_wrapped { os::exit_at_once_with(CUT_OFF) } else { None };
        }
        // SAFETY: the socket's inode shows that the parent's descriptors have reached this process,
        // where nothing else knows of them, and this line runs once.
        let (socket, pulse) =
            unsafe { (os::adopt(invitation.socket), os::adopt(invitation.pulse)) };
        Some((socket.into(), pulse.into(), invitation.folder))
    }

    fn parse(value: &OsStr) -> Option<Self> {
        let mut fields = value.as_bytes().splitn(6, |byte| *byte == b',');
        let mut text = || str::from_utf8(fields.next()?).ok();
        Some(Self {
            parent: text()?.parse().ok()?,
            socket: text()?.parse().ok()?,
            socket_inode: text()?.parse().ok()?,
            pulse: text()?.parse().ok()?,
            is_wrapped: text()?.parse().ok()?,
            folder: OsStr::from_bytes(fields.next()?).into(),
        })
    }
}

fn variable_name() -> &'static OsStr {
    OsStr::from_bytes(WORKER_VARIABLE.to_bytes())
}

/// Whether only other programs, such as a Cargo runner, stand between this process and a keeper,
/// which is a child of `parent`. `None` if it does not descend from `parent` as far as it can see.
fn is_first_of_its_program(parent: u32) -> Option<bool> {
    let program =
        |id: u32| fs::metadata(format!("/proc/{id}/exe")).ok().map(|it| (it.dev(), it.ino()));
    let mut ancestor = Member::read(std::os::unix::process::parent_id())?;
    while ancestor.parent != parent {
        if program(ancestor.id) == program(std::process::id()) {
            return Some(false);
        }
        ancestor = Member::read(ancestor.parent)?;
    }
    Some(true)
}
