//! What the runs of one check have learnt of each request.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::trace::Trace;

/// Even a server whose requests are quick gets this long to fall idle.
const LEAST_TIME: Duration = Duration::from_millis(20);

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

    /// The time in which a server should get through what is left of any request of this trace.
    pub fn time_for(&self, trace: &Trace) -> Duration {
        let times = trace.calls().map(|call| self.0[call.operation].nanoseconds.load(Relaxed));
        LEAST_TIME.max(Duration::from_nanos(times.max().unwrap_or(0)) * 2)
    }
}
