//! Memory that is kept between calls. It is no leak, since it is bounded, but it is what fills a
//! container.
//!
//! The most that a run has kept is its *mark*. Marks come from the runs of the search, and from
//! a [`survey`] on rising shapes. With `max_retained` a mark above it is a finding
//! ([`gate`]). Settings are then tried on whatever is kept, and on whatever grows ([`cures`]).

pub(super) mod cures;
mod gate;
mod reloads;
mod survey;
mod trial;

use std::collections::HashSet;

pub(super) use cures::{Patient, for_resident, time_needed};
pub(super) use survey::largest_run;

use super::{Coverage, Findings, Lab, Result};
use crate::identity::Known;
use crate::report::{Memory, Size};
use crate::subject::{Run, interrupts};
use crate::trace::{Input, Trace};
use crate::verdict::{WORTH_A_CURE, high_water_mark};

/// A trace, and the most that it kept in this many laps.
#[derive(Clone)]
struct Mark {
    bytes: u64,
    trace: Trace,
    laps: u32,
    /// The same calls on only the values that set the mark, which is often enough.
    single: Trace,
    /// Gave the run its values of `any`.
    seed: u64,
}

#[derive(Default)]
pub(super) struct Marks {
    /// The highest that has not been explained yet.
    highest: Option<Mark>,
    /// The bytes of the last one that was.
    explained: Option<u64>,
    /// `None` without a survey.
    memory: Option<Memory>,
}

impl Marks {
    /// The bytes that are live after the setup, if there was a survey.
    pub fn loaded_bytes(&self) -> Option<u64> {
        self.memory.as_ref().map(|memory| memory.loaded_bytes)
    }

    pub fn into_memory(self) -> Option<Memory> {
        self.memory
    }

    /// Takes a run in which nothing new grew. The sites of known findings do not count.
    pub fn record(&mut self, lab: &Lab<'_>, run: &Run<'_>, trace: &Trace, known: &Known) {
        if lab.settings.max_retained.is_none() && self.memory.is_none() || !counts(lab, trace) {
            return;
        }
        let (bytes, laps) = high_water_mark(&run.readings, known.filter(&run.readings));
        if let Some(memory) = &mut self.memory {
            memory.retained_bytes = memory.retained_bytes.max(bytes);
            memory.peak_bytes = memory.peak_bytes.max(memory.loaded_bytes + bytes);
        }
        if self.highest.as_ref().map_or(self.explained, |it| Some(it.bytes)) < Some(bytes) {
            let single = trace.as_in_lap(lab.schema, run.seed, laps);
            self.highest = Some(Mark { bytes, trace: trace.clone(), laps, single, seed: run.seed });
        }
    }
}

/// Any limit can be passed by piling up handles, so a trace counts only if it makes one call again
/// and again, or has one handle of each kind. If there is a main operation, it is that call.
fn counts(lab: &Lab<'_>, trace: &Trace) -> bool {
    let is_one_call = || trace.is_one_call(lab.schema);
    let mut kinds = HashSet::new();
    match lab.main_operation() {
        _ if lab.is_replay() => true,
        Some(main) => {
            !trace.setup().is_empty()
                && trace.lap_calls().last().is_some_and(|call| call.operation == main)
                && is_one_call()
        }
        None => trace.handles(lab.schema).all(|(_, kind)| kinds.insert(kind)) || is_one_call(),
    }
}

/// Makes the survey if the plan has one, of the replayed trace if there is one. `saved` are the
/// traces that once kept too much.
pub(super) fn begin(
    lab: &Lab<'_>,
    findings: &mut Findings,
    replayed: Option<&Trace>,
    saved: &[Trace],
) -> Result<()> {
    if let Some(survey) = &lab.plan.survey {
        lab.announce("measuring memory");
        survey::survey(lab, survey, findings, replayed)?;
        explain(lab, findings)?;
    }
    for trace in saved {
        if !gate::has_failed(findings) {
            gate::run_saved(lab, findings, trace)?;
            explain(lab, findings)?;
        }
    }
    Ok(())
}

/// Deals with the marks of the search, and tries cures for what it found.
pub(super) fn finish(
    lab: &Lab<'_>,
    coverage: &Coverage<'_>,
    findings: &mut Findings,
) -> Result<()> {
    if !interrupts::has_come() {
        explain(lab, findings)?;
        cures::for_growth(lab, coverage, findings);
    }
    Ok(())
}

/// Holds the highest mark against the limit, and tries cures for it. A mark that is not much above
/// the last one would only be explained in the same way again.
fn explain(lab: &Lab<'_>, findings: &mut Findings) -> Result<()> {
    let Some(mark) = findings.marks_mut().highest.take() else { return Ok(()) };
    let limit = lab.settings.max_retained.filter(|limit| mark.bytes > *limit);
    let is_news = findings.marks().explained.is_none_or(|before| {
        mark.bytes > WORTH_A_CURE && mark.bytes / 2 > before && findings.marks().memory.is_some()
    });
    if gate::has_failed(findings) || limit.is_none() && !is_news {
        return Ok(());
    }
    let is_first = findings.marks_mut().explained.replace(mark.bytes).is_none();
    let mut shown = None;
    if let Some(limit) = limit {
        shown = gate::report(lab, findings, &mark, limit)?;
    } else if findings.marks().memory.is_some() && mark.bytes > WORTH_A_CURE {
        // The survey's mark is that of its largest shape, if somewhat higher for those before it.
        shown = match is_first {
            true => {
                let alone = Mark { trace: mark.single.clone(), laps: 1, ..mark };
                gate::plainest(lab, &alone, 0)?
            }
            false => gate::plainest(lab, &mark, mark.bytes / 2)?,
        };
    }
    let (Some(memory), Some((trace, without))) = (&mut findings.marks_mut().memory, shown) else {
        return Ok(());
    };
    set_trace(lab, memory, &trace);
    memory.shape = shape_of(lab, &trace);
    // Those for free pages are about other memory, and still hold.
    memory.cures.retain(|cure| cure.with.retained_bytes.is_none());
    memory.cures.splice(..0, cures::for_retention(lab, &trace, &without));
    let cures = memory.cures.clone();
    findings.retention_was_cured(&cures);
    Ok(())
}

fn set_trace(lab: &Lab<'_>, memory: &mut Memory, trace: &Trace) {
    memory.trace = trace.print(lab.schema);
    memory.varies = trace.calls().any(|call| call.inputs.contains(&Input::Any));
}

/// The sizes in the last call that has any. It is empty if one of them varies.
fn shape_of(lab: &Lab<'_>, trace: &Trace) -> Vec<Size> {
    let sizes = trace.calls().map(|call| {
        let arguments = lab.schema.operations[call.operation].values();
        let sized = arguments.filter(|(.., domain)| domain.sizes().is_some());
        let size = |(at, name, _): (usize, &str, _)| match &call.inputs[at] {
            Input::Value(text) => Some(Size { name: name.to_owned(), size: text.parse().ok()? }),
            _ => None,
        };
        sized.map(size).collect::<Vec<_>>()
    });
    let last = sizes.filter(|sizes| !sizes.is_empty()).last().unwrap_or_default();
    last.into_iter().collect::<Option<_>>().unwrap_or_default()
}
