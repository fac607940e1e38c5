//! The meter in a server that is being checked. One process may serve many runs, each in an *epoch* of
//! its own, and every block belongs to the request that is in flight.

use std::sync::atomic::Ordering::Relaxed;

use super::context::{IN_FLIGHT, InMeter};
use super::detail::Detail;
use super::ledger::lock;
use super::{begin, hooks, resident, scan, slots};
use crate::readings::{Actor, Change};

/// Starts recording, on the thread that the program begins with. Nothing counts before an epoch.
pub(crate) fn start() {
    scan::remember_first_thread();
    resident::turn_off_huge_pages();
    hooks::take_over_clocks();
    slots::use_slots(true);
}

/// From now on only new blocks count. What follows is the setup, lap 0.
pub(crate) fn begin_epoch(detail: Detail) {
    slots::stop_using_slots();
    {
        let meter = InMeter::enter();
        let ledger = &mut *lock(&meter);
        for position in 0..ledger.recent.list.len() {
            let recent = ledger.recent.list[position];
            recent.filled().for_each(|index| ledger.take_over(recent, index));
        }
        // Blocks that were freed since the last reading are still charged to their sites.
        ledger.recent.charge(&mut ledger.sites, 0);
        ledger.sites.begin_epoch();
        (ledger.lap, ledger.usage) = (0, None);
    }
    begin::start(detail);
}

/// Charges what any thread allocates from now on to `actor`.
pub(crate) fn act_as(actor: Actor) {
    IN_FLIGHT.store(actor.code(), Relaxed);
}

/// The sites that have changed since the last reading. Lap `lap` ends with this.
pub(crate) fn read(lap: u32) -> Vec<Change> {
    lock(&InMeter::enter()).lap = lap;
    super::ledger::next_lap(true);
    // A process that joins a run late has had no first lap.
    if lap > 1 && slots::are_slots_used() {
        slots::use_slots(false);
    }
    super::ledger::take_changes()
}
