//! Lists and removes folders without allocating, so that the keeper can do it too.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags, RawDir};
use rustix::io::Errno;

/// Each level of a tree takes a buffer on the stack.
const DEEPEST: u32 = 128;

pub(crate) fn for_each_name(folder: BorrowedFd<'_>, mut visit: impl FnMut(&CStr)) {
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        if ![c".", c".."].contains(&entry.file_name()) {
            visit(entry.file_name());
        }
    }
}

/// Removes a file, or a folder with all that is in it. A link is removed, and never followed.
pub(crate) fn remove(path: &CStr) {
    remove_within(fs::CWD, path, DEEPEST);
}

fn remove_within(parent: BorrowedFd<'_>, name: &CStr, levels: u32) {
    if fs::unlinkat(parent, name, AtFlags::empty()) != Err(Errno::ISDIR) || levels == 0 {
        return;
    }
    // The subject may have made the folder read-only.
    _ = fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty());
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    if let Ok(folder) = fs::openat(parent, name, flags, Mode::empty()) {
        for_each_name(folder.as_fd(), |name| remove_within(folder.as_fd(), name, levels - 1));
    }
    _ = fs::unlinkat(parent, name, AtFlags::REMOVEDIR);
}

/// The room that is left on the file system that holds a folder. `None` if it sets no limit.
pub(super) fn free_bytes(folder: &Path) -> Option<u64> {
    let system = fs::statvfs(folder).ok().filter(|system| system.f_blocks > 0)?;
    Some(system.f_bavail.saturating_mul(system.f_frsize))
}
