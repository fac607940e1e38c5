//! A page shared with the worker, through which the parent sees a runner that cannot answer.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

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
    /// How a forked runner ended otherwise: one more than its raw status.
    pub status: AtomicU32,
    /// Set by the parent when time is up.
    pub cut: AtomicU32,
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

pub(crate) struct SharedPulse(NonNull<Pulse>);

// SAFETY: the page holds only atomics.
unsafe impl Send for SharedPulse {}

impl SharedPulse {
    pub fn map(file: &File) -> io::Result<Self> {
        file.set_len(size_of::<Pulse>() as u64)?;
        let (access, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: a new mapping touches no existing memory.
        let page = unsafe {
            libc::mmap(ptr::null_mut(), size_of::<Pulse>(), access, libc::MAP_SHARED, descriptor, 0)
        };
        let page = NonNull::new(page.cast()).filter(|_| page != libc::MAP_FAILED);
        page.map(Self).ok_or_else(io::Error::last_os_error)
    }
}

impl Deref for SharedPulse {
    type Target = Pulse;

    fn deref(&self) -> &Pulse {
        // SAFETY: the page is mapped until `self` is dropped, and any bits are a valid `Pulse`.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for SharedPulse {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<Pulse>()) };
    }
}
