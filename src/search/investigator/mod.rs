//! Takes one lead from its screen to a verdict, and each leak in it to a minimal trace.
//!
//! A first close run, in a fresh subject, tells the leaks of the trace apart ([`confirm`]). The
//! trace is shrunk against each ([`minimise`]). A last run of the result decides, and gives the
//! evidence for the report ([`explain`]). Every step gets a share of the time that is left until the
//! deadline, and if the last one runs out of it, the evidence of the first is reported.

mod confirm;
mod evidence;
mod exhaustion;
mod explain;
mod faults;
mod losses;
mod minimise;
mod rising;
mod scout;
mod shapes;
mod small_cache;

use std::time::Duration;

use super::findings::Found;
use super::scheduler::Task;
use super::{Coverage, Findings, Lab, Result};
use crate::identity::{Group, Leak};
use crate::plan::News;
use crate::readings::{Cause, Fault, Limit};
use crate::search::tuning::{AFTER_A_SLIP, MOST_FINDINGS};
use crate::trace::Trace;
use crate::verdict::{FEWEST_LAPS, rate};
use confirm::{Confirmation, Verdict};
use evidence::Evidence;
pub(super) use faults::{not_seen_again, only_on_the_moved_clock};
use minimise::{Shrunk, minimise};
pub(super) use rising::within_bounds;
use small_cache::with_every_axis;

/// Why a trace is looked at closely, and what the search wanted of it.
#[derive(Clone, Copy, Default)]
pub(super) struct Lead {
    /// The lap at which something was rising. Fewer laps cannot clear it.
    pub seen_at: u32,
    /// While nothing rises, it gets these laps if it can do them within this much work.
    pub laps: u32,
    pub allowance: Duration,
    /// For a trace that has had no screen, the allowance for the laps that one would have run.
    pub first_allowance: Option<Duration>,
    /// Whether the clock was being moved when something rose, so that a timer may be the cause.
    pub is_timed: bool,
}

impl Lead {
    pub fn of(task: &Task) -> Self {
        let Task { laps, allowance, close_from_the_start: first_allowance, .. } = *task;
        Self { seen_at: 0, laps, allowance, first_allowance, is_timed: false }
    }
}

pub(super) struct Investigator<'a, 'b> {
    pub lab: &'a Lab<'a>,
    pub coverage: &'a mut Coverage<'b>,
    pub findings: &'a mut Findings,
}

/// A trace, and a run that shows what grows in it.
struct Shown {
    shrunk: Shrunk,
    evidence: Box<Evidence>,
}

impl Investigator<'_, '_> {
    pub fn follow(&mut self, trace: &Trace, mut lead: Lead) -> Result<()> {
        let trace = &mut trace.clone();
        while !self.findings.is_full() {
            self.findings.look_past_shapes(self.lab, trace);
            self.lab.announce("confirming a lead");
            let (began, lessons, found) =
                (self.lab.timer.work(), self.findings.lessons(), self.findings.found().len());
            let first = match self.confirm(trace, lead, None)? {
                Verdict::Growing(evidence) => evidence,
                other => return self.leave(trace, other),
            };
            let mut last_runs = Vec::new();
            for group in &first.groups {
                if self.is_new(&first, group) && !self.findings.is_full() {
                    self.settle(trace, (&first, group), &mut last_runs)?;
                }
            }
            // A run that ended early for one leak has not cleared the rest of the trace.
            if !self.findings.found()[found..].iter().any(|found| !found.is_suspect) {
                lead.allowance =
                    lead.allowance.saturating_sub(self.lab.timer.work().saturating_sub(began));
            }
            if self.findings.lessons() == lessons || lead.allowance.is_zero() {
                return Ok(());
            }
        }
        self.findings
            .doubt(format!("leads were no longer followed after {MOST_FINDINGS} findings"));
        Ok(())
    }

    /// `seed` gave the draws of the run that had the fault.
    pub fn follow_fault(&mut self, trace: &Trace, fault: Fault, seed: u64) -> Result<()> {
        if self.findings.accounts_for(&fault, trace) {
            return Ok(());
        }
        let hasty = faults::hasty_limit(self.lab, self.coverage);
        match faults::shrink_fault(self.lab, trace, (&fault, seed), hasty)? {
            None => self.findings.doubt(not_seen_again(self.lab, trace, &fault)),
            Some((shrunk, again)) if self.findings.accounts_for(&again, &shrunk.trace) => {}
            Some((shrunk, again)) => {
                if again.cause == Cause::Hang {
                    self.lab.call_limit.set(hasty);
                }
                self.report(explain::fault(self.lab, trace, shrunk, again));
            }
        }
        Ok(())
    }

    fn confirm(&mut self, trace: &Trace, lead: Lead, leak: Option<&Leak>) -> Result<Verdict> {
        Confirmation::run(self.lab, self.coverage, self.findings, trace, lead, leak)
    }

    /// Whether neither a finding nor a known cache has come to account for a group since its run.
    fn is_new(&self, evidence: &Evidence, group: &Group) -> bool {
        let is_open = self.findings.known().filter(&evidence.readings);
        let within = within_bounds(self.lab, self.findings, &evidence.readings, &group.roots);
        let is_bounded = |id: &u32| !group.is_lost && within.contains(id);
        group.roots.iter().any(|id| is_open(evidence.readings.site(*id)) && !is_bounded(id))
    }

