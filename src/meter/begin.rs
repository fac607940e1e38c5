//! Starts the counting, in each part of the meter that has to know.

use super::context::InMeter;
use super::detail::{Detail, Stacks};
use super::ledger::{forget_run, lock};
use super::usage::Usage;
use super::{clock, cpython, slots};

/// Starts counting. What follows is the setup, lap 0.
pub(crate) fn start(detail: Detail) {
    clock::start();
    lock(&InMeter::enter()).detail = Some(detail);
    if detail.stacks != Stacks::None {
        cpython::free_lists::turn_off();
    } else if !detail.for_scan {
        slots::use_slots(true);
    }
}

/// Stops counting, until the next [`start`].
pub(crate) fn finish() {
    slots::stop_using_slots();
    forget_run();
}

/// Counts for good, outside a worker.
#[cfg(feature = "criterion")]
pub(crate) fn count_in_this_process() {
    if super::hooks::turn_on() {
        start(Detail::PLAIN);
    }
}

/// The usage on all threads since the last call, which is when counting starts anew.
pub(crate) fn take_usage() -> Usage {
    slots::stop_using_slots();
    cpython::free_lists::turn_off();
    lock(&InMeter::enter()).usage.replace(Usage::default()).unwrap_or_default()
}
