//! The resources that are only counts: those of the process, each in a file of its own, and gauges.

mod brk;
mod fd;
mod file;
mod process;
mod shm;
mod thread;

use std::collections::BTreeSet;

#[cfg(c_hooks)]
pub(super) use brk::note_move as note_move_of_break;

use super::Declaration;
use super::closed::NamedLibraries;
use super::enter;
use super::protocol::Stop;
use super::pulse::Pulse;
use crate::meter::touched::Resident;
use crate::readings::{Actor, Change, Limit, Reservation, Resource, Site};

const EXAMPLES: usize = 3;

/// How much of a resource the process holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Holding {
    /// What is reported: a number of things, or bytes.
    amount: i64,
    /// For a resource in bytes, the number of things that hold them. Only limits look at it.
    items: i64,
}

impl Holding {
    fn of(amount: usize) -> Self {
        Self { amount: amount as i64, items: 0 }
    }
}

/// How one resource is counted. Each file in `counts/` has a `Counter` that implements this.
trait Counted {
    /// `None` if it cannot be counted in this process. This is called very often, so it must be
    /// cheap for a subject that does not use the resource.
    fn read(&self, pulse: &Pulse) -> Option<Holding>;

    /// The most that a run may hold, given what it held at its start and after its first lap.
    fn ceiling(&self, start: Holding, first_lap: Holding) -> Holding;

    /// The name of each thing that is held, oldest first.
    fn names(&self, _: &Pulse) -> Vec<String> {
        Vec::new()
    }
}

macro_rules! list_counters {
    ($($variant:ident, $name:ident, $($wording:expr),*;)*) => {
        const COUNTERS: &[(Resource, &dyn Counted)] = &[$((Resource::$variant, &$name::Counter)),*];
    };
}
crate::__counted_resources!(list_counters);

/// The counted resources that can be read in this process, and that no gauge stands in for.
pub(super) fn meters(api: &Declaration, pulse: &Pulse) -> Vec<Resource> {
    let readable = COUNTERS.iter().filter(|(_, counter)| counter.read(pulse).is_some());
    let resident = Resident::can_be_read().then_some(Resource::Resident);
    let all = resident.into_iter().chain(readable.map(|(resource, _)| *resource));
    all.filter(|it| !api.schema.has_gauge_for(*it)).collect()
}

/// The last amount that was reported for one resource.
struct Count {
    resource: Resource,
    last: i64,
}

impl Count {
    /// The ledger numbers its sites from the bottom.
    fn site(&self) -> u32 {
        u32::MAX - self.resource.code()
    }

    fn record(&mut self, lap: u32, amount: i64, changes: &mut Vec<Change>) {
        if std::mem::replace(&mut self.last, amount) != amount {
            changes.push(Change { site: self.site(), lap, amount, blocks: 0 });
        }
    }
}

/// A resource of the process, as one run watches it.
struct Watched {
    count: Count,
    counter: &'static dyn Counted,
    start: Holding,
    first_lap: Holding,
    latest: Holding,
    /// Worked out when the resource first grows, which in most runs it never does.
    ceiling: Option<Holding>,
}

impl Watched {
    /// Takes in a reading, and says whether the next one could pass the ceiling.
    fn is_near_ceiling(&mut self, lap: u32, now: Holding) -> bool {
        let before = std::mem::replace(&mut self.latest, now);
        // What the setup and the first lap made is no trend.
        if lap <= 1 {
            self.first_lap = now;
        }
        if lap <= 1 || now == before {
            return false;
        }
        let most =
            *self.ceiling.get_or_insert_with(|| self.counter.ceiling(self.start, self.first_lap));
        could_pass(before.amount, now.amount, most.amount)
            || could_pass(before.items, now.items, most.items)
    }
}

/// The gap between two readings at most doubles.
pub(crate) fn could_pass(before: i64, now: i64, most: i64) -> bool {
    now > before && now.saturating_add((now - before).saturating_mul(2)) > most
}

pub(super) struct Counts<'a> {
    api: &'a Declaration,
    pulse: &'a Pulse,
    process: Vec<Watched>,
    have_changed: bool,
    resident: Option<(Count, Resident)>,
    gauges: Vec<Count>,
    changes: Vec<Change>,
    described: BTreeSet<u32>,
    libraries: NamedLibraries,
}

