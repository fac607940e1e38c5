//! Tells the descriptors that a worker was born with from those that the user's code opened.
//!
//! The close-on-exec flag alone cannot, since `fopen`, `pipe` and `socket` in C leave it unset.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{family, os};

/// The descriptors that leakproof opened itself, and that forked runners may share.
pub(super) static SHAREABLE: Inherited = Inherited([const { AtomicU64::new(0) }; 16]);

/// A set of descriptors. One above 1,023 is never in it, which only costs a check some speed.
#[repr(C)]
pub(crate) struct Inherited([AtomicU64; 16]);

impl Inherited {
    pub(super) fn insert(&self, descriptor: RawFd) {
        if let Some(word) = self.0.get(descriptor as usize / 64) {
            word.fetch_or(1 << (descriptor % 64), Relaxed);
        }
    }

    fn contains(&self, descriptor: RawFd) -> bool {
        let word = self.0.get(descriptor as usize / 64).map_or(0, |word| word.load(Relaxed));
        word >> (descriptor % 64) & 1 == 1
    }

    /// Takes in the descriptors that will survive this process's `exec`. It does not allocate.
    pub fn note_before_exec(&self) {
        family::for_each_number(format_args!("/proc/self/fd"), |descriptor| {
            if os::closes_on_exec(descriptor as RawFd) == Some(false) {
                self.insert(descriptor as RawFd);
            }
        });
    }
}

pub(super) fn was_opened_here(descriptor: RawFd, inherited: &Inherited) -> bool {
    os::closes_on_exec(descriptor).is_some_and(|closes| {
        closes || !inherited.contains(descriptor) && !SHAREABLE.contains(descriptor)
    })
}
