//! What the runs of one check have learnt of each request.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

#[derive(Default)]
struct Entry {
    /// How long it took the last time that it was read to its end.
    nanoseconds: AtomicU64,
    has_succeeded: AtomicBool,
}

pub(super) struct History(Vec<Entry>);

impl History {
    pub fn new(requests: usize) -> Self {
        Self((0..requests).map(|_| Entry::default()).collect())
    }

    pub fn note(&self, request: usize, time: Duration, is_good: bool) {
        self.0[request].nanoseconds.store(time.as_nanos() as u64, Relaxed);
        self.0[request].has_succeeded.fetch_or(is_good, Relaxed);
    }

    pub fn has_succeeded(&self, request: usize) -> bool {
        self.0[request].has_succeeded.load(Relaxed)
    }

    /// Whether it has succeeded, or has never been read to its end.
    pub fn may_work(&self, request: usize) -> bool {
        self.has_succeeded(request) || self.time_of(request).is_zero()
    }

    pub fn time_of(&self, request: usize) -> Duration {
        Duration::from_nanos(self.0[request].nanoseconds.load(Relaxed))
    }
}