impl<'a> Counts<'a> {
    pub fn new(api: &'a Declaration, meters: &[Resource], pulse: &'a Pulse) -> Self {
        let metered = COUNTERS.iter().filter(|(resource, _)| meters.contains(resource));
        let process = metered.filter_map(|&(resource, counter)| {
            let (count, start) = (Count { resource, last: 0 }, counter.read(pulse)?);
            Some(Watched { count, counter, start, first_lap: start, latest: start, ceiling: None })
        });
        let gauges = (0..api.calls.gauges.len() as u16)
            .map(|index| Count { resource: Resource::Gauge(index), last: 0 });
        let resource = Resource::Resident;
        Self {
            api,
            pulse,
            process: process.collect(),
            have_changed: false,
            resident: meters
                .contains(&resource)
                .then(|| (Count { resource, last: 0 }, Resident::default())),
            gauges: gauges.collect(),
            changes: Vec::new(),
            described: BTreeSet::new(),
            libraries: NamedLibraries::default(),
        }
    }

    /// Returns a limit that the next reading could pass. At its limit a leak would seem to level
    /// off.
    pub fn read_process(&mut self, lap: u32) -> Option<Limit> {
        let mut near_limit = None;
        for watched in &mut self.process {
            let Some(now) = watched.counter.read(self.pulse) else { continue };
            self.have_changed |= now != watched.start;
            watched.count.record(lap, now.amount - watched.start.amount, &mut self.changes);
            if watched.is_near_ceiling(lap, now) {
                near_limit.get_or_insert(Limit::Counted(watched.count.resource));
            }
        }
        near_limit
    }

    pub fn have_ever_changed(&self) -> bool {
        self.have_changed
    }

    /// Whether the last reading found the process with what it had before the setup.
    pub fn are_as_at_the_start(&self) -> bool {
        self.process.iter().all(|watched| watched.latest == watched.start)
    }

    /// Returns the bytes that have been touched since the first reading, if one is due.
    pub fn read_resident(&mut self, lap: u32, is_last: bool) -> Option<i64> {
        let (count, resident) =
            self.resident.as_mut().filter(|_| Resident::is_due(lap, is_last))?;
        resident.read(lap).inspect(|bytes| count.record(lap, *bytes, &mut self.changes))
    }

    pub fn fullest_reservation(&mut self) -> Option<Reservation> {
        self.resident.as_mut()?.1.fullest()
    }

    pub fn read_gauges(&mut self, lap: u32) -> Result<(), Stop> {
        for (index, (count, gauge)) in (0..).zip(self.gauges.iter_mut().zip(&self.api.calls.gauges))
        {
            let mut now = 0;
            enter::enter(self.pulse, Actor::Gauge(index), &mut || now = gauge())?;
            // A count that went below zero has wrapped. Differences must not overflow.
            count.record(lap, (now as i64).clamp(i64::MIN / 4, i64::MAX / 4), &mut self.changes);
        }
        Ok(())
    }

    /// Hands over the changes since the last call, and the sites that are new in them.
    pub fn report(&mut self, sites: &mut Vec<(u32, Site)>, changes: &mut Vec<Change>) {
        self.libraries.note_closed(sites, &self.pulse.closed);
        let others = self.resident.iter().map(|(count, _)| count).chain(&self.gauges);
        for count in self.process.iter().map(|watched| &watched.count).chain(others) {
            let id = count.site();
            if self.changes.iter().any(|change| change.site == id) && self.described.insert(id) {
                let (resource, actor) = (count.resource, Actor::Background);
                sites.push((id, Site { resource, actor, early: false, stack: Vec::new() }));
            }
        }
        changes.append(&mut self.changes);
    }

    /// The names of some of the newest things that are held, such as the files that were left.
    pub fn examples(&self, resource: Resource) -> Vec<String> {
        let counter = COUNTERS.iter().find(|(counted, _)| *counted == resource);
        newest_examples(counter.map(|(_, counter)| counter.names(self.pulse)).unwrap_or_default())
    }
}

/// A few of the later ones among names that come oldest first.
pub(crate) fn newest_examples(all: Vec<String>) -> Vec<String> {
    let newer_half = all.len() / 2;
    let distinct: BTreeSet<String> = all.into_iter().skip(newer_half).collect();
    distinct.into_iter().take(EXAMPLES).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_run_stops_before_the_next_reading_could_pass_the_ceiling() {
        for (before, now, expected) in [
            (10, 20, false),
            (40, 60, false),
            (40, 61, true),
            (200, 200, false),
            (300, 200, false),
            (0, i64::MAX, true),
        ] {
            assert_eq!(super::could_pass(before, now, 100), expected, "{before} to {now}");
        }
    }
}
