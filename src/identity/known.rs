//! The sites of the findings so far, so that the search can look past them.

use std::collections::HashSet;

use super::Group;
use crate::readings::{Readings, Site};

struct Entry {
    roots: HashSet<Site>,
    /// What leaks along with the roots. Where no root leaks, these are open again: a buffer that
    /// is lost with its tensor may also be lost by itself.
    members: HashSet<Site>,
    /// The operations that release it. What grows in spite of one is another finding.
    releasers: Vec<usize>,
}

impl Entry {
    fn applies_to(&self, readings: &Readings) -> bool {
        !self.releasers.iter().any(|releaser| readings.looped.contains(releaser))
    }
}

#[derive(Default)]
pub(crate) struct Known {
    entries: Vec<Entry>,
}

pub(crate) fn sites_of(readings: &Readings, ids: &[u32]) -> HashSet<Site> {
    ids.iter().map(|id| readings.site(*id).clone()).collect()
}

impl Known {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn add(&mut self, roots: HashSet<Site>, members: HashSet<Site>, releasers: Vec<usize>) {
        self.entries.push(Entry { roots, members, releasers });
    }

    /// The operations that are known to release growth at these sites.
    pub fn releasers_of(&self, sites: &HashSet<Site>) -> Vec<usize> {
        let same = self.entries.iter().filter(|entry| !entry.roots.is_disjoint(sites));
        same.flat_map(|entry| entry.releasers.clone()).collect()
    }

    /// If the group is held by a known leak, makes it part of that one.
    pub fn absorb(&mut self, readings: &Readings, group: &Group) -> bool {
        let holds = |entry: &&mut Entry| {
            entry.applies_to(readings)
                && group.roots.iter().any(|id| entry.roots.contains(readings.site(*id)))
        };
        let entry = self.entries.iter_mut().find(holds);
        entry.map(|entry| entry.members.extend(sites_of(readings, &group.sites))).is_some()
    }

    fn present<'a>(&'a self, readings: &'a Readings) -> impl Iterator<Item = &'a Entry> {
        let sites = || readings.sites.values().map(|(site, _)| site).filter(|site| !site.early);
        self.entries.iter().filter(move |entry| {
            entry.applies_to(readings) && sites().any(|site| entry.roots.contains(site))
        })
    }

    pub fn shows_in(&self, readings: &Readings) -> bool {
        self.present(readings).next().is_some()
    }

    /// Accepts the sites of a run that no finding accounts for.
    pub fn filter<'a>(&'a self, readings: &'a Readings) -> impl Fn(&Site) -> bool + 'a {
        let present: Vec<&Entry> = self.present(readings).collect();
        move |site| !present.iter().any(|e| e.roots.contains(site) || e.members.contains(site))
    }
}
