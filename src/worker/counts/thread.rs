//! `thread`: the threads of the process.

use super::{Counted, Holding, Pulse};
use crate::meter::process;

/// More new threads than this end a run, well before a container's limit would.
const MOST_THREADS: i64 = 512;

pub(super) struct Counter;

impl Counted for Counter {
    fn read(&self, _: &Pulse) -> Option<Holding> {
        process::thread_count().map(Holding::of)
    }

    fn ceiling(&self, start: Holding, _: Holding) -> Holding {
        Holding { amount: start.amount + MOST_THREADS, items: 0 }
    }

    fn names(&self, _: &Pulse) -> Vec<String> {
        process::other_threads().iter().filter_map(|thread| thread.name()).collect()
    }
}
