//! From a mark to the plainest trace that sets it, and to a finding if it is over the limit.

use super::Mark;
use super::trial::{Conditions, Trial};
use crate::meter::{Detail, Stacks};
use crate::plan::News;
use crate::render::bytes;
use crate::report::{Finding, Frame, Kind, Retention};
use crate::search::findings::{Found, Identity};
use crate::search::tuning::{FURTHER_RUN, SAVED_MARK};
use crate::search::{Findings, Lab, Result};
use crate::subject::{FOREVER, Halt, Leg};
use crate::trace::{Input, Trace, shrink};
use crate::verdict::{FEWEST_RUNS, SCREEN_LAPS, checkpoints, has_settled, kept_after};
use crate::worker::Job;

pub(super) fn has_failed(findings: &Findings) -> bool {
    findings.found().iter().any(|found| found.finding.retention.is_some())
}

/// Runs a trace that once kept too much, until it does so again or has had its share of the time.
pub(super) fn run_saved(lab: &Lab<'_>, findings: &mut Findings, trace: &Trace) -> Result<()> {
    let Some(limit) = lab.settings.max_retained else { return Ok(()) };
    let job = Job { memory_limit: u64::MAX, ..lab.job(trace, Detail::PLAIN) };
    let mut run = lab.runs.start(&job, lab.new_seed(), lab.patience())?;
    let (allowance, until) =
        (lab.settings.search_time().mul_f64(SAVED_MARK), lab.step_ends(FURTHER_RUN));
    // The first checkpoint may be too dear, and a shape can settle before it.
    let first_runs = FEWEST_RUNS.min(lab.horizon())..SCREEN_LAPS.min(lab.horizon());
    for to in first_runs.chain(checkpoints(lab.horizon())) {
        let has_settled = has_settled(&kept_after(&run.readings, 1..=run.readings.laps));
        let allowance = if has_settled || to > SCREEN_LAPS { allowance } else { FOREVER };
        let halt = run.advance(Leg { allowance, ..Leg::to(to).until(until) }).err();
        findings.record_mark(lab, &run, trace);
        match halt {
            Some(Halt::Error(error)) => return Err(error),
            None if findings.marks().highest.as_ref().is_none_or(|mark| mark.bytes <= limit) => {}
            _ => break,
        }
    }
    Ok(())
}

/// The plainest form of the mark's trace that keeps more than `least` in a fresh process.
pub(super) fn plainest(lab: &Lab<'_>, mark: &Mark, least: u64) -> Result<Option<(Trace, Trial)>> {
    let until = lab.step_ends(FURTHER_RUN);
    let (settling, as_it_was) =
        (Conditions::until_settled(mark.seed), Conditions::new(mark.laps, mark.seed));
    let mut forms = vec![(&mark.single, settling)];
    forms.extend((mark.laps > FEWEST_RUNS).then_some((&mark.single, as_it_was)));
    forms.extend((mark.trace != mark.single).then_some((&mark.trace, as_it_was)));
    for (trace, conditions) in forms {
        let trial = Trial::run(lab, trace, conditions, until)?;
        if let Some(trial) = trial.filter(|trial| trial.retained_bytes() > least) {
            return Ok(Some((trace.clone(), trial)));
        }
    }
    Ok(None)
}

