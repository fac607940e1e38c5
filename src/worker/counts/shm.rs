//! `shm`: the bytes of System V and POSIX shared memory that the subject made, and that still exist.

use super::{Counted, Holding, Pulse};
use crate::meter::process;
use crate::worker::shared_memory::{self, SharedObjects};
use crate::worker::{folder, hooks};

/// An empty object still takes a name and the kernel's memory, so none counts for less than this.
const LEAST_BYTES: i64 = 4096;
const MOST_GROWTH: i64 = 1 << 30;
/// Linux allows 4,096 System V segments by default, for the whole machine.
const MOST_NEW_OBJECTS: i64 = 1024;

pub(super) struct Counter;

impl Counted for Counter {
    fn read(&self, _: &Pulse) -> Option<Holding> {
        let objects = SharedObjects::recording().filter(|_| hooks::are_installed())?;
        let mut holding = Holding::default();
        objects.for_each_existing(|_, bytes| {
            holding.amount = holding.amount.saturating_add(bytes.max(LEAST_BYTES));
            holding.items += 1;
        });
        Some(holding)
    }

    fn ceiling(&self, _: Holding, first_lap: Holding) -> Holding {
        let free =
            [folder::free_bytes(shared_memory::FOLDER.as_ref()), process::available_memory()];
        let room = free.into_iter().flatten().min().map_or(i64::MAX, |bytes| (bytes / 4) as i64);
        Holding {
            amount: first_lap.amount.saturating_add(room.min(MOST_GROWTH)),
            items: first_lap.items + MOST_NEW_OBJECTS,
        }
    }

    fn names(&self, _: &Pulse) -> Vec<String> {
        let mut names = Vec::new();
        if let Some(objects) = SharedObjects::recording() {
            objects.for_each_existing(|object, _| names.push(object.to_string()));
        }
        names
    }
}
