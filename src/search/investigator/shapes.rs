//! Tells a small cache of shapes from growth that matters.
//!
//! A runtime may keep a few bytes for each shape that it has seen. If only new shapes add to that,
//! and all of them together come to little beside the model, it is a note.

use std::cmp::max_by_key;

use super::rising::by_origin;
use crate::identity::Leak;
use crate::meter::{Detail, Stacks};
use crate::readings::Readings;
use crate::schema::{Domain, SizeRange};
use crate::search::notes::PerShape;
use crate::search::{Findings, Lab, Result};
use crate::subject::{Halt, Leg};
use crate::trace::{Draws, Input, Trace};
use crate::verdict::{SCREEN_LAPS, is_small_beside, rate, rises};

/// The share of the time until the deadline for the run that shows it.
const SHARE: f64 = 0.3;

/// The names and ranges of a trace's `any`, if each is an axis.
pub(super) fn varied_axes<'a>(lab: &Lab<'a>, trace: &Trace) -> Option<Vec<(&'a str, SizeRange)>> {
    let arguments = trace.lap_calls().flat_map(|call| {
        let values = lab.schema.operations[call.operation].values();
        values.filter(|(at, ..)| call.inputs[*at] == Input::Any)
    });
    let axis = |(_, name, domain): (_, _, &Domain)| {
        Some((name, domain.sizes().filter(|sizes| sizes.is_axis)?))
    };
    arguments.map(axis).collect::<Option<Vec<_>>>().filter(|axes| !axes.is_empty())
}

/// How many shapes the model may take along these axes. One that the trace holds fixed may have
/// made entries just as well, so it is at least as many as the longest axis has.
fn count_shapes(lab: &Lab<'_>, axes: &[(&str, SizeRange)]) -> usize {
    let own = axes.iter().fold(1usize, |all, (_, it)| all.saturating_mul(it.whole().count()));
    let all = lab.schema.operations.iter().flat_map(|it| it.values());
    all.filter_map(|(.., domain)| domain.sizes().filter(|it| it.is_axis))
        .map(|sizes| sizes.count())
        .fold(own, usize::max)
}

/// Runs `laps` new shapes, the same again, and then the largest.
fn run_twice(
    lab: &Lab<'_>,
    trace: &Trace,
    laps: u32,
    largest: &[usize],
) -> Result<Option<Readings>> {
    let mut run = lab.start(trace, Detail { stacks: Stacks::Survivors, for_scan: false })?;
    let until = lab.step_ends(SHARE);
    let done = run.advance(Leg::to(laps).until(until)).and_then(|()| {
        run.draws = Draws::new(lab.schema, trace, run.seed);
        run.advance(Leg::to(laps * 2).until(until))?;
        run.advance_on(largest, Leg::to(laps * 2 + 1).until(until))
    });
    match done {
        Err(Halt::Error(error)) => Err(error),
        done => Ok(done.ok().map(|()| std::mem::take(&mut run.readings))),
    }
}

/// Whether the leak is such a cache. If so it is noted, and is no lead again within its bound.
/// `per_lap` is how fast it was seen to grow, and `trace` is its minimal trace.
pub(super) fn note_if_small(
    lab: &Lab<'_>,
    findings: &mut Findings,
    trace: &Trace,
    (leak, per_lap): (&Leak, f64),
) -> Result<bool> {
    let loaded = findings.marks.memory.as_ref().map(|memory| memory.loaded_bytes);
    let (Some(loaded), Some(axes)) = (loaded, varied_axes(lab, trace)) else { return Ok(false) };
    let shapes = count_shapes(lab, &axes);
    let is_memory = leak.members.iter().all(|site| site.resource.is_memory());
    if leak.is_lost || !is_memory || !is_small_beside(per_lap * shapes as f64, loaded) {
        return Ok(false);
    }
    let drawn = axes.iter().fold(1usize, |all, (_, it)| all.saturating_mul(it.count()));
    let laps = leak.shows_at.max(SCREEN_LAPS * 2).min(1 << drawn.ilog2().min(31));
    let largest: Vec<usize> = axes.iter().map(|(_, range)| range.high).collect();
    let Some(readings) = run_twice(lab, trace, laps, &largest)? else { return Ok(false) };

    let gain = |id: u32, from: u32, to: u32| {
        readings.series(id).at(to).amount - readings.series(id).at(from).amount
    };
    // The first entries have no stack, so to replace one of those looks like a gain.
    let adds_again = |id: &u32| gain(*id, laps + laps / 4, laps * 2) > 0;
    let mut sites = readings.select(|site| leak.covers(site));
    if sites.iter().any(adds_again) {
        return Ok(false);
    }
    // The runtime may have several such tables, and it is their sum that must be small.
    let others = rises(&readings, laps, findings.known.filter(&readings));
    let others = others.into_iter().filter(|rise| rise.sites.len() == 1).flat_map(|it| it.sites);
    sites.extend(others.filter(|id| readings.site(*id).resource.is_memory() && !adds_again(id)));
    sites.sort_unstable();
    sites.dedup();
    let usual = rate(&readings.sum(&sites), laps).amount;
    let at_the_largest =
        sites.iter().map(|id| gain(*id, laps * 2, laps * 2 + 1)).sum::<i64>() as f64;
    // Entries that are larger for a larger shape go on growing beyond the range.
    let each = match at_the_largest > usual * 2.0 {
        true => at_the_largest * shapes as f64 / drawn as f64,
        false => usual,
    };
    let bytes = each * shapes as f64;
    if usual <= 0.0 || !is_small_beside(bytes, loaded) {
        return Ok(false);
    }

    let scale = bytes / readings.sum(&sites).at(laps).amount.max(1) as f64;
    for (origin, (_, peak)) in by_origin(lab, &readings, &sites) {
        // A table that has just doubled holds twice its share.
        findings.bounds.raise(origin, (peak as f64 * scale * 2.0) as i64);
    }
    findings.lessons += 1;
    let head = sites.iter().fold(sites[0], |a, b| max_by_key(a, *b, |id| gain(*id, 0, laps)));
    findings.notes.add_per_shape(PerShape {
        key: (readings.site(head).actor, readings.site(head).resource),
        trace: trace.clone(),
        per_lap: usual,
        laps,
        shapes,
        bytes: bytes as u64,
        cures: Vec::new(),
    });
    Ok(true)
}
