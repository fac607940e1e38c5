//! Reads the meters of a watched process.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::companion;
use crate::agent::protocol::{NewSite, Tick};
use crate::meter::{self, process, watched};
use crate::readings::{Actor, Change, Resource, Site};

/// What comes from `/proc` is read only in one lap of so many.
const LAPS_BETWEEN_LOOKS: u32 = 4;
const DESCRIPTORS_SHOWN: usize = 3;

pub(super) struct Reader {
    /// The ledger's lap when this process began. A fork's ledger goes on from its parent's.
    before: u32,
    described: HashSet<u32>,
    counts: HashMap<Resource, i64>,
    next_look: u32,
}

impl Reader {
    pub fn new() -> Self {
        let (described, counts) = Default::default();
        Self { before: watched::lap() - 1, described, counts, next_look: 0 }
    }

    pub fn ledgers_lap(&self, lap: u32) -> u32 {
        self.before.saturating_add(lap)
    }

    pub fn tick(&mut self, lap: u32, is_reading: bool) -> Tick {
        let work = process::time_on_other_threads().saturating_sub(companion::processor_time());
        let mut tick = Tick { lap, is_reading, work, ..Tick::default() };
        if is_reading {
            self.read_sites(&mut tick);
        }
        watched::begin_lap(self.ledgers_lap(lap + 1));
        tick.live_bytes = meter::live_bytes_and_mappings().0;
        if is_reading && lap >= self.next_look {
            self.next_look = lap + LAPS_BETWEEN_LOOKS;
            self.read_counts(&mut tick);
        }
        tick
    }

    fn read_sites(&mut self, tick: &mut Tick) {
        tick.changes = watched::read();
        for change in &mut tick.changes {
            change.lap = tick.lap;
            let sampled_from = self.is_new(change.site).then(|| watched::sampled_from(change.site));
            let Some(sampled_from) = sampled_from else { continue };
            // All of a site's blocks may have been samples, so that it has never changed itself.
            let family = sampled_from.filter(|family| self.is_new(*family));
            let new = family.map(|id| (id, None)).into_iter().chain([(change.site, sampled_from)]);
            tick.sites.extend(new.map(|(id, sampled_from)| NewSite {
                id,
                site: meter::describe_site(id),
                sampled_from,
            }));
        }
    }

    fn is_new(&mut self, site: u32) -> bool {
        self.described.insert(site)
    }

    fn read_counts(&mut self, tick: &mut Tick) {
        // The process's own folder is empty once its first thread has ended.
        let resident = process::resident(rustix::thread::gettid().as_raw_pid() as u32);
        tick.resident_bytes = resident.map(|it| it.all);
        let private = resident.map(|it| it.private.saturating_sub(watched::own_resident_bytes()));
        let counts = [
            (Resource::Resident, private.map(|bytes| bytes as usize)),
            (Resource::Fd, process::descriptor_count()),
            (Resource::Thread, process::thread_count()),
        ];
        for (resource, amount) in counts {
            let Some(amount) = amount.map(|it| it as i64) else { continue };
            // The ledger numbers its sites from the bottom.
            let id = u32::MAX - resource.code();
            if self.is_new(id) {
                let (actor, stack) = (Actor::Background, Vec::new());
                let site = Site { resource, actor, early: false, stack };
                tick.sites.push(NewSite { id, site, sampled_from: None });
            }
            if self.counts.insert(resource, amount) != Some(amount) {
                tick.changes.push(Change { site: id, lap: tick.lap, amount, blocks: 0 });
            }
        }
    }
}

pub(super) fn newest_descriptors() -> Vec<String> {
    let mut names = process::descriptor_names();
    names.drain(..names.len() / 2);
    names.sort();
    names.dedup();
    names.truncate(DESCRIPTORS_SHOWN);
    names
}

/// How many laps lie between two collections of garbage, if the last one took `cost` in lap `lap`.
///
/// Collections get a fiftieth of the time. They get more, up to a fifth, while a short watch would
/// otherwise have too few readings.
pub(super) fn laps_between_collections(lap: u32, cost: Duration) -> u32 {
    let cost = cost.div_duration_f64(crate::agent::protocol::TICK);
    let affordable = ((cost * 50.0) as u32).min((lap / 12).max((cost * 4.0) as u32));
    affordable.max(lap / 256).max(2)
}
