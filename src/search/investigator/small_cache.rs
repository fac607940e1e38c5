//! A cache of shapes is a note if all the shapes that the subject may take keep it small beside what
//! was loaded, or are fewer than the horizon. One process shows that, since a slow subject has no
//! time to be loaded again and again, or to run every shape.

use super::Investigator;
use super::rising::by_origin;
use super::shapes::{Lap, Twice, varied_axes};
use crate::identity::Leak;
use crate::schema::SizeRange;
use crate::search::notes::PerShape;
use crate::search::{Findings, Lab, Result};
use crate::trace::{Draws, Input, Step, Trace};
use crate::verdict::{rate, small_beside, steadily_growing};

/// The subject is asked whether it refuses a size up to this many times its range's end. A run that
/// it accepts there is very dear.
const FURTHEST: usize = 8;

/// How many shapes are tried in which several axes have changed.
const MIXED_SHAPES: usize = 16;

/// The trace with all the axes of a call varying, wherever one of them does. For example,
/// `inputs(batch: 1, length: any)` becomes `inputs(batch: any, length: any)`.
pub(super) fn with_every_axis(lab: &Lab<'_>, trace: &Trace) -> Trace {
    let mut all = trace.clone();
    for step in &mut all.steps[trace.setup_len..] {
        let Step::Call(call) = step else { continue };
        let values = lab.schema.operations[call.operation].values();
        let axes = values.filter(|(.., domain)| domain.sizes().is_some_and(|it| it.is_axis));
        let axes: Vec<usize> = axes.map(|(at, ..)| at).collect();
        if axes.iter().any(|at| call.inputs[*at] == Input::Any) {
            axes.into_iter().for_each(|at| call.inputs[at] = Input::Any);
        }
    }
    all
}

/// With one axis at this size, and the others at their low ends.
fn alone(axes: &[SizeRange], axis: usize, size: usize) -> Vec<usize> {
    (0..axes.len()).map(|at| if at == axis { size } else { axes[at].low }).collect()
}

/// Whether each combination of the axes has an entry of its own. A runtime may instead key its
/// entries by one number, such as a sum of the sizes, which small shapes soon have in common.
fn has_an_entry_for_each(
    twice: &mut Twice<'_>,
    axes: &[SizeRange],
    (sites, each): (&[u32], f64),
) -> Result<bool> {
    let longest = (0..axes.len()).max_by_key(|at| axes[*at].count());
    let mut gained = 0.0;
    for lap in 0..MIXED_SHAPES {
        let steps = |at: usize| if Some(at) == longest { lap } else { 1 + (lap + at) % 3 };
        let size = |(at, axis): (usize, &SizeRange)| axis.nth(steps(at) % axis.count());
        match twice.then(&axes.iter().enumerate().map(size).collect::<Vec<_>>(), sites)? {
            Lap::Gained(bytes) => gained += bytes,
            _ => return Ok(true),
        }
    }
    Ok(gained * 4.0 > each * MIXED_SHAPES as f64)
}

/// How many entries there can be, and their bytes, if it is a note. `room` is what counts as small.
fn extent(
    lab: &Lab<'_>,
    twice: &mut Twice<'_>,
    axes: &[SizeRange],
    (sites, each): (&[u32], f64),
    room: f64,
) -> Result<Option<(usize, f64)>> {
    let varying = || (0..axes.len()).filter(|at| axes[*at].count() > 1);
    let is_product = varying().count() > 1 && has_an_entry_for_each(twice, axes, (sites, each))?;
    let (mut entries, mut largest) = (1usize, each);
    for at in varying() {
        let (axis, mut count) = (axes[at], axes[at].whole().count());
        if count as f64 * each >= room && !are_few(lab, count) {
            // A limit on a size is most often a power of two.
            count = 1 << ((room / each) as usize).max(1).ilog2();
            let beyond = alone(axes, at, axis.nth(count));
            if count > axis.count() * FURTHEST || twice.then(&beyond, sites)? != Lap::Refused {
                return Ok(None);
            }
        }
        match twice.then(&alone(axes, at, axis.high), sites)? {
            // An entry that is larger for a larger shape goes on growing beyond the range.
            Lap::Gained(bytes) if bytes > each * 2.0 => {
                largest = largest.max(bytes * count as f64 / axis.count() as f64);
            }
            Lap::Unclear => return Ok(None),
            _ => {}
        }
        entries = if is_product { entries.saturating_mul(count) } else { entries.max(count) };
    }
    let bytes = largest * entries as f64;
    let ends_soon = are_few(lab, entries) && bytes < lab.memory_limit.whole as f64;
    Ok((bytes < room || ends_soon).then_some((entries, bytes)))
}

