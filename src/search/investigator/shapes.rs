//! Growth that only new shapes of a model's inputs add to.
//!
//! A runtime may keep a plan or a kernel for each shape that it has seen. That is told from other
//! growth by running the same shapes twice. If all the shapes together come to little beside the
//! model, it is a note.

use std::cmp::max_by_key;

use super::rising::by_origin;
use crate::identity::Leak;
use crate::meter::{Detail, Stacks};
use crate::readings::Readings;
use crate::schema::SizeRange;
use crate::search::notes::PerShape;
use crate::search::{Coverage, Findings, Lab, Result};
use crate::subject::{Halt, Leg};
use crate::trace::{Draws, Input, Trace};
use crate::verdict::{SCREEN_LAPS, is_small_beside, rate, rises};

/// The share of the time until the deadline for the run that shows it.
const SHARE: f64 = 0.3;
const MOST_LAPS: u32 = 128;

type Axes = Vec<SizeRange>;

/// The ranges of a trace's `any`, if each is an axis and the leak is memory that is held.
fn varied_axes(lab: &Lab<'_>, trace: &Trace, leak: &Leak) -> Option<Axes> {
    let arguments = trace.lap_calls().flat_map(|call| {
        let values = lab.schema.operations[call.operation].values();
        values.filter(|(at, ..)| call.inputs[*at] == Input::Any)
    });
    let axes = arguments.map(|(.., domain)| domain.sizes().filter(|sizes| sizes.is_axis));
    let is_held = !leak.is_lost && leak.members.iter().all(|site| site.resource.is_memory());
    axes.collect::<Option<Axes>>().filter(|it| !it.is_empty() && is_held && !trace.has_few_shapes)
}

fn product(counts: impl Iterator<Item = usize>) -> usize {
    counts.fold(1, usize::saturating_mul)
}

/// How many shapes the model may take along these axes. One that the trace holds fixed may have
/// made entries just as well, so it is at least as many as the longest axis has.
fn count_shapes(lab: &Lab<'_>, axes: &Axes) -> usize {
    let own = product(axes.iter().map(|it| it.whole().count()));
    let all = lab.schema.operations.iter().flat_map(|it| it.values());
    all.filter_map(|(.., domain)| domain.sizes().filter(|it| it.is_axis))
        .map(|sizes| sizes.count())
        .fold(own, usize::max)
}

/// A run on some new shapes, on the same again, and last on the largest.
struct Twice {
    readings: Readings,
    /// The laps of each pass.
    laps: u32,
}

impl Twice {
    /// `None` if there is no time for it.
    fn run(
        lab: &Lab<'_>,
        coverage: &mut Coverage<'_>,
        (trace, axes): (&Trace, &Axes),
        leak: &Leak,
    ) -> Result<Option<Self>> {
        let drawn = product(axes.iter().map(SizeRange::count));
        let laps = leak.shows_at.clamp(SCREEN_LAPS * 2, MOST_LAPS).min(1 << drawn.ilog2().min(31));
        let until = lab.step_ends(SHARE);
        if lab.timer.now() + coverage.estimate(trace, laps * 2) > until {
            return Ok(None);
        }
        let mut run = lab.start(trace, Detail { stacks: Stacks::Survivors, for_scan: false })?;
        let done = run.advance(Leg::to(laps).until(until)).and_then(|()| {
            run.draws = Draws::new(lab.schema, trace, run.seed);
            run.advance(Leg::to(laps * 2).until(until))?;
            let largest: Vec<usize> = axes.iter().map(|range| range.high).collect();
            run.advance_on(&largest, Leg::to(laps * 2 + 1).until(until))
        });
        match done {
            Err(Halt::Error(error)) => Err(error),
            Err(_) => Ok(None),
            Ok(()) => {
                coverage.record(&run, trace);
                Ok(Some(Self { readings: std::mem::take(&mut run.readings), laps }))
            }
        }
    }

    fn gain(&self, sites: &[u32], from: u32, to: u32) -> i64 {
        let series = self.readings.sum(sites);
        series.at(to).amount - series.at(from).amount
    }

    /// What the sites gained in the first pass, and in the second. The first entries have no stack,
    /// so to replace one of those would look like a gain.
    fn gains(&self, sites: &[u32]) -> [i64; 2] {
        [0, self.laps].map(|start| self.gain(sites, start + self.laps / 4, start + self.laps))
    }
}

/// Whether it is new shapes that add to the leak, give or take the buffers of the last run.
pub(super) fn is_per_shape(
    lab: &Lab<'_>,
    coverage: &mut Coverage<'_>,
    trace: &Trace,
    leak: &Leak,
) -> Result<bool> {
    let Some(axes) = varied_axes(lab, trace, leak) else { return Ok(false) };
    Ok(Twice::run(lab, coverage, (trace, &axes), leak)?.is_some_and(|twice| {
        let [new, again] = twice.gains(&twice.readings.select(|site| leak.covers(site)));
        new > again.max(0) * 8
    }))
}

/// Whether the leak is a small cache of shapes. If so it is noted, and is no lead again within its
/// bound. `per_lap` is how fast it was seen to grow, and `trace` is its minimal trace.
pub(super) fn note_if_small(
    lab: &Lab<'_>,
    coverage: &mut Coverage<'_>,
    findings: &mut Findings,
    trace: &Trace,
    (leak, per_lap): (&Leak, f64),
) -> Result<bool> {
    let loaded = findings.marks.memory.as_ref().map(|memory| memory.loaded_bytes);
    let Some((loaded, axes)) = loaded.zip(varied_axes(lab, trace, leak)) else { return Ok(false) };
    let shapes = count_shapes(lab, &axes);
    if !is_small_beside(per_lap * shapes as f64, loaded) {
        return Ok(false);
    }
    let Some(twice) = Twice::run(lab, coverage, (trace, &axes), leak)? else { return Ok(false) };
    let Twice { ref readings, laps } = twice;
    let adds_again = |id: &u32| twice.gains(&[*id])[1] > 0;
    let mut sites = readings.select(|site| leak.covers(site));
    if sites.iter().any(adds_again) {
        return Ok(false);
    }
    // The runtime may have several such tables, and it is their sum that must be small.
    let others = rises(readings, laps, findings.known.filter(readings));
    let others = others.into_iter().filter(|rise| rise.sites.len() == 1).flat_map(|it| it.sites);
    sites.extend(others.filter(|id| readings.site(*id).resource.is_memory() && !adds_again(id)));
    sites.sort_unstable();
    sites.dedup();
    let usual = rate(&readings.sum(&sites), laps).amount;
    let at_the_largest = twice.gain(&sites, laps * 2, laps * 2 + 1) as f64;
    // Entries that are larger for a larger shape go on growing beyond the range.
    let each = match at_the_largest > usual * 2.0 {
        true => at_the_largest * shapes as f64 / product(axes.iter().map(SizeRange::count)) as f64,
        false => usual,
    };
    let bytes = each * shapes as f64;
    if usual <= 0.0 || !is_small_beside(bytes, loaded) {
        return Ok(false);
    }

    let scale = bytes / readings.sum(&sites).at(laps).amount.max(1) as f64;
    for (origin, (_, peak)) in by_origin(lab, readings, &sites) {
        // A table that has just doubled holds twice its share.
        findings.bounds.raise(origin, (peak as f64 * scale * 2.0) as i64);
    }
    findings.lessons += 1;
    let head =
        sites.iter().fold(sites[0], |a, b| max_by_key(a, *b, |id| twice.gain(&[*id], 0, laps)));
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
