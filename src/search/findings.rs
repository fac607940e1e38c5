//! What the search has found and learnt so far.

use std::collections::HashSet;

use super::Lab;
use super::memory::{Marks, Patient};
use super::notes::{Notes, PerShape};
use super::spells::{Reason, Reasons};
use super::tuning::{MOST_DOUBTS, MOST_FINDINGS};
use crate::identity::{Bounds, Group, Known, Origin, Place, faults};
use crate::readings::{Fault, Readings, Site};
use crate::report::{Cure, Finding, Memory};
use crate::subject::Run;
use crate::trace::Trace;

/// A finding or a suspect, with what is needed to compare it with others and to save it.
pub(super) struct Found {
    pub finding: Finding,
    pub trace: Trace,
    pub is_suspect: bool,
    pub identity: Identity,
}

pub(super) enum Identity {
    Fault(Fault),
    Growth(Box<Place>),
    /// An operation has at most one finding of this kind.
    Exhaustion,
    /// A check has at most one finding of this kind.
    Retention,
}

impl Found {
    pub fn place(&self) -> Option<&Place> {
        match &self.identity {
            Identity::Growth(place) => Some(place),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Findings {
    found: Vec<Found>,
    known: Known,
    bounds: Bounds,
    was_misled: bool,
    spells: Reasons,
    lessons: usize,
    used_allowances: Vec<usize>,
    notes: Notes,
    marks: Marks,
    doubts: Vec<String>,
    warnings: Vec<String>,
}

/// What a search leaves for its report.
pub(super) struct Harvest {
    pub found: Vec<Found>,
    /// The positions of the allowances that matched something.
    pub used_allowances: Vec<usize>,
    pub notes: Notes,
    pub memory: Option<Memory>,
    /// Reasons why the outcome cannot be clean.
    pub doubts: Vec<String>,
    pub warnings: Vec<String>,
}

/// What happened.
impl Findings {
    pub fn add(&mut self, found: Found) {
        self.lessons += 1;
        self.found.push(found);
    }

    /// A leak has been traced to these sites, so later runs look past them. They do not if their
    /// loop calls one of the `releasers`, which ought to have stopped the growth.
    pub fn leak_was_placed(
        &mut self,
        roots: HashSet<Site>,
        members: HashSet<Site>,
        releasers: Vec<usize>,
    ) {
        self.known.add(roots, members, releasers);
    }

    /// Takes a group into a known leak, if that leak holds it, and says whether it did.
    pub fn absorb(&mut self, readings: &Readings, group: &Group) -> bool {
        self.known.absorb(readings, group)
    }

    /// Blocks looked lost in lap after lap, and then turned out to be a fixed number.
    pub fn losses_were_bounded(&mut self) {
        self.lessons += usize::from(!self.was_misled);
        self.was_misled = true;
    }

    pub fn cache_levelled_off(&mut self, origin: Origin, peak_bytes: i64) {
        self.lessons += usize::from(self.bounds.raise(origin, peak_bytes));
    }

    /// A cache of shapes will stay within these bytes for each origin, whatever shapes it gets.
    pub fn cache_stays_small(
        &mut self,
        bounds: impl Iterator<Item = (Origin, i64)>,
        note: PerShape,
    ) {
        bounds.for_each(|(origin, bytes)| _ = self.bounds.raise(origin, bytes));
        self.lessons += 1;
        self.notes.add_per_shape(note);
    }

    pub fn spell_was_explained(&mut self, operation: usize, reason: Reason) {
        self.spells.insert(operation, reason);
    }

    pub fn allowances_matched(&mut self, positions: impl Iterator<Item = usize>) {
        self.used_allowances.extend(positions);
    }

    /// These settings lower what is kept between calls.
    pub fn retention_was_cured(&mut self, cures: &[Cure]) {
        for found in self.found.iter_mut().filter(|found| found.finding.retention.is_some()) {
            found.finding.cures = cures.to_vec();
        }
    }

    /// The outcome cannot be clean, for this reason.
    pub fn doubt(&mut self, reason: String) {
        if self.doubts.len() < MOST_DOUBTS && !self.doubts.contains(&reason) {
            self.doubts.push(reason);
        }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Takes what a run kept, once it is known that nothing new grew in it.
    pub fn record_cleared(
        &mut self,
        lab: &Lab<'_>,
        run: &Run<'_>,
        trace: &Trace,
        clock_was_moved: bool,
    ) {
        if !trace.has_few_shapes {
            self.notes.record(run, trace, &self.known, clock_was_moved);
        }
        self.record_mark(lab, run, trace);
    }

    /// Takes only the most that a run kept.
    pub fn record_mark(&mut self, lab: &Lab<'_>, run: &Run<'_>, trace: &Trace) {
        self.marks.record(lab, run, trace, &self.known);
    }

    /// Only `memory` can change what these hold.
    pub fn marks_mut(&mut self) -> &mut Marks {
        &mut self.marks
    }

    /// Each finding, suspect and note that grows in memory, to try settings on.
    pub fn patients(&mut self) -> Vec<Patient<'_>> {
        let found = self.found.iter_mut().filter_map(|found| match &found.identity {
            Identity::Growth(place) if place.resource.is_memory() => Some(Patient {
                trace: &found.trace,
                resource: place.resource,
                sites: Some(&place.roots),
                per_lap: found.finding.per_lap()?,
                laps: found.finding.growth.as_ref()?.laps,
                cures: &mut found.finding.cures,
            }),
            _ => None,
        });
        found.chain(self.notes.patients()).collect()
    }

    pub fn harvest(self) -> Harvest {
        let Self { found, used_allowances, notes, marks, doubts, warnings, .. } = self;
        Harvest { found, used_allowances, notes, memory: marks.into_memory(), doubts, warnings }
    }
}

/// What is known.
impl Findings {
    pub fn found(&self) -> &[Found] {
        &self.found
    }

    /// The sites of what has been found.
    pub fn known(&self) -> &Known {
        &self.known
    }

    /// The sizes at which caches have levelled off.
    pub fn bounds(&self) -> &Bounds {
        &self.bounds
    }

    pub fn reason_for_spells(&self, operation: usize) -> Option<&Reason> {
        self.spells.get(&operation)
    }

    pub fn marks(&self) -> &Marks {
        &self.marks
    }

    /// Whether losses have once turned out to be bounded.
    pub fn was_misled(&self) -> bool {
        self.was_misled
    }

    /// A number that rises whenever something is learnt that could change what a screen sees.
    pub fn lessons(&self) -> usize {
        self.lessons
    }

    /// Once the main operation is known to keep something for each new shape, every way to run it
    /// would show that again, at other sites, and each would be followed to its end. So the traces
    /// that run it keep to a few shapes. If that finding is allowed they do not, as the check may
    /// yet be clean.
    pub fn look_past_shapes(&self, lab: &Lab<'_>, trace: &mut Trace) {
        let is_known = |found: &Found| {
            !found.finding.is_allowed() && found.place().is_some_and(|place| place.is_per_shape)
        };
        let Some(main) = lab.main_operation().filter(|_| self.found.iter().any(is_known)) else {
            return;
        };
        let makes = |operation: usize| &lab.schema.operations[operation].makes;
        let runs_it = trace.lap_calls().any(|call| makes(call.operation) == makes(main));
        trace.has_few_shapes = runs_it;
    }

    pub fn is_full(&self) -> bool {
        self.found.len() >= MOST_FINDINGS
    }

    /// Whether the check has failed already.
    pub fn has_failed(&self) -> bool {
        self.found.iter().any(|found| !found.finding.is_allowed())
    }

    pub fn has_a_fault(&self) -> bool {
        self.found.iter().any(|found| matches!(found.identity, Identity::Fault(_)))
    }

    /// Whether an exhaustion only shows again that a known pool runs dry: it has the same error, or
    /// it makes all the calls that drain that pool.
    pub fn has_the_same_pool(&self, new: &Found) -> bool {
        let error = |found: &Found| {
            let error = found.finding.exhaustion.as_ref()?.error.as_ref()?;
            error.lines().next().map(str::to_owned)
        };
        let mut known = self.found.iter().filter(|it| matches!(it.identity, Identity::Exhaustion));
        known.any(|known| {
            error(known).is_some_and(|it| Some(it) == error(new))
                || known.trace.lap_calls().all(|call| new.trace.calls_operation(call.operation))
        })
    }

    pub fn accounts_for(&self, fault: &Fault, trace: &Trace) -> bool {
        self.found.iter().any(|found| match &found.identity {
            Identity::Fault(known) => faults::accounts_for((known, &found.trace), (fault, trace)),
            _ => false,
        })
    }
}
