//! The list of the shared memory that a run has made.
//!
//! Such memory has no owner that the kernel could name, and outlives the process. So the hooks enter
//! each new object here, in memory that the keeper sees too. Nothing here allocates or takes a lock.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

/// Where Linux keeps POSIX objects.
pub(super) const FOLDER: &str = "/dev/shm";
/// The folder, a slash, the longest name of a file, and a zero.
const PATH_BYTES: usize = FOLDER.len() + 257;
/// Several times as many objects as a run may leave.
const SLOTS: usize = 8192;

const FREE: u32 = 0;
/// One thread is reading or writing the slot.
const CLAIMED: u32 = 1;
const FILLED: u32 = 2;

static RECORDING: OnceLock<&'static SharedObjects> = OnceLock::new();

/// One object. Its inode or its creator tells it from a later one with the same name or id.
pub(super) enum Object<'a> {
    Posix { path: &'a CStr, inode: u64 },
    SystemV { id: i32, creator: u32 },
}

impl Object<'_> {
    /// `None` once it is gone. A segment that was removed lasts as long as it is attached.
    fn bytes(&self) -> Option<i64> {
        match *self {
            Self::Posix { path, inode } => {
                rustix::fs::lstat(path).ok().filter(|it| it.st_ino == inode).map(|it| it.st_size)
            }
            // SAFETY: a zeroed `shmid_ds` is valid and writable.
            Self::SystemV { id, creator } => unsafe {
                let mut segment: libc::shmid_ds = std::mem::zeroed();
                let exists = libc::shmctl(id, libc::IPC_STAT, &mut segment) == 0;
                (exists && segment.shm_cpid as u32 == creator).then_some(segment.shm_segsz as i64)
            },
        }
    }

    fn remove(&self) {
        match *self {
            Self::Posix { path, .. } => _ = rustix::fs::unlink(path),
            Self::SystemV { id, .. } => {
                // SAFETY: `IPC_RMID` takes no buffer.
                unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
            }
        }
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Posix { path, .. } => {
                f.write_str(path.to_string_lossy().trim_start_matches(FOLDER))
            }
            Self::SystemV { id, .. } => write!(f, "System V segment {id}"),
        }
    }
}

#[repr(C)]
struct Slot {
    state: AtomicU32,
    creator: AtomicU32,
    /// The inode, or the segment's id.
    number: AtomicU64,
    /// Empty for a segment.
    path: [AtomicU8; PATH_BYTES],
}

impl Slot {
    fn claim(&self, from: u32) -> bool {
        self.state.compare_exchange(from, CLAIMED, Acquire, Relaxed).is_ok()
    }

    /// Visits the slot's object with its size, or frees the slot if the object is gone.
    fn visit(&self, visit: impl FnOnce(&Object<'_>, i64)) {
        if !self.claim(FILLED) {
            return;
        }
        let mut path = [0; PATH_BYTES];
        let stored = self.path.iter().map(|byte| byte.load(Relaxed)).take_while(|byte| *byte != 0);
        path.iter_mut().zip(stored).for_each(|(to, byte)| *to = byte);
        let number = self.number.load(Relaxed);
        let object = match CStr::from_bytes_until_nul(&path) {
            Ok(path) if !path.is_empty() => Object::Posix { path, inode: number },
            _ => Object::SystemV { id: number as i32, creator: self.creator.load(Relaxed) },
        };
        let bytes = object.bytes();
        self.state.store(if bytes.is_some() { FILLED } else { FREE }, Release);
        if let Some(bytes) = bytes {
            visit(&object, bytes);
        }
    }
}

#[repr(C)]
pub(crate) struct SharedObjects {
    /// How many slots have been tried. They are used in turn, round and round.
    tried: AtomicUsize,
    slots: [Slot; SLOTS],
}

impl SharedObjects {
    /// Has the hooks of this process and its forks enter new objects here.
    pub(super) fn start_recording(&'static self) {
        RECORDING.get_or_init(|| self);
    }

    /// `None` outside a worker, and before it has come to its check.
    pub(super) fn recording() -> Option<&'static Self> {
        RECORDING.get().copied()
    }

    /// Enters the object that `shm_open` has just made under `name`.
    #[cfg(c_hooks)]
    pub(super) fn add_posix(&self, name: &CStr, inode: u64) {
        let name = name.to_bytes().iter().copied().skip_while(|byte| *byte == b'/');
        self.add(inode, FOLDER.bytes().chain([b'/']).chain(name));
    }

    /// Enters the segment that `shmget` has just made.
    #[cfg(c_hooks)]
    pub(super) fn add_system_v(&self, id: i32) {
        self.add(id as u64, std::iter::empty());
    }

    #[cfg(c_hooks)]
    fn add(&self, number: u64, path: impl Iterator<Item = u8>) {
        let mut turns = (0..SLOTS).map(|_| &self.slots[self.tried.fetch_add(1, Relaxed) % SLOTS]);
        let free = turns.find(|slot| {
            slot.visit(|_, _| ());
            slot.claim(FREE)
        });
        let Some(slot) = free else { return };
        slot.creator.store(std::process::id(), Relaxed);
        slot.number.store(number, Relaxed);
        slot.path.iter().zip(path.chain([0])).for_each(|(to, byte)| to.store(byte, Relaxed));
        slot.state.store(FILLED, Release);
    }

    fn used_slots(&self) -> &[Slot] {
        &self.slots[..self.tried.load(Relaxed).min(SLOTS)]
    }

    pub(super) fn for_each_existing(&self, mut visit: impl FnMut(&Object<'_>, i64)) {
        self.used_slots().iter().for_each(|slot| slot.visit(&mut visit));
    }

    /// Removes every object that is left. The run and all its descendants must have ended.
    pub fn remove_all(&self) {
        for slot in self.used_slots() {
            // The run may have been killed while it looked at the slot.
            _ = slot.state.compare_exchange(CLAIMED, FILLED, Relaxed, Relaxed);
            slot.visit(|object, _| object.remove());
            slot.state.store(FREE, Relaxed);
        }
        self.tried.store(0, Relaxed);
    }
}
