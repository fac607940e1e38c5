//! What another run must show, to have the same leak.

use std::collections::HashSet;

use super::known::sites_of;
use crate::readings::{Actor, Address, ClockStep, Readings, Site};
use crate::trace::Trace;
use crate::verdict::{SCREEN_LAPS, Trend, outlives_teardown, rate, steadily_growing, trend};

/// The sites of one run that grow because of one leak, by their numbers in that run.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub sites: Vec<u32>,
    /// The sites that are the group's identity: those that hold the others.
    pub roots: Vec<u32>,
    /// The largest of the roots.
    pub head: u32,
    pub is_lost: bool,
}

/// A [`Group`] in terms that hold in every run, so that it can be looked for in other traces.
#[derive(Clone)]
pub(crate) struct Leak {
    pub roots: HashSet<Site>,
    /// The roots, and all that grows with them.
    pub members: HashSet<Site>,
    /// Where the subject replaces a buffer by a larger one, if that is what grows. Which caller
    /// happens to fill it differs from run to run, and with it the site.
    regrown_at: Option<HashSet<Address>>,
    /// Whether it outlives the teardown. `None` for a counted resource, where one run cannot tell.
    pub is_leak: Option<bool>,
    pub is_lost: bool,
    /// The fewest laps in which it has been seen.
    pub shows_at: u32,
    /// The lap at which a first close run judged it. A last run must get at least as far.
    pub confirmed_at: u32,
    /// Operations that should have released this memory. The loop must call one of them, since the
    /// growth without them is already reported. For example, once `push` is known to grow until
    /// `clear` is called, growth in a loop of `push` and `clear` is a second finding.
    pub despite: Vec<usize>,
    /// How the clock was moved in the run that showed it, if it did not grow on the real clock. A
    /// timer then drives it, and other traces must move the clock in the same way to show it.
    pub clock_step: Option<ClockStep>,
}

impl Leak {
    /// `is_subjects` says whether an address is in the subject's own code, and not in an allocator
    /// or a standard library.
    pub fn of(
        group: &Group,
        (readings, laps): (&Readings, u32),
        mut is_subjects: impl FnMut(&Address) -> bool,
    ) -> Self {
        let (series, roots) = (readings.sum(&group.roots), sites_of(readings, &group.roots));
        let halves =
            std::iter::successors(Some(laps), |n| Some(n / 2).filter(|n| *n >= SCREEN_LAPS));
        let shows_at = halves.take_while(|n| trend(&series, *n) == Trend::Steady).last();
        let resource = readings.site(group.head).resource;
        let places =
            roots.iter().filter_map(|site| site.stack.iter().find(|at| is_subjects(at)).cloned());
        let is_buffer = resource.is_memory() && rate(&series, laps).blocks <= 0.0;
        Self {
            regrown_at: is_buffer.then(|| places.collect()),
            roots,
            members: sites_of(readings, &group.sites),
            is_leak: resource.goes_with_its_holder().then(|| outlives_teardown(&series, laps)),
            is_lost: group.is_lost,
            shows_at: shows_at.unwrap_or(laps),
            confirmed_at: laps,
            despite: Vec::new(),
            clock_step: None,
        }
    }

    /// From now on, growth in fewer laps than this does not count.
    pub fn demand(&mut self, laps: u32) {
        (self.shows_at, self.confirmed_at) = (laps, laps);
    }

    pub fn is_root(&self, site: &Site) -> bool {
        self.roots.contains(site) || self.regrows(site)
    }

    fn regrows(&self, site: &Site) -> bool {
        let is_there = |places: &HashSet<Address>| site.stack.iter().any(|at| places.contains(at));
        !site.early && self.regrown_at.as_ref().is_some_and(is_there)
    }

    /// The sites that the buffer had moved on from by this lap. A shorter run ends with it there.
    pub fn former_roots(&self, readings: &Readings, laps: u32) -> HashSet<Site> {
        let mut ids = readings.select(|site| self.regrows(site));
        ids.retain(|id| readings.series(*id).at(laps).blocks == 0);
        sites_of(readings, &ids)
    }

    /// Whether the site is a root, in one of the operations that the leak was seen in.
    pub fn is_own_root(&self, site: &Site) -> bool {
        self.is_root(site) && self.roots.iter().any(|root| root.actor == site.actor)
    }

    pub fn covers(&self, site: &Site) -> bool {
        self.is_root(site) || self.members.contains(site)
    }

    pub fn covers_part_of(&self, group: &Group, readings: &Readings) -> bool {
        group.sites.iter().any(|id| self.covers(readings.site(*id)))
    }

    pub fn allocates_in(&self, operation: usize) -> bool {
        self.roots.iter().any(|site| site.actor == Actor::Operation(operation as u16))
    }

    /// Whether the trace calls anything that could make the leak's blocks.
    pub fn is_within_reach(&self, trace: &Trace) -> bool {
        let calls = |operation: usize| trace.lap_calls().any(|call| call.operation == operation);
        let is_called = |site: &Site| match site.actor {
            Actor::Operation(index) => calls(index.into()),
            _ => !trace.lap().is_empty(),
        };
        self.roots.iter().any(is_called)
            && (self.despite.is_empty() || self.despite.iter().copied().any(calls))
    }

    /// The sites at which a run shows it, if it does at this lap.
    pub fn shown_in(&self, readings: &Readings, laps: u32) -> Option<Vec<u32>> {
        let sites = readings.select(|site| self.is_root(site));
        if trend(&readings.sum(&sites), laps) == Trend::Steady {
            return Some(sites);
        }
        // The buffer may have moved on from a root, to a site that only a longer run has.
        self.regrown_at.as_ref()?;
        steadily_growing(readings, laps).find(|all| all.iter().any(|site| sites.contains(site)))
    }
}
