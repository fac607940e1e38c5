//! `file`: the bytes in the worker's own temporary folder.

use super::{Counted, Holding, Pulse};
use crate::worker::folder;
use crate::worker::temporary::TemporaryFolder;

/// Each file, folder or link counts for this much beyond its length, so that empty ones show too.
const ENTRY_BYTES: i64 = 4096;
const MOST_GROWTH: i64 = 1 << 30;
/// Each reading looks at every entry, so a run with many more would crawl.
const MOST_NEW_ENTRIES: i64 = 8192;

pub(super) struct Counter;

impl Counted for Counter {
    fn read(&self, _: &Pulse) -> Option<Holding> {
        let mut holding = Holding::default();
        TemporaryFolder::adopted()?.for_each_entry(|_, entry| {
            let length = if entry.is_file() { entry.len() as i64 } else { 0 };
            holding.amount = holding.amount.saturating_add(length).saturating_add(ENTRY_BYTES);
            holding.items += 1;
        });
        Some(holding)
    }

    fn ceiling(&self, _: Holding, first_lap: Holding) -> Holding {
        let free = TemporaryFolder::adopted().and_then(|own| folder::free_bytes(own.path()));
        let room = free.map_or(i64::MAX, |bytes| (bytes / 4) as i64);
        Holding {
            amount: first_lap.amount.saturating_add(room.min(MOST_GROWTH)),
            items: first_lap.items + MOST_NEW_ENTRIES,
        }
    }

    fn names(&self, _: &Pulse) -> Vec<String> {
        let Some(own) = TemporaryFolder::adopted() else { return Vec::new() };
        let mut entries = Vec::new();
        own.for_each_entry(|path, entry| {
            let name = path.strip_prefix(own.path()).unwrap_or(path).display().to_string();
            entries.push((entry.modified().ok(), name));
        });
        entries.sort();
        entries.into_iter().map(|(_, name)| name).collect()
    }
}