/// Makes a finding of a mark above the limit. Returns its minimal trace, and the run of that.
pub(super) fn report(
    lab: &Lab<'_>,
    findings: &mut Findings,
    mark: &Mark,
    limit: u64,
) -> Result<Option<(Trace, Trial)>> {
    lab.announce("shrinking");
    let Some((start, trial)) = plainest(lab, mark, limit)? else {
        findings.doubt(format!(
            "this trace kept {} between calls, which is over `max_retained`, but was not seen to \
             again before time ran out{}",
            bytes(mark.bytes as f64),
            lab.quote(&mark.single)
        ));
        return Ok(None);
    };
    let (trace, trial, was_cut) = minimise(lab, start, trial, limit)?;
    let retained_bytes = trial.retained_bytes();
    let [kept, most] = [retained_bytes, limit].map(|amount| bytes(amount as f64));
    let finding = Finding {
        trace: trace.print(lab.schema),
        calls: trace.calls().count(),
        shrunk_from: mark.trace.calls().count(),
        shrinking_was_cut: was_cut,
        message: Some(format!("{kept} is kept between calls, which is over the limit of {most}")),
        retention: Some(Retention {
            retained_bytes,
            limit_bytes: limit,
            retained_laps: trial.readings.laps,
        }),
        own_stack: largest_site(lab, &trace, &trial)?,
        signature: Kind::Retained.to_string(),
        seconds: lab.timer.now().as_secs_f64(),
        ..Finding::new(Kind::Retained)
    };
    lab.plan.tell(News::Finding(&finding));
    let identity = Identity::Retention;
    findings.add(Found { finding, trace: trace.clone(), is_suspect: false, identity });
    Ok(Some((trace, trial)))
}

/// Takes out the calls that the mark does not need, and says whether time ran out first.
///
/// The values stay as they are. The size that sets the mark tells a reader more than the smallest
/// one that passes the limit.
fn minimise(
    lab: &Lab<'_>,
    start: Trace,
    mut best: Trial,
    limit: u64,
) -> Result<(Trace, Trial, bool)> {
    let values = |trace: &Trace| -> Vec<(usize, Vec<Input>)> {
        let is_value = |input: &&Input| !matches!(input, Input::Handle(_));
        let calls = trace.calls();
        calls
            .map(|it| (it.operation, it.inputs.iter().filter(is_value).cloned().collect()))
            .collect()
    };
    let (given, until, mut error) = (values(&start), lab.step_ends(FURTHER_RUN), None);
    let main = lab.main_operation().filter(|main| start.calls_operation(*main));
    let mut keeps_too_much = |candidate: &Trace| {
        let is_plausible = values(candidate).iter().all(|call| given.contains(call))
            && main.is_none_or(|main| candidate.lap_calls().any(|call| call.operation == main))
            // A request is made anew for each call, and is no part of what was loaded.
            && (main.is_none() || candidate.setup_len == start.setup_len);
        let trial = || Trial::run(lab, candidate, best.conditions, until);
        match (is_plausible && error.is_none()).then(trial) {
            Some(Ok(Some(trial))) if trial.retained_bytes() > limit => {
                best = trial;
                return true;
            }
            Some(Err(why)) => error = Some(why),
            _ => {}
        }
        false
    };
    let trace = shrink(lab.schema, start.clone(), &mut keeps_too_much);
    error.map_or(Ok((trace, best, lab.timer.now() > until)), Err)
}

/// The stack that allocates most of what is kept, if there is time to take stacks.
fn largest_site(lab: &Lab<'_>, trace: &Trace, plain: &Trial) -> Result<Vec<Frame>> {
    // A subject that is surveyed makes too many blocks in its setup to take a stack for each.
    let stacks = if lab.plan.survey.is_some() { Stacks::Survivors } else { Stacks::Early };
    if stacks == Stacks::Survivors && plain.conditions.laps <= FEWEST_RUNS {
        return Ok(Vec::new());
    }
    let conditions =
        Conditions { detail: Some(Detail { stacks, for_scan: false }), ..plain.conditions };
    let Some(Trial { readings, .. }) =
        Trial::run(lab, trace, conditions, lab.step_ends(FURTHER_RUN))?
    else {
        return Ok(Vec::new());
    };
    let sites = readings.sites.values();
    let sites = sites.filter(|(site, _)| site.resource.is_memory() && !site.stack.is_empty());
    let largest =
        sites.max_by_key(|(_, it)| it.peak(readings.laps).map(|top| top.1 - it.at(0).amount));
    Ok(largest.map(|(site, _)| lab.symbols().stack(&site.stack)).unwrap_or_default())
}
