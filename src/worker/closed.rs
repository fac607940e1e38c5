//! Which libraries the subject closed again after they had allocated.
//!
//! Their addresses mean nothing to LeakSanitizer, so its `<unknown module>` suppression covers them.
//! A runner notes them in its pulse, and the parent gathers them for the check.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::loaded;
use crate::readings::{Address, Site};

/// Never zero, and the same in a parent and its workers.
fn key(path: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    hasher.finish() | 1
}

/// The libraries that a runner's stacks have named so far.
#[derive(Default)]
pub(super) struct NamedLibraries(BTreeSet<u64>);

impl NamedLibraries {
    pub fn note_closed(&mut self, new_sites: &[(u32, Site)], closed: &ClosedLibraries) {
        let addresses = new_sites.iter().flat_map(|(_, site)| &site.stack);
        let paths = addresses.filter_map(|address| match address {
            Address::Native { module, .. } => module.as_deref(),
            Address::Python { .. } => None,
        });
        self.0.extend(paths.filter(|path| !path.is_empty()).map(key));
        if self.0.is_empty() {
            return;
        }
        let mut gone = self.0.clone();
        loaded::for_each(&mut |module| {
            _ = gone.remove(&key(&String::from_utf8_lossy(module.path)))
        });
        closed.0.iter().zip(gone).for_each(|(slot, key)| slot.store(key, Relaxed));
    }
}

/// The keys of the closed libraries, with zero in each place that is not used.
#[derive(Default)]
#[repr(C)]
pub(crate) struct ClosedLibraries([AtomicU64; 32]);

/// In the parent, the closed libraries of all the runs of one check. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct EverClosed(Arc<Mutex<BTreeSet<u64>>>);

impl EverClosed {
    /// Takes those of a run that has ended.
    pub fn collect(&self, of_run: &ClosedLibraries) {
        let keys = of_run.0.iter().map(|slot| slot.swap(0, Relaxed)).filter(|key| *key != 0);
        self.keys().extend(keys);
    }

    pub fn has(&self, path: &str) -> bool {
        self.keys().contains(&key(path))
    }

    fn keys(&self) -> MutexGuard<'_, BTreeSet<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