    /// Deals with a run that gave no evidence.
    fn leave(&mut self, trace: &Trace, verdict: Verdict) -> Result<()> {
        match verdict {
            Verdict::Undecided(laps, limit) => {
                let advice = limit.map_or("raise `time`", Limit::advice);
                let what = match laps < FEWEST_LAPS {
                    true => "did not get through enough laps to show whether it grows".into(),
                    false => format!("was still growing when it was cut off after {laps} laps"),
                };
                self.findings
                    .doubt(format!("this trace {what}; {advice}{}", self.lab.quote(trace)));
                Ok(())
            }
            Verdict::Fault(fault, seed) => self.follow_fault(trace, fault, seed),
            Verdict::Growing(_) | Verdict::Cleared(_) => Ok(()),
        }
    }

    /// Shrinks the trace against one group, and has the result confirmed afresh. `last_runs` are
    /// those of the trace's earlier groups, which often show this one too.
    fn settle(
        &mut self,
        trace: &Trace,
        (first, group): (&Evidence, &Group),
        last_runs: &mut Vec<Shown>,
    ) -> Result<()> {
        let mut leak = first.leak(self.lab, group);
        leak.despite = self.findings.known().releasers_of(&leak.roots);
        let per_lap = rate(&first.readings.sum(&group.sites), first.laps).amount;
        // One call on varied shapes is plain enough, and a slow subject has no time to shrink it.
        let is_plain =
            trace.is_one_call(self.lab.schema) && with_every_axis(self.lab, trace) == *trace;
        if is_plain && self.note_if_small(trace, &leak, per_lap)? {
            return Ok(());
        }
        let earlier = last_runs.iter().find(|it| {
            leak.is_within_reach(&it.shrunk.trace) && it.evidence.group_of(&leak).is_some()
        });
        let mut shrunk =
            minimise(self.lab, self.coverage, earlier.map_or(trace, |it| &it.shrunk.trace), &leak)?;
        if let Some(earlier) = earlier.filter(|it| it.shrunk.trace == shrunk.trace) {
            return self.record(trace, shrunk, &earlier.evidence, &leak);
        }
        let widened = with_every_axis(self.lab, &shrunk.trace);
        if !is_plain && self.note_if_small(&widened, &leak, per_lap)? {
            return Ok(());
        }
        let mut verdict = self.last_word(&shrunk.trace, &leak, Lead::default())?;
        let has_levelled_off =
            matches!(verdict, Verdict::Cleared(laps) if laps > self.lab.horizon());
        let is_open = matches!(verdict, Verdict::Growing(_) | Verdict::Undecided(_, None));
        if !is_open && !has_levelled_off && shrunk.trace != *trace {
            (verdict, shrunk) = self.after_a_slip(trace, &mut leak)?;
        }
        match verdict {
            Verdict::Growing(evidence) => {
                self.record(trace, shrunk.clone(), &evidence, &leak)?;
                last_runs.push(Shown { shrunk, evidence });
            }
            Verdict::Cleared(_) if group.is_lost => self.findings.losses_were_bounded(),
            Verdict::Undecided(_, None) | Verdict::Fault(Fault { cause: Cause::Hang, .. }, _) => {
                // The last run did not get far enough, and what the first one saw must not be lost.
                let is_suspect =
                    first.is_suspect || !group.is_lost && matches!(verdict, Verdict::Undecided(..));
                let was_cut = shrunk.was_cut || shrunk.trace != *trace;
                let evidence = Evidence { is_suspect, ..first.clone() };
                self.record(trace, Shrunk { trace: trace.clone(), was_cut }, &evidence, &leak)?;
            }
            other => self.leave(&shrunk.trace, other)?,
        }
        Ok(())
    }

    /// The minimal trace did not hold. Either the lead was bounded after all, or shrinking slipped
    /// to a trace that is. In that case it starts again, and asks more laps of every candidate.
    fn after_a_slip(&mut self, trace: &Trace, leak: &mut Leak) -> Result<(Verdict, Shrunk)> {
        let allowance = self.lab.settings.search_time().mul_f64(AFTER_A_SLIP);
        let verdict = self.last_word(
            trace,
            leak,
            Lead { laps: self.lab.horizon(), allowance, ..Lead::default() },
        )?;
        let mut unshrunk = Shrunk { trace: trace.clone(), was_cut: false };
        if let Verdict::Growing(evidence) = &verdict {
            leak.demand(evidence.laps.min(self.lab.horizon()));
            let shrunk = minimise(self.lab, self.coverage, trace, leak)?;
            if shrunk.trace != *trace
                && let holds @ Verdict::Growing(_) =
                    self.last_word(&shrunk.trace, leak, Lead::default())?
            {
                return Ok((holds, shrunk));
            }
            unshrunk.was_cut = shrunk.was_cut;
        }
        Ok((verdict, unshrunk))
    }

    fn last_word(&mut self, trace: &Trace, leak: &Leak, lead: Lead) -> Result<Verdict> {
        self.lab.announce("following growth with its minimal trace");
        self.confirm(
            trace,
            Lead { seen_at: leak.confirmed_at, is_timed: leak.clock_step.is_some(), ..lead },
            Some(leak),
        )
    }

    fn record(
        &mut self,
        original: &Trace,
        shrunk: Shrunk,
        evidence: &Evidence,
        leak: &Leak,
    ) -> Result<()> {
        self.lab.announce("explaining a finding");
        let Some(group) = evidence.group_of(leak) else { return Ok(()) };
        let found = explain::growth(
            self.lab,
            self.coverage,
            self.findings,
            (original, shrunk),
            (evidence, group),
            leak,
        )?;
        self.report(found);
        Ok(())
    }

    fn report(&mut self, found: Found) {
        if !found.finding.is_allowed() {
            let news = if found.is_suspect { News::Suspect } else { News::Finding };
            self.lab.plan.tell(news(&found.finding));
            // The check cannot be clean any more, so a cure is worth more than further cases.
            self.lab.timer.insist_on_the_reserve();
        }
        self.findings.add(found);
    }
}
