//! From evidence to a finding, with the few more runs that its explanation needs.

use super::evidence::Evidence;
use super::minimise::{Shrunk, releasers};
use super::scout::Followed;
use super::shapes;
use crate::allow::{self, Culprit};
use crate::explain::{Symbols, describe, name_reservation};
use crate::identity::{Group, Leak, Place, signature, sites_of};
use crate::meter::{Detail, Stacks};
use crate::readings::{
    Actor, Cause, Fault, Reservation, Reserver, Resource, Root, Series, Site, SiteScan,
};
use crate::render::number;
use crate::report::{Accumulation, Allowed, Exhaustion, Finding, Kind, Reachability, TimeSeen};
use crate::search::findings::{Found, Identity};
use crate::search::spells::Spell;
use crate::search::tuning::{DEAREST_WITH_STACKS, FURTHER_RUN};
use crate::search::{Coverage, Findings, Lab, Result};
use crate::subject::{Halt, Leg};
use crate::trace::{Draws, Step, Trace, handle_names};
use crate::verdict::{SCREEN_LAPS, Trend, outlives_teardown, rate, trend};

fn finding(lab: &Lab<'_>, kind: Kind, original: &Trace, shrunk: &Shrunk) -> Finding {
    Finding {
        trace: shrunk.trace.print(lab.schema),
        calls: shrunk.trace.calls().count(),
        shrunk_from: original.calls().count(),
        shrinking_was_cut: shrunk.was_cut,
        seconds: lab.timer.now().as_secs_f64(),
        ..Finding::new(kind)
    }
}

pub(super) fn place_of(lab: &Lab<'_>, fault: &Fault) -> String {
    match fault.actor.map(|actor| (actor, lab.schema.actor_name(actor))) {
        Some((_, Some(name))) => format!("in {name}"),
        Some((Actor::Background, _)) if lab.plan.is_interpreted => {
            "in a collection of garbage, or as a lap's thread ended".into()
        }
        Some((Actor::Background, _)) => "as a lap's thread ended".into(),
        _ => "between calls".into(),
    }
}

pub(super) fn fault(lab: &Lab<'_>, original: &Trace, shrunk: Shrunk, fault: Fault) -> Found {
    let kind = match fault.cause {
        Cause::Crash => Kind::Crash,
        Cause::Hang => Kind::Hang,
        Cause::Panic(_) => Kind::Panic,
    };
    let place = place_of(lab, &fault);
    let finding = Finding {
        message: Some(format!("{place}, {}", fault.message)),
        own_stack: lab.symbols().stack(&fault.stack),
        signature: signature::of_fault(kind, &fault.cause, &place),
        ..finding(lab, kind, original, &shrunk)
    };
    Found { finding, trace: shrunk.trace, is_suspect: false, identity: Identity::Fault(fault) }
}

/// `lap` is the first in which the operation failed for good.
pub(super) fn exhaustion(
    lab: &Lab<'_>,
    spell: &Spell,
    shrunk: Shrunk,
    lap: u32,
    error: Option<String>,
) -> Found {
    let operation = lab.schema.operations[spell.operation].name.clone();
    let quoted = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    let finding = Finding {
        message: Some(format!(
            "{operation} fails for good from lap {}{quoted}",
            number(lap.into())
        )),
        signature: format!("{} {operation}", Kind::Exhausted),
        exhaustion: Some(Exhaustion { failing_operation: operation, failing_from_lap: lap, error }),
        ..finding(lab, Kind::Exhausted, &spell.trace, &shrunk)
    };
    Found { finding, trace: shrunk.trace, is_suspect: false, identity: Identity::Exhaustion }
}

