//! A group of growing sites, in the terms of a report.

use std::collections::{BTreeMap, BTreeSet};

use super::Symbols;
use crate::identity::Group;
use crate::readings::{Path, Readings, Reservation, Reserver, Resource, Root, Site, SiteScan};
use crate::report::{Accumulation, Frame, Holder, Link, Part, Reachability, Reserved};
use crate::schema::Schema;
use crate::trace::{Trace, handle_names};
use crate::verdict::rate;

/// The description leads with the site `shown`. Whether the group is lost, and who holds it, is
/// always said of its root.
pub(crate) fn describe(
    schema: &Schema,
    symbols: &mut Symbols,
    trace: &Trace,
    (readings, laps): (&Readings, u32),
    scans: &BTreeMap<u32, SiteScan>,
    (group, shown): (&Group, u32),
) -> Accumulation {
    let of = |resource: Resource| -> Vec<u32> {
        group.sites.iter().copied().filter(|id| readings.site(*id).resource == resource).collect()
    };
    let total = |resource: Resource| rate(&readings.sum(&of(resource)), laps);
    let resources: BTreeSet<Resource> =
        group.sites.iter().map(|id| readings.site(*id).resource).collect();
    let rank = |r: &Resource| {
        (*r == Resource::Thread, r.is_heap(), r.is_memory(), total(*r).amount as u64)
    };
    let main = resources.iter().copied().max_by_key(rank).unwrap_or(Resource::RustHeap);

    let mut part = |site: u32| {
        let (made, rate) = (readings.site(site), rate(readings.series(site), laps));
        Part {
            resource: schema.metered(made.resource),
            per_lap: rate.amount,
            blocks_per_lap: rate.blocks,
            operation: schema.actor_name(made.actor),
            stack: symbols.stack(&made.stack),
        }
    };
    let mut parts = vec![part(shown)];
    let others = group.sites.iter().filter(|site| **site != shown);
    for other in others.map(|site| part(*site)).filter(|other| other.per_lap > 0.0) {
        match parts.iter_mut().find(|it| is_same_line(it, &other)) {
            Some(same) => {
                same.per_lap += other.per_lap;
                same.blocks_per_lap += other.blocks_per_lap;
            }
            None => parts.push(other),
        }
    }
    let head = parts.remove(0);
    parts.sort_by(|a, b| b.per_lap.total_cmp(&a.per_lap));

    let scan = scans.get(&group.head);
    let reachability = match scan {
        None => Reachability::Unknown,
        Some(scan) if scan.is_lost() => Reachability::Lost,
        Some(_) => Reachability::Reachable,
    };
    let direct = of(main).into_iter().filter_map(|site| {
        let scan = scans.get(&site).filter(|scan| scan.direct > 0)?;
        let share = scan.direct as f64 / (scan.direct + scan.indirect) as f64;
        Some(share * rate(readings.series(site), laps).amount)
    });
    let direct = direct.fold(0.0, |sum, bytes| sum + bytes).min(total(main).amount);
    let other = |resource: &Resource| (schema.metered(*resource), total(*resource).amount);
    let path = scan.and_then(|scan| scan.path.as_ref());
    Accumulation {
        resource: schema.metered(main),
        per_lap: total(main).amount,
        blocks_per_lap: total(main).blocks,
        per_second: None,
        sighting: None,
        reachability,
        direct_per_lap: (reachability == Reachability::Lost).then_some(direct),
        in_cycle: scan.is_some_and(|scan| scan.in_cycle && scan.is_lost()),
        sizes: scans.get(&shown).map(|scan| scan.sizes.clone()).unwrap_or_default(),
        first_bytes: scans.get(&shown).map(|scan| scan.first_bytes.clone()).unwrap_or_default(),
        objects: objects(readings, laps, scans, group),
        is_reference_leak: scan
            .is_some_and(|it| it.is_lost() && !it.in_cycle && !it.objects.is_empty()),
        holder: path.map(|path| holder(schema, symbols, trace, path)),
        last_holder: None,
        other_resources: resources.iter().filter(|r| **r != main).map(other).collect(),
        head,
        parts,
        laps,
        reserved: None,
        values: None,
        examples: Vec::new(),
        released_by: Vec::new(),
        other_routes: Vec::new(),
        routes: Vec::new(),
        outliving_per_lap: 0.0,
        ran_out_of_sizes: false,
        ended_by: None,
        ran_out_of_memory: false,
        time_seen: None,
        curve: readings.sum(&of(main)).curve(laps),
    }
}

