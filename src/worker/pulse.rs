//! Memory shared with the worker, through which the parent sees a runner that cannot answer.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::closed::ClosedLibraries;
use super::crash::CrashRecord;
use super::inherited::Inherited;
use super::shared_memory::SharedObjects;
use crate::readings::Actor;

#[derive(Default)]
#[repr(C)]
pub(crate) struct Pulse {
    /// Changes whenever a call begins or ends.
    pub beat: AtomicU32,
    actor: AtomicU32,
    pub lap: AtomicU32,
    /// The runner's process id, until it ends in good order.
    pub runner: AtomicU32,
    /// How a forked runner ended otherwise, or else how the worker did: one more than a raw status.
    pub status: AtomicU32,
    /// Set by the parent when time is up.
    pub cut: AtomicU32,
    /// The process that the keeper started: the worker, or a Cargo runner that wraps it.
    pub launched: AtomicU32,
    /// The process to which the kernel hands the subject's orphans.
    pub reaper: AtomicU32,
    /// The stack address at which the harness last called the subject.
    pub floor: AtomicUsize,
    pub closed: ClosedLibraries,
}

impl Pulse {
    /// Only one thread calls the subject at a time.
    pub fn set_actor(&self, actor: Option<Actor>) {
        self.actor.store(actor.map_or(0, Actor::code), Relaxed);
        self.beat.store(self.beat.load(Relaxed).wrapping_add(1), Relaxed);
    }

    pub fn actor(&self) -> Option<Actor> {
        Actor::from_code(self.actor.load(Relaxed))
    }
}

/// All that is shared. It holds only atomics, starts as zeros, and takes memory only where used.
#[repr(C)]
pub(crate) struct Shared {
    pub pulse: Pulse,
    pub inherited: Inherited,
    pub objects: SharedObjects,
    pub crash: CrashRecord,
}

pub(crate) struct SharedPulse(NonNull<Shared>);

// SAFETY: the memory holds only atomics.
unsafe impl Send for SharedPulse {}
// SAFETY: the memory holds only atomics.
unsafe impl Sync for SharedPulse {}

impl SharedPulse {
    /// New memory, and the file through which another process can map it.
    pub fn create() -> io::Result<(Self, File)> {
        // In a file on a full disk, the first write to a mapped page would raise SIGBUS.
        let file = File::from(memfd_create("leakproof", MemfdFlags::CLOEXEC)?);
        Ok((Self::map(&file)?, file))
    }

    pub fn map(file: &File) -> io::Result<Self> {
        file.set_len(size_of::<Shared>() as u64)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping touches no existing memory.
        let start = unsafe {
            mmap(ptr::null_mut(), size_of::<Shared>(), access, MapFlags::SHARED, file, 0)
        };
        NonNull::new(start?.cast()).map(Self).ok_or_else(|| io::ErrorKind::OutOfMemory.into())
    }

    pub fn shared(&self) -> &Shared {
        // SAFETY: the memory is mapped until `self` is dropped, and any bits are a valid `Shared`.
        unsafe { self.0.as_ref() }
    }

    /// Keeps the memory mapped for good, so that hooks and signal handlers can reach it.
    pub fn leak(self) -> &'static Shared {
        Box::leak(Box::new(self)).shared()
    }
}

impl Deref for SharedPulse {
    type Target = Pulse;

    fn deref(&self) -> &Pulse {
        &self.shared().pulse
    }
}

impl Drop for SharedPulse {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and nothing borrows from it any more.
        _ = unsafe { munmap(self.0.as_ptr().cast(), size_of::<Shared>()) };
    }
}
