//! Tells growth that only new shapes of the inputs add to, by running the same shapes twice.

use std::time::Duration;

use crate::identity::Leak;
use crate::meter::{Detail, Stacks};
use crate::schema::SizeRange;
use crate::search::tuning::FURTHER_RUN;
use crate::search::{Coverage, Lab, Result};
use crate::subject::{Halt, Leg, Run};
use crate::trace::{Draws, Input, Trace};
use crate::verdict::SCREEN_LAPS;

/// The most new shapes in the first pass. Each is run again, so more would cost a slow subject dear.
const MOST_LAPS: u32 = 128;

/// The ranges of a trace's `any`, if each is an axis and the leak is memory that is held.
pub(super) fn varied_axes(lab: &Lab<'_>, trace: &Trace, leak: &Leak) -> Option<Vec<SizeRange>> {
    let arguments = trace.lap_calls().flat_map(|call| {
        let values = lab.schema.operations[call.operation].values();
        values.filter(|(at, ..)| call.inputs[*at] == Input::Any)
    });
    let axes = arguments.map(|(.., domain)| domain.sizes().filter(|sizes| sizes.is_axis));
    let is_held = !leak.is_lost && leak.members.iter().all(|site| site.resource.is_memory());
    axes.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty() && is_held && !trace.has_few_shapes)
}

/// A run that has been on some new shapes, and then on the same again.
pub(super) struct Twice<'a> {
    pub run: Run<'a>,
    /// The laps of each pass.
    pub laps: u32,
    until: Duration,
}

/// Whether the run got through, and an error only for a failure of the tool's own.
fn got_through(result: std::result::Result<(), Halt>) -> Result<bool> {
    match result {
        Err(Halt::Error(error)) => Err(error),
        result => Ok(result.is_ok()),
    }
}

impl<'a> Twice<'a> {
    /// `None` if there is no time for it.
    pub fn run(
        lab: &Lab<'a>,
        coverage: &mut Coverage<'_>,
        (trace, axes): (&Trace, &[SizeRange]),
        leak: &Leak,
    ) -> Result<Option<Self>> {
        let shapes = axes.iter().map(SizeRange::count).fold(1, usize::saturating_mul);
        let laps = leak.shows_at.clamp(SCREEN_LAPS * 2, MOST_LAPS).min(1 << shapes.ilog2().min(31));
        let until = lab.step_ends(FURTHER_RUN);
        if lab.timer.now() + coverage.estimate(trace, laps * 5 / 2) > until {
            return Ok(None);
        }
        let mut run = lab.start(trace, Detail { stacks: Stacks::Survivors, for_scan: false })?;
        let is_done = got_through([laps, laps * 2, laps * 5 / 2].into_iter().try_for_each(|to| {
            run.draws = Draws::new(lab.schema, trace, run.seed);
            run.advance(Leg::to(to).until(until))
        }))?;
        coverage.record(&run, trace);
        Ok(is_done.then_some(Self { run, laps, until }))
    }

    fn gain(&self, sites: &[u32], from: u32, to: u32) -> i64 {
        let series = self.run.readings.sum(sites);
        series.at(to).amount - series.at(from).amount
    }

    /// What the sites gained on new shapes, and on old ones. The first entries have no stack, so to
    /// replace one of those would look like a gain. The laps double over the second window, so that
    /// a buffer that every call adds to has to double in it too.
    pub fn gains(&self, sites: &[u32]) -> [i64; 2] {
        let laps = self.laps;
        [self.gain(sites, laps / 4, laps), self.gain(sites, laps * 5 / 4, laps * 5 / 2)]
    }

    /// Makes one more lap, on these sizes.
    pub fn then(&mut self, sizes: &[usize], sites: &[u32]) -> Result<Lap> {
        let (lap, failures) = (self.run.readings.laps + 1, self.run.failures());
        Ok(match got_through(self.run.advance_on(sizes, Leg::to(lap).until(self.until)))? {
            false => Lap::Unclear,
            true if self.run.failures() > failures => Lap::Refused,
            true => Lap::Gained(self.gain(sites, lap - 1, lap) as f64),
        })
    }
}

#[derive(PartialEq)]
pub(super) enum Lap {
    Gained(f64),
    Refused,
    Unclear,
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
        let [new, again] = twice.gains(&twice.run.readings.select(|site| leak.covers(site)));
        new > again.max(0) * 8
    }))
}