/// Describes one group of the evidence, and makes its sites known.
pub(super) fn growth(
    lab: &Lab<'_>,
    coverage: &mut Coverage<'_>,
    findings: &mut Findings,
    (original, shrunk): (&Trace, Shrunk),
    (evidence, group): (&Evidence, &Group),
    leak: &Leak,
) -> Result<Found> {
    let (Evidence { readings, laps, scans, .. }, trace) = (evidence, &shrunk.trace);
    let is_resident = readings.site(group.head).resource == Resource::Resident;
    let reservation = evidence.reservation.as_ref().filter(|_| is_resident);
    let described = |shown| {
        let symbols = &mut lab.symbols();
        let mut growth =
            describe(lab.schema, symbols, trace, (readings, *laps), scans, (group, shown));
        if let Some((reservation, path)) = reservation {
            name_reservation(lab.schema, symbols, trace, (reservation, path.as_ref()), &mut growth);
        }
        growth
    };
    // The root tells this leak from others, and the largest site tells a reader most.
    let (root, largest) = (readings.site(group.head), largest_site(evidence, group));
    let (of_root, mut growth) = (described(group.head), described(largest));
    let counted =
        group.sites.iter().filter_map(|id| evidence.examples.get(&readings.site(*id).resource));
    growth.examples =
        counted.rev().find(|examples| !examples.is_empty()).cloned().unwrap_or_default();
    growth.ended_by = evidence.limit.map(|limit| lab.describe_limit(limit, evidence.room));
    growth.ran_out_of_memory = evidence.ran_out_of_memory;
    if let Some(Followed { laps, series, .. }) = &evidence.followed {
        growth.laps = *laps;
        let own = series.iter().find(|(resource, _)| growth.resource.is(*resource));
        growth.curve = own.map_or(growth.curve, |(_, series)| series.curve(*laps));
    }
    growth.ran_out_of_sizes = evidence.ran_out_of_sizes;
    let time_seen = evidence.followed.as_ref().map_or(evidence.time_seen, |it| it.time_seen);
    growth.time_seen = time_seen.map(|seen| TimeSeen {
        monotonic_seconds: seen.monotonic.as_secs_f64(),
        wall_clock_seconds: seen.wall.as_secs_f64(),
        was_moved: evidence.clock_step.is_some(),
    });
    if growth.reachability != Reachability::Lost && !trace.has_few_shapes {
        growth.values = Draws::new(lab.schema, trace, lab.seed).combinations();
    }

    let kind = kind(lab, trace, evidence, group)?;
    if kind == Kind::Growth && growth.reachability == Reachability::Lost {
        // It was freed, so something knew where it was, in a form that a scan cannot read.
        (growth.reachability, growth.direct_per_lap) = (Reachability::Unknown, None);
    }
    let mut cures = Vec::new();
    if growth.reachability == Reachability::Lost {
        // Of a rarer leak, one lap would show only a block that is not lost.
        if of_root.head.blocks_per_lap >= 1.0 && coverage.estimate(trace, 1) < DEAREST_WITH_STACKS {
            growth.last_holder = last_holder(lab, trace, root)?;
        }
    } else if !evidence.is_suspect {
        cures = releasers(lab, coverage, trace, evidence.leak(lab, group))?;
        growth.released_by =
            cures.iter().map(|it| lab.schema.operations[*it].name.clone()).collect();
    }
    // Growth in spite of a releaser is a new finding, but only for what outlives every handle, such
    // as a global list. A `clear` that empties one handle's list says nothing of another handle's.
    cures.retain(|_| kind == Kind::Leak);

    // A site that was a root in the longer trace, but does not grow in the minimal one, belongs to
    // some other leak. So it does not become known.
    let members = sites_of(readings, &group.sites);
    let mut roots = sites_of(readings, &group.roots);
    roots.extend(leak.roots.iter().filter(|site| members.contains(site)).cloned());
    let as_actor = |operation: usize| Actor::Operation(operation as u16);
    let is_growing = |(_, series): &&(Site, Series)| trend(series, *laps) != Trend::Level;
    let path = growth.holder.iter().flat_map(|holder| &holder.path);
    let expression = growth.holder.as_ref().and_then(|holder| holder.expression.as_ref());
    let container = expression.and_then(|it| it.split('[').next());
    let place = Place {
        resource: root.resource,
        actor: root.actor,
        stack: of_root.head.stack.clone(),
        sizes: of_root.sizes.clone(),
        roots: roots.clone(),
        lap: trace.lap_calls().map(|call| as_actor(call.operation)).collect(),
        growing: readings.sites.values().filter(is_growing).map(|(site, _)| site.clone()).collect(),
        held_through: path.map(|link| (link.bytes, link.frame.clone())).collect(),
        container: container.filter(|_| root.resource == Resource::PythonHeap).map(Into::into),
        cures: cures.iter().copied().map(as_actor).collect(),
        is_per_shape: shapes::is_per_shape(lab, coverage, trace, &evidence.leak(lab, group))?,
    };
    cures.retain(|_| findings.known().releasers_of(&roots).is_empty());
    roots.extend(leak.former_roots(readings, *laps));
    findings.leak_was_placed(roots, members, cures);

    let culprits = match reservation {
        Some((Reservation { by: Reserver::Site(_, site), .. }, _)) => [site, site],
        _ => [root, readings.site(largest)],
    };
    let finding = Finding {
        allowance: allowance(lab, findings, trace, culprits, &growth),
        signature: signature::of_growth(kind, &of_root),
        growth: Some(growth),
        ..finding(lab, kind, original, &shrunk)
    };
    let identity = Identity::Growth(Box::new(place));
    Ok(Found { finding, trace: shrunk.trace, is_suspect: evidence.is_suspect, identity })
}

