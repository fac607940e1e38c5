//! Measures what the main operation keeps, on rising shapes.
//!
//! An arena's size depends on the order of the shapes that it has served. Rising ones make it
//! largest, since what it has is never enough for the next. So this is the figure to size a
//! container by.

use std::time::Duration;

use super::trial::settle;
use super::{Mark, cures, reloads, set_trace, shape_of};
use crate::meter::{Detail, process};
use crate::plan::Survey;
use crate::report::{Ladder, Memory, Rung, Stopped};
use crate::schema::SizeRange;
use crate::search::tuning::{LONGEST_LADDER, SINGLE_LADDERS, SURVEY};
use crate::search::{Findings, Lab, Result};
use crate::subject::{Halt, Leg, Run};
use crate::trace::{Recipes, Systematic, Trace, rungs, systematic};
use crate::verdict::{FEWEST_RUNS, WORTH_A_CURE, kept_after, live_bytes};
use crate::worker::{Job, Purpose};

/// A shape is twice as large as the one before. It may take up to this many times the memory and
/// the time, as attention does.
const GROWTH: u32 = 4;

/// What one ladder showed.
struct Climb {
    loaded_bytes: u64,
    /// What the setup and a run of the smallest shape took.
    load_time: Duration,
    /// Each shape that ran, and the memory after it.
    rungs: Vec<(Vec<usize>, Rung)>,
    /// The shape of each run, as far as it changed what was kept.
    runs: Vec<Vec<usize>>,
    stopped_by: Option<Stopped>,
    /// What was kept at the end, less what each run adds.
    lasting_steps: u64,
}

/// Sets the report's figures for memory, and the first mark.
pub(super) fn survey(
    lab: &Lab<'_>,
    survey: &Survey,
    findings: &mut Findings,
    replayed: Option<&Trace>,
) -> Result<()> {
    let Some(trace) = replayed.cloned().or_else(|| served(lab)) else { return Ok(()) };
    let (names, ranges) = if replayed.is_some() { Default::default() } else { sizes(lab, &trace) };
    // Sizes that the user gave, or set a limit for, are worth more time than those found by trying.
    let allowance = match survey.has_given_sizes || lab.settings.max_retained.is_some() {
        true => lab.settings.deadline() / 3,
        false => lab.settings.search_time().mul_f64(SURVEY),
    };
    let whole = climb(lab, &trace, &ranges, replayed.is_none(), allowance)?;
    if let (Some(why), Some(_)) = (&whole.stopped_by, lab.settings.max_retained) {
        findings.doubt(format!("`max_retained` was not checked at the largest sizes: {why}"));
    }
    let most = |figure: fn(&Rung) -> u64| whole.rungs.iter().map(|it| figure(&it.1)).max();
    let (retained, peak) = (most(|it| it.retained_bytes), most(|it| it.peak_bytes));
    lab.arena_bytes.set(whole.lasting_steps);
    let mut memory = Memory {
        loaded_bytes: whole.loaded_bytes,
        retained_bytes: retained.unwrap_or(0),
        peak_bytes: peak.unwrap_or(whole.loaded_bytes),
        stopped_by: whole.stopped_by.as_ref().map(Stopped::to_string),
        ..Memory::default()
    };
    if let Some(top) = whole.rungs.iter().position(|(_, rung)| Some(rung.peak_bytes) == peak) {
        let (sizes, rung) = &whole.rungs[top];
        let single = trace.unrolled(&[sizes]);
        set_trace(lab, &mut memory, &single);
        memory.shape.clone_from(&rung.shape);
        let shapes: Vec<&[usize]> = whole.runs.iter().map(Vec::as_slice).collect();
        let whole_trace =
            if whole.rungs.len() == 1 { single.clone() } else { trace.unrolled(&shapes) };
        memory.cures = cures::for_free_pages(lab, &single, rung);
        let (bytes, seed) = (memory.retained_bytes, lab.seed);
        findings.marks_mut().highest =
            Some(Mark { bytes, trace: whole_trace, laps: 1, single, seed });
    }

    if replayed.is_none() && !whole.rungs.is_empty() && whole.loaded_bytes > WORTH_A_CURE {
        let is_affordable =
            process::available_memory().is_none_or(|it| whole.loaded_bytes < it / 8);
        if let Some(trace) = of_main_operation(lab, systematic::reloaded).filter(|_| is_affordable)
        {
            memory.reloads = reloads::measure(lab, &trace, whole.load_time)?;
        }
    }

    let rising: Vec<usize> = (0..ranges.len()).filter(|at| ranges[*at].count() > 1).collect();
    let ladder = |axes: &[usize], climb: Climb| Ladder {
        dimensions: axes.iter().map(|axis| names[*axis].clone()).collect(),
        rungs: climb.rungs.into_iter().map(|(_, rung)| rung).collect(),
    };
    memory.ladders.push(ladder(&rising, whole));
    for &axis in rising.iter().filter(|_| rising.len() > 1) {
        let mut alone: Vec<_> = ranges.iter().map(|it| SizeRange { high: it.low, ..*it }).collect();
        alone[axis] = ranges[axis];
        let allowance = lab.settings.search_time().mul_f64(SINGLE_LADDERS) / rising.len() as u32;
        memory.ladders.push(ladder(&[axis], climb(lab, &trace, &alone, true, allowance)?));
    }
    findings.marks_mut().memory = Some(memory);
    Ok(())
}

