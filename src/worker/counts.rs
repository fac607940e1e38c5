//! The resources that are only counts: descriptors, threads and gauges.

use std::collections::BTreeSet;

use super::Declaration;
use super::enter;
use super::protocol::Stop;
use super::pulse::Pulse;
use crate::meter::process;
use crate::readings::{Actor, Change, Limit, Resource, Site};

/// More new threads than this end a run, well before a container's limit would.
const MOST_THREADS: i64 = 512;
const EXAMPLES: usize = 3;

struct Count {
    resource: Resource,
    /// The count before the setup. Gauges are taken as they are.
    base: i64,
    last: i64,
    limit: Option<(i64, Limit)>,
}

impl Count {
    /// The ledger numbers its sites from the bottom.
    fn site(&self) -> u32 {
        u32::MAX - self.resource.code()
    }

    fn record(&mut self, lap: u32, count: i64, changes: &mut Vec<Change>) {
        let amount = count - self.base;
        if std::mem::replace(&mut self.last, amount) != amount {
            changes.push(Change { site: self.site(), lap, amount, blocks: 0 });
        }
    }
}

pub(super) struct Counts<'a> {
    api: &'a Declaration,
    pulse: &'a Pulse,
    process: Vec<Count>,
    gauges: Vec<Count>,
    changes: Vec<Change>,
    described: BTreeSet<u32>,
}

fn read(resource: Resource) -> Option<i64> {
    let count = if resource == Resource::Fd {
        process::descriptor_count()
    } else {
        process::thread_count()
    };
    count.map(|count| count as i64)
}

impl<'a> Counts<'a> {
    pub fn new(api: &'a Declaration, meters: &[Resource], pulse: &'a Pulse) -> Self {
        let most_descriptors = process::descriptor_limit().min(1 << 16) as i64 * 7 / 8;
        let process = [Resource::Fd, Resource::Thread].into_iter().filter_map(|resource| {
            let base = read(resource).filter(|_| meters.contains(&resource))?;
            let limit = match resource {
                Resource::Fd => (most_descriptors - base, Limit::Descriptors),
                _ => (MOST_THREADS, Limit::Threads),
            };
            Some(Count { resource, base, last: 0, limit: Some(limit) })
        });
        let gauges = (0..api.calls.gauges.len() as u16).map(|index| Count {
            resource: Resource::Gauge(index),
            base: 0,
            last: 0,
            limit: None,
        });
        let (process, gauges) = (process.collect(), gauges.collect());
        Self { api, pulse, process, gauges, changes: Vec::new(), described: BTreeSet::new() }
    }

    /// Returns a limit that the next reading could pass. At its limit a leak would seem to level
    /// off.
    pub fn read_process(&mut self, lap: u32) -> Option<Limit> {
        let mut near_limit = None;
        for count in &mut self.process {
            let (before, Some(now)) = (count.last, read(count.resource)) else { continue };
            count.record(lap, now, &mut self.changes);
            // The gap between two readings at most doubles. What the first lap made is no trend.
            let next = count.last + 2 * (count.last - before);
            let is_near = |(most, _): &(i64, Limit)| lap > 1 && count.last > before && next > *most;
            near_limit = near_limit.or(count.limit.filter(is_near).map(|(_, limit)| limit));
        }
        near_limit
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
        for count in self.process.iter().chain(&self.gauges) {
            let id = count.site();
            if self.changes.iter().any(|change| change.site == id) && self.described.insert(id) {
                let (resource, actor) = (count.resource, Actor::Background);
                sites.push((id, Site { resource, actor, early: false, stack: Vec::new() }));
            }
        }
        changes.append(&mut self.changes);
    }

    /// What the newest descriptors are open on, or the newest threads are named.
    pub fn examples(&self, resource: Resource) -> Vec<String> {
        let all: Vec<String> = match resource {
            Resource::Fd => {
                let descriptors = process::descriptors().unwrap_or_default();
                let targets = descriptors.into_iter().filter_map(process::descriptor_target);
                // `pipe:[8123]` differs from the next pipe only in its number.
                let kind = |target: String| match target.split_once(":[") {
                    Some((kind @ ("pipe" | "socket"), _)) => format!("a {kind}"),
                    _ => target,
                };
                targets.map(kind).collect()
            }
            Resource::Thread => process::other_threads().iter().filter_map(|t| t.name()).collect(),
            _ => Vec::new(),
        };
        let newer_half = all.len() / 2;
        let distinct: BTreeSet<String> = all.into_iter().skip(newer_half).collect();
        distinct.into_iter().take(EXAMPLES).collect()
    }
}
