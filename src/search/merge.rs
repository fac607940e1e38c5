//! Makes one finding of a fault that was reached by several loops, and of the parts of one cache.

use std::cell::OnceCell;

use super::findings::Found;
use super::tuning::{DEAREST_TO_COMPARE, MERGING};
use super::{Coverage, Lab};
use crate::identity::{is_plainer_route, is_same_fault, is_tidy_caller};
use crate::meter::{Detail, Stacks};
use crate::readings::Site;
use crate::report::{Cure, Finding, Frame, Kind, Route};
use crate::subject::Leg;

/// Of the routes to one fault, the plainest becomes the finding, and lists the others.
pub(super) fn merge_routes(lab: &Lab<'_>, coverage: &Coverage<'_>, all: Vec<Found>) -> Vec<Found> {
    let leaking: Vec<Vec<Frame>> =
        all.iter().filter_map(Found::place).map(|it| it.stack.clone()).collect();
    let tidy = [OnceCell::new(), OnceCell::new()];
    let mut kept: Vec<Found> = Vec::new();
    for mut found in all {
        let is_growth = found.finding.kind == Kind::Growth;
        let serves_tidy_callers = |shared: &[Frame]| {
            let sites: &Vec<Site> =
                tidy[usize::from(is_growth)].get_or_init(|| tidy_sites(lab, coverage, is_growth));
            let mut symbols = lab.symbols();
            sites.iter().any(|site| {
                symbols.innermost(&site.stack).is_some_and(|frame| frame.is_same_place(&shared[0]))
                    && is_tidy_caller(&symbols.stack(&site.stack), shared, &leaking)
            })
        };
        let same = kept.iter_mut().find(|other| {
            let (Some(a), Some(b)) = (other.place(), found.place()) else { return false };
            other.finding.is_allowed() == found.finding.is_allowed()
                && is_same_fault(a, b, serves_tidy_callers)
        });
        let Some(same) = same else {
            kept.push(found);
            continue;
        };
        let is_better = match (found.is_suspect, same.is_suspect) {
            (true, false) | (false, true) => same.is_suspect,
            _ => is_plainer_route(lab.schema, &found.trace, &same.trace),
        };
        if is_better {
            std::mem::swap(same, &mut found);
        }
        let (Some(growth), Some(other)) = (&mut same.finding.growth, found.finding.growth) else {
            continue;
        };
        let route = Route {
            operation: other.head.operation,
            trace: found.finding.trace,
            per_lap: other.per_lap,
        };
        for route in [route].into_iter().chain(other.routes) {
            let is_new = |name: &String| {
                growth.head.operation.as_ref() != Some(name) && !growth.other_routes.contains(name)
            };
            growth.other_routes.extend(route.operation.clone().filter(is_new));
            if route.trace != same.finding.trace
                && growth.routes.iter().all(|it| it.trace != route.trace)
            {
                growth.routes.push(route);
            }
        }
    }
    kept
}

/// A runtime's cache of shapes is several tables, whose entries point to each other, and which of
/// them holds a block differs from run to run. So all that one call keeps for each new shape is
/// one finding. Only a cure that takes most of it away sets apart what it leaves.
pub(super) fn merge_caches(mut all: Vec<Found>) -> Vec<Found> {
    let is_part = |found: &mut Found| {
        !found.finding.is_allowed() && found.place().is_some_and(|place| place.is_per_shape)
    };
    let Some(position) = all.iter_mut().position(is_part) else { return all };
    let mut parts: Vec<Found> = all.extract_if(.., is_part).collect();
    // What a handle holds comes first, since a user can get that back.
    let rank = |it: &Found| (it.is_suspect, it.finding.kind != Kind::Growth);
    let size = |it: &Found| it.finding.per_lap().unwrap_or(0.0);
    parts.sort_by(|a, b| rank(a).cmp(&rank(b)).then(size(b).total_cmp(&size(a))));
    let is_cured = |found: &Found| {
        let mut rates =
            found.finding.cures.iter().flat_map(|it| it.with.per_lap.zip(it.without.per_lap));
        rates.any(|(with, without)| with * 4.0 < without)
    };
    let mut caches: Vec<Found> = Vec::new();
    for part in parts {
        let maker = |found: &Found| found.place().map(|place| place.actor);
        let is_its = |cache: &&mut Found| {
            is_cured(cache) == is_cured(&part)
                && (cache.trace == part.trace || maker(cache) == maker(&part))
        };
        match caches.iter_mut().find(is_its) {
            Some(cache) => take_in(&mut cache.finding, part.finding),
            None => caches.push(part),
        }
    }
    all.splice(position..position, caches);
    all
}

/// Adds a part of a cache to the whole.
fn take_in(whole: &mut Finding, part: Finding) {
    let outlives = whole.kind == Kind::Growth && part.kind == Kind::Leak;
    let is_new = |cure: &Cure| whole.cures.iter().all(|it| it.setting != cure.setting);
    let cures: Vec<Cure> = part.cures.into_iter().filter(is_new).collect();
    whole.cures.extend(cures);
    let (Some(sum), Some(growth)) = (&mut whole.growth, part.growth) else { return };
    let own = (growth.resource.clone(), growth.per_lap);
    for (resource, per_lap) in growth.other_resources.iter().cloned().chain([own]) {
        match sum.other_resources.iter_mut().find(|(name, _)| *name == resource) {
            _ if resource == sum.resource => sum.per_lap += per_lap,
            Some((_, amount)) => *amount += per_lap,
            None => sum.other_resources.push((resource, per_lap)),
        }
    }
    if growth.resource == sum.resource {
        sum.blocks_per_lap += growth.blocks_per_lap;
        sum.outliving_per_lap += if outlives { growth.per_lap } else { 0.0 };
        let points = sum.curve.iter_mut().zip(growth.curve).filter(|(a, b)| a.0 == b.0);
        points.for_each(|(point, (_, amount))| point.1 += amount);
    }
    sum.parts.extend(growth.parts.into_iter().chain([growth.head]));
    sum.parts.sort_by(|a, b| b.per_lap.total_cmp(&a.per_lap));
}

/// The sites that free all they allocate, over one whole lifetime of each operation. Growth
/// is freed with its owner too, so beside that a site must do so while its handles are kept.
fn tidy_sites(lab: &Lab<'_>, coverage: &Coverage<'_>, keeps_handles: bool) -> Vec<Site> {
    lab.announce("comparing findings");
    let (api, until, mut sites) = (lab.systematic(), lab.step_ends(MERGING), Vec::new());
    for operation in api.recipes.callable() {
        let trace = if keeps_handles { api.constant(operation) } else { api.lifetime(operation) };
        if coverage.estimate(&trace, 1) > DEAREST_TO_COMPARE || lab.timer.now() > until {
            continue;
        }
        let Ok(mut run) = lab.start(&trace, Detail { stacks: Stacks::Early, for_scan: false })
        else {
            break;
        };
        sites.extend(
            run.advance(Leg::to(1).until(until))
                .and_then(|()| run.tidy_sites())
                .unwrap_or_default(),
        );
    }
    sites.sort();
    sites.dedup();
    sites
}
