//! Gathers the growing sites of one run into groups, one for each thing that leaks.
//!
//! A leaked object is seldom one block. What it points to is part of the same leak, and so is a
//! descriptor or a thread that goes with it.

use std::collections::BTreeMap;

use super::Symbols;
use crate::identity::Group;
use crate::readings::SiteScan;
use crate::readings::{Readings, Resource, Site};
use crate::verdict::{Rise, Trend, explains_resident, rate};

/// Sets of sites, each named by one of its members.
struct Sets(BTreeMap<u32, u32>);

impl Sets {
    fn find(&self, mut site: u32) -> u32 {
        while let Some(&above) = self.0.get(&site).filter(|above| **above != site) {
            site = above;
        }
        site
    }

    fn join(&mut self, a: u32, b: u32) {
        let (a, b) = (self.find(a), self.find(b));
        self.0.insert(a.max(b), a.min(b));
    }
}

/// The groups in which something grows steadily, largest first. Sites that `is_allowed` accepts are
/// kept apart from a neighbour or an owner that it does not, so that an allowance hides neither.
pub(crate) fn groups(
    readings: &Readings,
    laps: u32,
    rises: &[Rise],
    scans: &BTreeMap<u32, SiteScan>,
    symbols: &mut Symbols,
    is_allowed: impl Fn(&Site, &mut Symbols) -> bool,
) -> Vec<Group> {
    let steady = || rises.iter().filter(|rise| rise.trend == Trend::Steady);
    let steady_sites: Vec<u32> = steady().flat_map(|rise| rise.sites.clone()).collect();
    let mut sets = Sets(steady_sites.iter().chain(scans.keys()).map(|id| (*id, *id)).collect());
    for rise in steady() {
        rise.sites.iter().for_each(|site| sets.join(*site, rise.sites[0]));
    }
    // A loop that the compiler unrolled has several sites for one line.
    let mut lines = BTreeMap::new();
    for &id in steady_sites.iter().filter(|id| !readings.site(**id).stack.is_empty()) {
        let site = readings.site(id);
        let stack: Vec<String> =
            symbols.stack(&site.stack).iter().map(ToString::to_string).collect();
        sets.join(id, *lines.entry((site.resource, site.actor, stack)).or_insert(id));
    }
    // An object with several growing buffers, such as a table and its index, is one leak.
    let mut buffers = BTreeMap::new();
    for (&site, scan) in scans {
        let is_named = is_allowed(readings.site(site), symbols);
        if !is_named || is_allowed(readings.site(scan.owner), symbols) {
            sets.join(site, scan.owner);
        }
        if let Some(holder) = scan.path.as_ref().and_then(|path| path.holder)
            && scan.owner == site
            && rate(readings.series(site), laps).blocks == 0.0
        {
            let object = (holder, readings.site(site).actor, is_named);
            sets.join(site, *buffers.entry(object).or_insert(site));
        }
    }
    let mut members: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    sets.0.keys().for_each(|site| members.entry(sets.find(*site)).or_default().push(*site));

    let size = |sites: &[u32]| rate(&readings.sum(sites), laps).amount;
    let mut groups: Vec<Group> = members
        .into_values()
        .filter_map(|sites| {
            let owns = |site: &u32| scans.get(site).is_none_or(|scan| scan.owner == *site);
            let mut roots: Vec<u32> =
                sites.iter().copied().filter(|s| steady_sites.contains(s)).collect();
            if roots.iter().any(owns) {
                roots.retain(owns);
            }
            let shows_best = |site: &u32| {
                let has_stack = !readings.site(*site).stack.is_empty();
                (has_stack, scans.contains_key(site), readings.series(*site).at(laps).amount)
            };
            let head = roots.iter().copied().max_by_key(shows_best)?;
            let is_lost = scans.get(&head).is_some_and(SiteScan::is_lost);
            Some(Group { sites, roots, head, is_lost })
        })
        .collect();
    groups.sort_by(|a, b| size(&b.sites).total_cmp(&size(&a.sites)));
    attach_resident(readings, laps, &mut groups);
    attach_counts(readings, laps, &mut groups);
    groups
}

/// Touched pages join the memory that has come to grow with them, as a buffer does once it has
/// outgrown what was reserved for it.
fn attach_resident(readings: &Readings, laps: u32, groups: &mut Vec<Group>) {
    let resource = |group: &Group| readings.site(group.head).resource;
    let Some(pages) = groups.iter().position(|it| resource(it) == Resource::Resident) else {
        return;
    };
    let site = groups[pages].head;
    let is_owner = |group: &Group| {
        resource(group).is_memory()
            && explains_resident(&readings.sum(&group.sites), readings.series(site), laps)
    };
    if let Some(owner) = groups.iter().position(is_owner) {
        groups[owner].sites.push(site);
        groups.remove(pages);
    }
}

/// A descriptor or a child process joins the memory that accumulates one for one with it. A thread
/// takes that with it too, and all that is still reachable, since threads hold so much.
fn attach_counts(readings: &Readings, laps: u32, groups: &mut Vec<Group>) {
    let resource = |group: &Group| readings.site(group.head).resource;
    let per_lap = |group: &Group| {
        let rate = rate(readings.series(group.head), laps);
        if resource(group).is_memory() { rate.blocks } else { rate.amount }
    };
    for counted in [Resource::Fd, Resource::Process] {
        let Some(items) = groups.iter().position(|group| resource(group) == counted) else {
            continue;
        };
        let count = per_lap(&groups[items]);
        let is_owner = |group: &Group| resource(group).is_memory() && per_lap(group) == count;
        if let Some(owner) = groups.iter().position(is_owner) {
            let site = groups[items].head;
            groups[owner].sites.push(site);
            groups.remove(items);
        }
    }
    if let Some(position) = groups.iter().position(|group| resource(group) == Resource::Thread) {
        let mut threads = groups.remove(position);
        let count = per_lap(&threads);
        let goes_with_it = |group: &mut Group| match resource(group) {
            Resource::Gauge(_) => false,
            counted if !counted.is_memory() => per_lap(group) == count,
            _ => !group.is_lost || per_lap(group) == count,
        };
        threads.sites.extend(groups.extract_if(.., goes_with_it).flat_map(|group| group.sites));
        groups.insert(0, threads);
    }
}
