//! What grows in one process, as findings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Rising;
use super::history::seconds;
use super::process::Process;
use crate::allow::{self, Allowance, Culprit};
use crate::explain::{Symbols, describe, groups};
use crate::identity::{Group, signature};
use crate::readings::{Metered, Readings, Resource, Root, Series, Site, SiteScan};
use crate::report::{Accumulation, Finding, Kind, Reachability, Sighting};
use crate::schema::Schema;
use crate::trace::Trace;
use crate::verdict::{Climb, Rise, Ruling, Stretch, Trend, rate};

/// Something that grows, and what that amounts to.
pub(super) struct Ruled {
    pub ruling: Ruling,
    pub finding: Finding,
    /// The positions of the allowances that name it.
    pub allowances: Vec<usize>,
}

pub(super) fn symbols_of<'a>(
    process: &Process,
    all: &'a mut BTreeMap<PathBuf, Symbols>,
) -> &'a mut Symbols {
    all.entry(process.executable()).or_insert_with_key(|executable| {
        let mut symbols = Symbols::default();
        symbols.host = Some(executable.clone());
        symbols
    })
}

/// A site that growth is laid to.
struct Grower {
    site: Site,
    series: Series,
    climb: Climb,
}

/// The sites that grow, and the scans of them. A scan's owner is always one of them.
fn growers(process: &Process) -> (BTreeMap<u32, Grower>, BTreeMap<u32, SiteScan>) {
    let (history, mut all, mut stand_ins) = (&process.history, BTreeMap::new(), BTreeMap::new());
    for growth in process.growing() {
        let sites = growth.sites(history);
        // Most blocks of a busy family have no stack, and may hold those that have one.
        stand_ins.extend(growth.families.iter().map(|family| (*family, sites[0].0)));
        for (id, series) in sites {
            let stack = history.stacks.get(&id).map(|stack| &stack.site);
            let site = stack.unwrap_or_else(|| &history.families[&id].site).clone();
            all.insert(id, Grower { site, series, climb: growth.climb });
        }
    }
    let among_them = |id: u32| {
        let family = history.stacks.get(&id).map_or(id, |stack| stack.family);
        all.contains_key(&id).then_some(id).or_else(|| stand_ins.get(&family).copied())
    };
    let mut proxies = BTreeMap::new();
    let scan_of = |&id: &u32| {
        let of_family = || process.scans.get(&history.stacks.get(&id)?.family);
        let scan = process.scans.get(&id).or_else(of_family)?;
        // An owner that has not been seen to grow still joins what it holds.
        let owner =
            among_them(scan.owner).unwrap_or_else(|| *proxies.entry(scan.owner).or_insert(id));
        let of_owner = process.scans.get(&scan.owner).filter(|_| owner == id && !scan.is_lost());
        let path = of_owner.and_then(|it| it.path.clone()).or_else(|| scan.path.clone());
        Some((id, SiteScan { site: id, owner, path, ..scan.clone() }))
    };
    let mut scans = all.keys().filter_map(scan_of).collect();
    join_by_container(&all, &mut scans);
    (all, scans)
}

/// The keys and the values of one dict are one leak, also if its table has not been seen to grow. The
/// largest of them stands in for the table.
fn join_by_container(growers: &BTreeMap<u32, Grower>, scans: &mut BTreeMap<u32, SiteScan>) {
    let container =
        |id: &u32| Some(scans.get(id)?.path.as_ref()?.named.as_ref()?.expression.clone());
    let mut owners: Vec<u32> = scans.values().map(|scan| scan.owner).collect();
    owners.sort_by_key(|id| {
        let Grower { series, climb, .. } = &growers[id];
        (climb.stands_out, series.at(climb.stretch.to).amount)
    });
    let containers =
        BTreeMap::from_iter(owners.iter().filter_map(|id| Some((*id, container(id)?))));
    let largest =
        BTreeMap::from_iter(owners.iter().filter_map(|id| Some((containers.get(id)?, *id))));
    for scan in scans.values_mut() {
        scan.owner = containers.get(&scan.owner).map_or(scan.owner, |it| largest[it]);
    }
}

