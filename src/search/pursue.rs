//! From a suspect trace to a finding for each distinct thing that grows in it.

use std::collections::HashSet;
use std::time::Instant;

use super::confirm::{Aim, Evidence, Verdict};
use super::known::sites_of;
use super::target::Target;
use super::{Found, Identity, Result, SCREEN_LAPS, Search};
use crate::explain::{Group, Place, describe};
use crate::meter::Detail;
use crate::readings::Limit;
use crate::readings::{Actor, Series, Site};
use crate::report::{Finding, Kind, Reachability};
use crate::subject::Halt;
use crate::trace::Trace;
use crate::verdict::{Trend, outlives_teardown, trend};

/// More findings than this help nobody, and the search for them need not end.
const MOST_FINDINGS: usize = 64;

/// What a screen saw.
#[derive(Clone, Copy)]
pub(super) struct Lead {
    /// The lap at which something was rising. Fewer laps cannot clear it.
    pub seen_at: u32,
    /// The laps that the screen was meant to run, and its deadline.
    pub wanted: (u32, Instant),
}

impl Search<'_> {
    pub(super) fn pursue(&mut self, trace: &Trace, lead: Lead) -> Result<()> {
        while self.found.len() < MOST_FINDINGS {
            self.announce("confirming a suspect");
            let (started, findings, learnt) = (Instant::now(), self.found.len(), self.known.size());
            match self.confirm(trace, lead, Aim::Anything)? {
                Verdict::Growing(evidence) => {
                    for group in &evidence.groups {
                        let is_open = self.known.filter(&evidence.readings);
                        let is_new =
                            group.roots.iter().any(|id| is_open(evidence.readings.site(*id)));
                        drop(is_open);
                        if is_new && self.found.len() < MOST_FINDINGS {
                            self.settle_group(trace, &evidence, group)?;
                        }
                    }
                }
                Verdict::Cleared | Verdict::LevelledOff => {}
                Verdict::Open(laps, limit) => self.leave_open(trace, laps, limit),
                Verdict::Fault(fault, seed) => return self.pursue_fault(trace, fault, seed),
            }
            self.clock.excuse(started.elapsed(), self.found.len() == findings);
            // A run that ended early for a lost block has not cleared the rest, so go again.
            if self.known.size() == learnt {
                return Ok(());
            }
        }
        self.doubt(format!("suspects were no longer followed after {MOST_FINDINGS} findings"));
        Ok(())
    }

    fn leave_open(&mut self, trace: &Trace, laps: u32, limit: Option<Limit>) {
        let advice = limit.map_or("raise `time`", Limit::advice);
        let trace = self.quote(trace);
        self.doubt(format!(
            "this trace was still growing when it was cut off after {laps} laps; {advice}{trace}"
        ));
    }

    /// Shrinks the trace against one group, and has the result confirmed afresh.
    fn settle_group(&mut self, trace: &Trace, evidence: &Evidence, group: &Group) -> Result<()> {
        let mut target = Target::of(evidence, group, &mut self.symbols);
        target.despite = self.known.cures_of(&target.roots);
        let minimal = self.minimise(trace, &target)?;
        let mut verdict = self.last_word(&minimal, &target)?;
        let mut shown = minimal.clone();
        if !matches!(verdict, Verdict::Growing(_) | Verdict::LevelledOff) && minimal != *trace {
            // Either the suspect was bounded after all, or shrinking slipped to a trace that is.
            (verdict, shown) = (self.last_word(trace, &target)?, trace.clone());
            if let Verdict::Growing(evidence) = &verdict {
                target.demand(evidence.laps.min(self.settings.laps));
                let minimal = self.minimise(trace, &target)?;
                if let holds @ Verdict::Growing(_) = self.last_word(&minimal, &target)? {
                    (verdict, shown) = (holds, minimal);
                }
            }
        }
        match verdict {
            Verdict::Growing(last) => self.record(trace, shown, &last, target.roots)?,
            Verdict::Cleared if group.is_lost => self.known.was_misled = true,
            Verdict::LevelledOff => self.known.levelled_off.extend(target.roots),
            Verdict::Cleared => {}
            Verdict::Open(laps, limit) => self.leave_open(&minimal, laps, limit),
            Verdict::Fault(fault, seed) => self.pursue_fault(&shown, fault, seed)?,
        }
        Ok(())
    }

    fn last_word(&mut self, trace: &Trace, target: &Target) -> Result<Verdict> {
        self.announce("explaining a finding");
        let lead = Lead { seen_at: target.confirmed_at, wanted: (0, Instant::now()) };
        Ok(match self.confirm(trace, lead, Aim::Finally(target))? {
            Verdict::Growing(evidence) if evidence.groups.is_empty() => Verdict::Cleared,
            verdict => verdict,
        })
    }

    fn record(
        &mut self,
        original: &Trace,
        trace: Trace,
        evidence: &Evidence,
        mut roots: HashSet<Site>,
    ) -> Result<()> {
        let Evidence { readings, laps, scans, .. } = evidence;
        let group = &evidence.groups[0];
        let mut growth =
            describe(self.schema, &mut self.symbols, &trace, (readings, *laps), scans, group);
        growth.examples = evidence.examples.clone();
        growth.ended_by = evidence.limit.map(|limit| self.describe_limit(limit));

        // Sites that were roots only by accident, in the longer trace, are open again.
        let members = sites_of(readings, &group.sites);
        roots.retain(|site| members.contains(site));
        roots.extend(sites_of(readings, &group.roots));
        let kind = self.kind(&trace, evidence, group)?;
        if kind == Kind::Growth && growth.reachability == Reachability::Lost {
            // It was freed, so something knew where it was, in a form that a scan cannot read.
            (growth.reachability, growth.direct_per_lap) = (Reachability::Unknown, None);
        }
        let mut cures = Vec::new();
        let head = readings.site(group.head);
        if growth.reachability == Reachability::Lost {
            // Of a rarer leak, one lap would show only a block that is not lost.
            if growth.head.blocks_per_lap >= 1.0 {
                growth.last_holder = self.last_holder(&trace, head)?;
            }
        } else {
            let target = Target::of(evidence, group, &mut self.symbols);
            cures = self.releasers(&trace, target)?;
            growth.released_by =
                cures.iter().map(|o| self.schema.operations[*o].name.clone()).collect();
        }
        // A call that empties one handle's container says nothing of another's. Of what outlives
        // every handle there is only one.
        cures.retain(|_| kind == Kind::Leak);
        let path = growth.holder.iter().flat_map(|holder| &holder.path);
        let (stack, sizes) = (growth.head.stack.clone(), growth.sizes.clone());
        let is_growing = |(_, series): &&(Site, Series)| trend(series, *laps) != Trend::Level;
        let place = Place {
            resource: head.resource,
            actor: head.actor,
            stack,
            sizes,
            roots: roots.clone(),
            lap: trace.lap_calls().map(|call| Actor::Operation(call.operation as u16)).collect(),
            growing: readings
                .sites
                .values()
                .filter(is_growing)
                .map(|(site, _)| site.clone())
                .collect(),
            held_through: path.map(|link| (link.bytes, link.frame.clone())).collect(),
            cures: cures.iter().map(|cure| Actor::Operation(*cure as u16)).collect(),
        };
        let identity = Identity::Growth(Box::new(place), self.symbols.whole_stack(&head.stack));
        let finding = Finding { growth: Some(growth), ..self.finding(kind, original, &trace) };
        cures.retain(|_| self.known.cures_of(&roots).is_empty());
        self.known.add(roots, members, cures);
        self.found.push(Found { finding, trace, identity });
        Ok(())
    }

    pub(super) fn finding(&self, kind: Kind, original: &Trace, minimal: &Trace) -> Finding {
        Finding {
            kind,
            trace: minimal.print(self.schema),
            calls: minimal.calls().count(),
            shrunk_from: original.calls().count(),
            seconds: self.clock.elapsed().as_secs_f64(),
            ..Finding::new(kind)
        }
    }

    fn kind(&mut self, trace: &Trace, evidence: &Evidence, group: &Group) -> Result<Kind> {
        let (readings, head) = (&evidence.readings, evidence.readings.site(group.head));
        let series = readings.sum(&group.roots);
        let mut outlives = outlives_teardown(&series, evidence.laps);
        if !head.resource.is_memory() {
            // A count does not say whose share the teardown released, so compare two teardowns.
            let mut run = self.start(trace, Detail::PLAIN)?;
            let half = (evidence.laps / 2).min(self.settings.laps).max(SCREEN_LAPS / 4);
            let ran =
                run.advance(half, true, self.clock.shrink_deadline()).and_then(|()| run.teardown());
            self.end(&mut run);
            match ran {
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

    pub(super) fn describe_limit(&self, limit: Limit) -> String {
        match limit {
            Limit::Memory => {
                format!(
                    "the memory limit of {}",
                    crate::render::bytes(self.settings.memory_limit as f64)
                )
            }
            other => format!("the limit on {}", other.subject()),
        }
    }
}