/// The group's head, unless another site with a stack takes more of the same resource. The two
/// heaps count as one: a binding's small handle often owns a library's large object. What another
/// operation made, and a lost block only keeps alive, would point away from the fault.
fn largest_site(Evidence { readings, laps, scans, .. }: &Evidence, group: &Group) -> u32 {
    let root = readings.site(group.head);
    let is_alike = |id: &&u32| {
        let site = readings.site(**id);
        let are_heaps = site.resource.is_heap() && root.resource.is_heap();
        let is_only_kept = group.is_lost && site.actor != root.actor;
        // Python uses a small dict's table again, so one may have the stack of an earlier dict.
        let may_be_recycled = site.resource == Resource::PythonHeap
            && scans.get(id).is_none_or(|scan| scan.objects.is_empty());
        (are_heaps || site.resource == root.resource)
            && !site.stack.is_empty()
            && !is_only_kept
            && !may_be_recycled
    };
    let size = |id: u32| rate(readings.series(id), *laps).amount;
    group
        .sites
        .iter()
        .filter(is_alike)
        .fold(group.head, |best, id| if size(*id) > size(best) { *id } else { best })
}

/// Whether some allowance names this site, whatever its cap.
pub(super) fn is_allowed(lab: &Lab<'_>, symbols: &mut Symbols, site: &Site) -> bool {
    let allowances = &lab.settings.allowances;
    !allowances.is_empty() && allow::judge(allowances, &culprit(lab, symbols, site)).is_some()
}

fn culprit(lab: &Lab<'_>, symbols: &mut Symbols, site: &Site) -> Culprit {
    Culprit {
        stack: symbols.whole_stack(&site.stack),
        allocator: symbols.allocator(&site.stack),
        operations: Vec::from_iter(lab.schema.actor_name(site.actor)),
        per_lap: 0.0,
    }
}

/// An allowance must name the root, since all the rest leaks because of it. One that names the site
/// that the report leads with can only lower the cap.
fn allowance(
    lab: &Lab<'_>,
    findings: &mut Findings,
    trace: &Trace,
    sites: [&Site; 2],
    growth: &Accumulation,
) -> Option<Allowed> {
    let last =
        trace.lap_calls().last().map(|call| lab.schema.operations[call.operation].name.clone());
    let allowances = &lab.settings.allowances;
    let [of_root, of_largest] = sites.map(|site| {
        let mut culprit =
            Culprit { per_lap: growth.per_lap, ..culprit(lab, &mut lab.symbols(), site) };
        culprit.operations.extend(last.clone());
        findings.allowances_matched(
            (0..allowances.len()).filter(|at| allowances[*at].matches(&culprit)),
        );
        allow::judge(allowances, &culprit)
    });
    of_largest.filter(|it| it.exceeded).or(of_root)
}

fn kind(lab: &Lab<'_>, trace: &Trace, evidence: &Evidence, group: &Group) -> Result<Kind> {
    let (readings, head) = (&evidence.readings, evidence.readings.site(group.head));
    let series = readings.sum(&group.roots);
    let mut outlives = outlives_teardown(&series, evidence.laps);
    if !head.resource.goes_with_its_holder() {
        // A count does not say whose share the teardown released, so compare two teardowns.
        let mut run = lab.start(trace, Detail::PLAIN)?;
        let half = (evidence.laps / 2).min(lab.horizon()).max(SCREEN_LAPS / 4);
        match run
            .advance(Leg::to(half).until(lab.step_ends(FURTHER_RUN)))
            .and_then(|()| run.teardown())
        {
            Ok(()) => {
                let shorter = run.readings.sum(&run.readings.select(|site| site == head));
                outlives = series.at(u32::MAX).amount > shorter.at(u32::MAX).amount;
            }
            Err(Halt::Error(error)) => return Err(error),
            Err(_) => {}
        }
    }
    Ok(if outlives { Kind::Leak } else { Kind::Growth })
}

/// The lap's handle that holds the blocks of `lost` for as long as it lives, if there is one.
///
/// A call that loses a block and a handle whose destruction does have the same trace and the same
/// stack. So the lap's calls are made once more, and memory is scanned before anything is destroyed.
fn last_holder(lab: &Lab<'_>, trace: &Trace, lost: &Site) -> Result<Option<String>> {
    let made: Vec<_> = trace.lap().iter().flat_map(Step::makes).collect();
    if made.is_empty() || trace.new_thread {
        return Ok(None);
    }
    let once = Trace { setup_len: trace.steps.len(), ..trace.as_in_lap(lab.schema, lab.seed, 1) };
    let mut run = lab.start(&once, Detail { stacks: Stacks::Early, for_scan: true })?;
    let scans = run.advance(Leg::to(0).until(lab.step_ends(FURTHER_RUN))).and_then(|()| {
        let sites = run.readings.select(|site| *site == Site { early: true, ..lost.clone() });
        run.scan(&sites, 0)
    });
    let scan = match scans {
        Err(Halt::Error(error)) => return Err(error),
        scans => scans.unwrap_or_default().into_values().next_back(),
    };
    Ok(match scan {
        Some(SiteScan { lost_blocks: 0, path: Some(path), .. }) => match path.root {
            Root::Handle(id) if made.contains(&&id) => handle_names(lab.schema, trace).remove(&id),
            _ => None,
        },
        _ => None,
    })
}