fn are_few(lab: &Lab<'_>, shapes: usize) -> bool {
    shapes < lab.horizon() as usize
}

/// The bytes below which a cache is small. `None` without a survey.
fn room(findings: &Findings) -> Option<f64> {
    findings.marks().loaded_bytes().map(small_beside)
}

/// For growth that stopped when the `draws` ran out. An axis that they hold fixed may add entries too.
pub(super) fn stays_small(
    lab: &Lab<'_>,
    findings: &Findings,
    draws: &Draws<'_>,
    per_lap: f64,
) -> bool {
    let arguments = lab.schema.operations.iter().flat_map(|operation| operation.values());
    let axes = arguments.filter_map(|(.., domain)| domain.sizes().filter(|it| it.is_axis));
    let drawn = draws.combinations().unwrap_or(u64::MAX);
    let shapes = axes.map(|axis| axis.whole().count() as u64).fold(drawn, u64::max);
    room(findings).is_some_and(|room| per_lap * (shapes as f64) < room)
}

impl Investigator<'_, '_> {
    /// Whether the leak is such a cache. If so it is noted, and is no lead again within its bound.
    /// `per_lap` is how fast it was seen to grow.
    pub(super) fn note_if_small(
        &mut self,
        trace: &Trace,
        leak: &Leak,
        per_lap: f64,
    ) -> Result<bool> {
        let Self { lab, coverage, findings } = self;
        let Some((room, axes)) = room(findings).zip(varied_axes(lab, trace, leak)) else {
            return Ok(false);
        };
        let may_fit = |axis: &SizeRange| {
            let (fit, all) = (room / per_lap, axis.whole().count());
            let reach = axis.count() as f64..(axis.count() * FURTHEST * 2) as f64;
            are_few(lab, all) || fit > all as f64 || reach.contains(&fit)
        };
        if !axes.iter().all(may_fit) {
            return Ok(false);
        }
        let Some(mut twice) = Twice::run(lab, coverage, (trace, &axes), leak)? else {
            return Ok(false);
        };
        let (readings, laps) = (twice.run.readings.clone(), twice.laps);
        let adds_again = |id: &u32| twice.gains(&[*id])[1] > 0;
        let steady: Vec<u32> = steadily_growing(&readings, laps).flatten().collect();
        let mut own = steady.iter().filter(|id| leak.covers(readings.site(**id))).peekable();
        if laps < leak.shows_at || own.peek().is_none() || own.any(adds_again) {
            return Ok(false);
        }
        // The runtime may have several such tables, and it is their sum that must be small. The
        // same object may also hold an arena, whose steps are larger than all the entries.
        let (is_open, entries) = (findings.known().filter(&readings), twice.gains(&steady)[0]);
        let mut sites = readings.select(|site| site.resource.is_memory());
        sites.retain(|id| {
            let site = readings.site(*id);
            let is_part = match steady.contains(id) {
                true => leak.covers(site) || is_open(site),
                false => leak.covers(site) && twice.gains(&[*id])[0] < entries,
            };
            is_part && !adds_again(id)
        });
        sites.sort_by_key(|id| (-readings.series(*id).at(laps).amount, *id));
        let (sum, head) = (readings.sum(&sites), readings.site(sites[0]));
        let per_lap = rate(&sum, laps).amount.max(1.0);
        let Some((shapes, bytes)) = extent(lab, &mut twice, &axes, (&sites, per_lap), room)? else {
            return Ok(false);
        };

        // A table that has just doubled holds twice its share.
        let scale = 2.0 * bytes / sum.at(laps).amount.max(1) as f64;
        let peaks = by_origin(lab, &readings, &sites).into_iter();
        let bounds = peaks.map(|(origin, (_, peak))| (origin, (peak as f64 * scale) as i64));
        let (key, trace, bytes) = ((head.actor, head.resource), trace.clone(), bytes as u64);
        let note = PerShape { key, trace, per_lap, laps, shapes, bytes, cures: Vec::new() };
        drop(is_open);
        findings.cache_stays_small(bounds, note);
        Ok(true)
    }
}
