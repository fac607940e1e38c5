//! A group of growing sites, in the terms of a report.

use std::collections::{BTreeMap, BTreeSet};

use super::Symbols;
use crate::identity::Group;
use crate::readings::{Path, Root, SiteScan};
use crate::readings::{Readings, Resource};
use crate::report::{Accumulation, Holder, Link, Part, Reachability};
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
            resource: schema.resource_name(made.resource).to_owned(),
            per_lap: rate.amount,
            blocks_per_lap: rate.blocks,
            operation: schema.actor_name(made.actor),
            stack: symbols.stack(&made.stack),
        }
    };
    let head = part(shown);
    let others = group.sites.iter().filter(|site| **site != shown);
    let mut parts: Vec<Part> = others.map(|site| part(*site)).filter(|p| p.per_lap > 0.0).collect();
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
    let other =
        |resource: &Resource| (schema.resource_name(*resource).to_owned(), total(*resource).amount);
    let path = scan.and_then(|scan| scan.path.as_ref());
    Accumulation {
        resource: schema.resource_name(main).to_owned(),
        per_lap: total(main).amount,
        blocks_per_lap: total(main).blocks,
        reachability,
        direct_per_lap: (reachability == Reachability::Lost).then_some(direct),
        in_cycle: scan.is_some_and(|scan| scan.in_cycle && scan.is_lost()),
        sizes: scans.get(&shown).map(|scan| scan.sizes.clone()).unwrap_or_default(),
        first_bytes: scans.get(&shown).map(|scan| scan.first_bytes.clone()).unwrap_or_default(),
        holder: path.map(|path| holder(schema, symbols, trace, path)),
        last_holder: None,
        other_resources: resources.iter().filter(|r| **r != main).map(other).collect(),
        head,
        parts,
        laps,
        values: None,
        examples: Vec::new(),
        released_by: Vec::new(),
        other_routes: Vec::new(),
        routes: Vec::new(),
        outliving_per_lap: 0.0,
        ran_out_of_sizes: false,
        ended_by: None,
        time_seen: None,
        curve: readings.sum(&of(main)).curve(laps),
    }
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
    let link = |(bytes, site): &(u64, Option<crate::readings::Site>)| Link {
        bytes: *bytes,
        operation: site.as_ref().and_then(|site| schema.actor_name(site.actor)),
        frame: site.as_ref().and_then(|site| symbols.innermost(&site.stack)),
    };
    Holder { root, path: path.through.iter().map(link).collect() }
}