pub(super) fn rulings(
    process: &Process,
    symbols: &mut Symbols,
    allowances: &[Allowance],
) -> Vec<Ruled> {
    let (growers, scans) = growers(process);
    let life = process.history.life(process.end);
    let was_a_job = life.was_a_job(process.history.families.values().map(|it| &it.series));
    let rule = |id: &u32| {
        // A few blocks may only be out of sight for a moment, in a pipe or in the kernel.
        let is_lost = scans.get(id).is_some_and(|it| it.is_lost() && it.lost_blocks > 2);
        life.rule(growers[id].climb, is_lost, was_a_job)
    };
    let owner = |id: &u32| scans.get(id).map_or(*id, |scan| scan.owner);
    // One leak is described over one stretch, which is that of the blocks that hold the others.
    let mut by_stretch: BTreeMap<Stretch, Vec<u32>> = BTreeMap::new();
    for id in growers.keys().filter(|id| rule(id).max(rule(&owner(id))) > Ruling::Nothing) {
        let leader = Some(owner(id)).filter(|it| rule(it) > Ruling::Nothing).unwrap_or(*id);
        by_stretch.entry(growers[&leader].climb.stretch).or_default().push(*id);
    }

    let mut all = Vec::new();
    for (stretch, ids) in by_stretch {
        let within = |id: &u32| {
            let Grower { site, series, .. } = &growers[id];
            (*id, (site.clone(), series.between(stretch.from, stretch.to)))
        };
        let sites = ids.iter().map(within).collect();
        let readings = Readings { laps: stretch.laps(), looped: Vec::new(), sites };
        let scan_of = |id: &u32| {
            let owner = Some(owner(id)).filter(|owner| ids.contains(owner)).unwrap_or(*id);
            Some((*id, SiteScan { owner, ..scans.get(id)?.clone() }))
        };
        let scans = ids.iter().filter_map(scan_of).collect();
        let rises: Vec<Rise> =
            ids.iter().map(|id| Rise { sites: vec![*id], trend: Trend::Steady }).collect();
        let is_allowed = |site: &Site, symbols: &mut Symbols| {
            !allowances.is_empty()
                && allow::judge(allowances, &culprit(symbols, site, 0.0)).is_some()
        };
        for group in groups(&readings, readings.laps, &rises, &scans, symbols, is_allowed) {
            let seen = Witness { process, stretch, readings: &readings, scans: &scans };
            let mut finding = seen.finding(symbols, &group);
            let per_second = finding.growth.as_ref().and_then(|it| it.per_second).unwrap_or(0.0);
            let culprit = culprit(symbols, readings.site(group.head), per_second);
            finding.allowance = allow::judge(allowances, &culprit);
            all.push(Ruled {
                ruling: group.sites.iter().map(rule).max().unwrap_or(Ruling::Nothing),
                allowances: (0..allowances.len())
                    .filter(|at| allowances[*at].matches(&culprit))
                    .collect(),
                finding,
            });
        }
    }
    all
}

/// An allowance's cap is taken to be per second.
fn culprit(symbols: &mut Symbols, site: &Site, per_second: f64) -> Culprit {
    Culprit {
        stack: symbols.whole_stack(&site.stack),
        allocator: symbols.allocator(&site.stack),
        operations: Vec::new(),
        per_lap: per_second,
    }
}

/// What one process showed in one stretch.
struct Witness<'a> {
    process: &'a Process,
    stretch: Stretch,
    readings: &'a Readings,
    scans: &'a BTreeMap<u32, SiteScan>,
}

impl Witness<'_> {
    fn finding(&self, symbols: &mut Symbols, group: &Group) -> Finding {
        let Self { process, stretch, readings, scans } = *self;
        let has_stack = |id: &&u32| !readings.site(**id).stack.is_empty();
        let size = |id: &&u32| rate(readings.series(**id), readings.laps).amount as i64;
        let largest = *group.sites.iter().filter(has_stack).max_by_key(size).unwrap_or(&group.head);
        let [of_root, mut growth]: [Accumulation; 2] = [group.head, largest].map(|shown| {
            let (schema, trace) = (&Schema::default(), &Trace::default());
            describe(schema, symbols, trace, (readings, readings.laps), scans, (group, shown))
        });
        let path = scans.get(&group.head).and_then(|scan| scan.path.as_ref());
        if let (Some(holder), Some(path)) =
            (&mut growth.holder, path.filter(|it| it.named.is_none()))
        {
            match path.root {
                Root::Thread | Root::Stack => {
                    holder.root = "a local variable of one of its threads".into()
                }
                Root::Other => holder.root = "a mapping, or a block from before `main`".into(),
                _ => {}
            }
        }
        if group.sites.iter().any(|id| readings.site(*id).resource == Resource::Fd) {
            growth.examples.clone_from(&process.descriptors);
        }
        growth.per_second = Some(growth.per_lap / seconds(1));
        growth.sighting = Some(Sighting {
            pid: process.pid,
            command: process.command.clone(),
            other_pids: Vec::new(),
            from_second: seconds(stretch.from),
            to_second: seconds(stretch.to),
        });
        let kind =
            if growth.reachability == Reachability::Lost { Kind::Leak } else { Kind::Growth };
        Finding {
            signature: signature::of_growth(kind, &of_root),
            seconds: seconds(stretch.to),
            growth: Some(growth),
            ..Finding::new(kind)
        }
    }
}

/// What stands out just now, for a glance.
pub(super) fn rising(process: &Process, symbols: &mut BTreeMap<PathBuf, Symbols>) -> Vec<Rising> {
    let growers = growers(process).0.into_values().filter(|it| it.climb.stands_out);
    let rising = |Grower { site, series, climb: Climb { stretch, .. } }| Rising {
        pid: process.pid,
        resource: Metered::BuiltIn(site.resource),
        per_second: rate(&series.between(stretch.from, stretch.to), stretch.laps()).amount
            / seconds(1),
        frame: symbols_of(process, symbols).innermost(&site.stack),
    };
    growers.map(rising).collect()
}