/// The main operation is measured even if the search leaves it out.
fn of_main_operation(lab: &Lab<'_>, trace: fn(Systematic<'_>, usize) -> Trace) -> Option<Trace> {
    let mut schema = lab.schema.clone();
    schema.operations.iter_mut().for_each(|operation| operation.is_left_out = false);
    let api = Systematic { schema: &schema, recipes: &Recipes::new(&schema) };
    Some(trace(api, lab.main_operation()?))
}

/// One load, and a run on new inputs in each lap.
fn served(lab: &Lab<'_>) -> Option<Trace> {
    of_main_operation(lab, systematic::served)
}

/// The same, with every size at its high end.
pub(in crate::search) fn largest_run(lab: &Lab<'_>) -> Option<Trace> {
    let trace = served(lab)?;
    let highs: Vec<usize> = sizes(lab, &trace).1.iter().map(|range| range.high).collect();
    Some(trace.unrolled(&[&highs]))
}

/// The names and the ranges of the sizes in the loop.
fn sizes(lab: &Lab<'_>, trace: &Trace) -> (Vec<String>, Vec<SizeRange>) {
    let arguments = trace.lap_calls().flat_map(|it| lab.schema.operations[it.operation].values());
    arguments.filter_map(|(_, name, it)| Some((name.to_owned(), it.sizes()?))).unzip()
}

/// Runs the shapes in turn, in one process, for as long as the next one promises to fit into the
/// machine's memory and the `allowance` of the subject's own time. Without `sets_sizes` there is
/// one rung, on whatever the trace draws.
fn climb(
    lab: &Lab<'_>,
    trace: &Trace,
    ranges: &[SizeRange],
    sets_sizes: bool,
    allowance: Duration,
) -> Result<Climb> {
    let job =
        Job { memory_limit: u64::MAX, purpose: Purpose::Samples, ..lab.job(trace, Detail::PLAIN) };
    let room = process::available_memory().map_or(u64::MAX, |memory| memory / 4 * 3);
    let (mut run, until) =
        (lab.runs.start(&job, lab.seed, lab.patience())?, lab.timer.after(LONGEST_LADDER));
    let mut found = Climb {
        loaded_bytes: 0,
        load_time: Duration::ZERO,
        rungs: Vec::new(),
        runs: Vec::new(),
        stopped_by: None,
        lasting_steps: 0,
    };
    let mut go = || -> std::result::Result<Option<Stopped>, Halt> {
        run.advance(Leg::to(0).until(until))?;
        found.loaded_bytes = live_bytes(&run.readings, 0);
        let (resident, began) = (run.resident_bytes()?.unwrap_or(0), run.effort.own);
        let (mut one_run, mut last_peak) = (Duration::ZERO, 0);
        for sizes in rungs(ranges) {
            let (before, failed) = (run.effort.own, run.failures());
            if before - began + one_run * FEWEST_RUNS * 2 > allowance
                || one_run * GROWTH > lab.settings.call_timeout
            {
                return Ok(Some(Stopped::TooSlow));
            } else if last_peak * u64::from(GROWTH) > room {
                return Ok(Some(Stopped::TooLarge));
            }
            let first = run.readings.laps + 1;
            settle(&mut run, first, |run, leg| match sets_sizes {
                true => run.advance_on(&sizes, leg.until(until)),
                false => run.advance(leg.until(until)),
            })?;
            let (kept, peak_bytes) =
                (kept_after(&run.readings, first..=run.readings.laps), peak(&run));
            one_run = (run.effort.own - before) / kept.len() as u32;
            if first == 1 {
                found.load_time = began + one_run;
            }
            last_peak = peak_bytes - found.loaded_bytes;
            // The subject may refuse some of the sizes in its range.
            if run.failures() == failed || !sets_sizes {
                if let [.., before, last] = kept[..] {
                    let leaked = last.saturating_sub(before) * u64::from(run.readings.laps);
                    found.lasting_steps = last.saturating_sub(leaked);
                }
                let changes = kept.windows(2).rposition(|pair| pair[0] != pair[1]).unwrap_or(0) + 2;
                found.runs.extend(std::iter::repeat_n(sizes.clone(), changes));
                let rung = Rung {
                    shape: shape_of(lab, &trace.unrolled(&[&sizes])),
                    retained_bytes: kept.into_iter().fold(0, u64::max),
                    peak_bytes,
                    resident_bytes: run.resident_bytes()?.unwrap_or(0).saturating_sub(resident),
                };
                found.rungs.push((sizes, rung));
            }
        }
        let top = ranges.iter().map(|range| &range.high);
        let has_reached = found.rungs.last().is_some_and(|(sizes, _)| sizes.iter().eq(top));
        Ok((!has_reached).then_some(Stopped::Refused))
    };
    found.stopped_by = match go() {
        Ok(why) => why,
        Err(Halt::Error(error)) => return Err(error),
        Err(Halt::Fault(fault)) => Some(Stopped::Fault(fault.message)),
        Err(Halt::Limit(limit)) => {
            Some(Stopped::Limit(lab.describe_limit(limit, job.memory_limit)))
        }
        Err(Halt::Spent | Halt::Cut) => Some(Stopped::Time),
    };
    Ok(found)
}

/// The most bytes that were live at any moment since the setup.
fn peak(run: &Run<'_>) -> u64 {
    let mut most =
        (0..=run.readings.laps).map(|lap| live_bytes(&run.readings, lap)).fold(0, u64::max);
    for calls in run.samples.chunk_by(|a, b| a.lap == b.lap).filter(|calls| calls[0].lap > 0) {
        let mut live = live_bytes(&run.readings, calls[0].lap - 1);
        for call in calls {
            most = most.max(live.saturating_add_signed(call.usage.both.peak));
            live = live.saturating_add_signed(call.usage.both.retained);
        }
    }
    most
}