/// Has a description of resident memory say where the pages are. `path` leads there from a root.
pub(crate) fn name_reservation(
    schema: &Schema,
    symbols: &mut Symbols,
    trace: &Trace,
    (reservation, path): (&Reservation, Option<&Path>),
    growth: &mut Accumulation,
) {
    let Reservation { bytes, by } = reservation;
    let mut reserved = Reserved { bytes: *bytes, resource: None, variable: None };
    match by {
        Reserver::Site(_, site) => {
            reserved.resource = Some(schema.metered(site.resource));
            growth.head.operation = schema.actor_name(site.actor);
            growth.head.stack = symbols.stack(&site.stack);
        }
        Reserver::Static { module, offset } => {
            reserved.variable = Some(symbols.name_static(module, *offset));
        }
        Reserver::Older => {}
    }
    growth.holder = path.map(|path| holder(schema, symbols, trace, path));
    growth.reserved = Some(reserved);
}

/// A line of Python has a site for each of the interpreter's ways to allocate.
fn is_same_line(a: &Part, b: &Part) -> bool {
    a.stack.first().is_some_and(Frame::is_python)
        && (&a.resource, &a.operation, &a.stack) == (&b.resource, &b.operation, &b.stack)
}

/// The Python objects that a group gains in a lap, by type, the commonest first.
fn objects(
    readings: &Readings,
    laps: u32,
    scans: &BTreeMap<u32, SiteScan>,
    group: &Group,
) -> Vec<(String, f64)> {
    let mut types: BTreeMap<&str, f64> = BTreeMap::new();
    for scan in group.sites.iter().filter_map(|site| scans.get(site)) {
        let blocks = (scan.lost_blocks + scan.reachable_blocks) as f64;
        let per_block = rate(readings.series(scan.site), laps).blocks / blocks;
        // One alone is only the last lap's.
        for (name, count) in scan.objects.iter().filter(|(_, count)| *count > 1 && per_block > 0.0)
        {
            *types.entry(name).or_default() += *count as f64 * per_block;
        }
    }
    let mut types: Vec<_> =
        types.into_iter().map(|(name, count)| (name.to_owned(), count)).collect();
    types.sort_by(|a, b| b.1.total_cmp(&a.1));
    types
}

fn holder(schema: &Schema, symbols: &mut Symbols, trace: &Trace, path: &Path) -> Holder {
    let root = match &path.root {
        Root::Handle(id) => handle_names(schema, trace).remove(id).unwrap_or_default(),
        Root::Static { module, offset } => {
            format!("the static {}", symbols.name_static(module, *offset))
        }
        Root::ThreadLocal => "a thread-local".into(),
        Root::Thread => "another thread".into(),
        Root::Stack => "a variable made before the check".into(),
        Root::Other => "a mapping, or memory older than the check".into(),
    };
    let link = |(bytes, site): &(u64, Option<Site>)| Link {
        bytes: *bytes,
        operation: site.as_ref().and_then(|site| schema.actor_name(site.actor)),
        frame: site.as_ref().and_then(|site| symbols.innermost(&site.stack)),
    };
    let Some(named) = path.named.clone() else {
        return Holder { root, expression: None, path: path.through.iter().map(link).collect() };
    };
    let above = named.position.and_then(|at| path.objects.get(at)).map_or(usize::MAX, |it| it.0);
    // The buffers of a list or a dict, and the objects in them, would add nothing.
    let is_native = |it: &&(u64, Option<Site>)| {
        it.1.as_ref().is_some_and(|site| site.resource != Resource::PythonHeap)
    };
    let path = path.through.iter().skip(above).filter(is_native).map(link).collect();
    Holder { root: named.root, expression: Some(named.expression), path }
}
