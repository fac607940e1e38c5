//! Has the companion do something in Python, and waits for it no longer than is worth while.

use std::time::{Duration, Instant};

use super::companion::{self, Errand};
use super::python;
use crate::agent::protocol::TICK;
use crate::readings::{Clues, Named};

/// A call that keeps Python's lock for longer makes no garbage meanwhile, and may well be leaking.
pub(super) const LONGEST_WAIT_FOR_A_COLLECTION: Duration = Duration::from_secs(1);
const LONGEST_WAIT_FOR_NAMES: Duration = Duration::from_secs(20);

pub(super) fn collect_garbage() {
    if python::is_running() && !companion::is_busy() {
        companion::send(Errand::CollectGarbage);
    }
    wait_for_collection();
}

/// Waits for as long as the companion is at work, and not only waiting for Python's lock.
pub(super) fn wait_for_collection() {
    let mut before = companion::processor_time();
    while !wait_for_companion(LONGEST_WAIT_FOR_A_COLLECTION)
        && companion::processor_time() > before + TICK
    {
        before = companion::processor_time();
    }
}

/// In the middle of a collection, Python's objects cannot be told from other blocks.
pub(super) fn with_python_at_rest<R>(body: impl FnOnce() -> R) -> R {
    if python::is_running() && !companion::is_busy() {
        companion::send(Errand::HoldLock);
        wait_for_companion(LONGEST_WAIT_FOR_A_COLLECTION);
    }
    let result = body();
    companion::let_go();
    result
}

/// What Python calls the holder that each of these leads to. It is empty if Python does not say.
pub(super) fn name_holders(clues: &[Clues]) -> Vec<Option<Named>> {
    if companion::is_busy() {
        return Vec::new();
    }
    companion::exchange(python::question(clues));
    companion::send(Errand::RunScript);
    let answer = wait_for_companion(LONGEST_WAIT_FOR_NAMES).then(|| companion::exchange(None));
    answer.flatten().map(|answer| python::read_answer(&answer)).unwrap_or_default()
}

/// Returns whether it is done.
pub(super) fn wait_for_companion(patience: Duration) -> bool {
    let began = Instant::now();
    while companion::is_busy() && began.elapsed() < patience {
        std::thread::sleep((began.elapsed() / 4).min(Duration::from_millis(1)));
    }
    !companion::is_busy()
}
