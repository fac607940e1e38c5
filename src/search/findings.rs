//! What the search has found and learnt so far.

use super::Lab;
use super::memory::Marks;
use super::notes::Notes;
use crate::identity::{Bounds, Known, Place, faults};
use crate::readings::Fault;
use crate::report::Finding;
use crate::subject::Run;
use crate::trace::Trace;

/// More findings than this help nobody, and the search for them need not end.
pub(super) const MOST_FINDINGS: usize = 64;
const MOST_DOUBTS: usize = 3;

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
    pub found: Vec<Found>,
    /// The sites of what has been found.
    pub known: Known,
    pub bounds: Bounds,
    /// Whether blocks have looked lost in lap after lap, and then turned out to be a fixed number.
    pub was_misled: bool,
    /// How many things have been learnt that could change what a screen sees.
    pub lessons: usize,
    /// The positions of the allowances that have matched something.
    pub used_allowances: Vec<usize>,
    pub notes: Notes,
    pub marks: Marks,
    /// Reasons why the outcome cannot be clean.
    pub doubts: Vec<String>,
    pub warnings: Vec<String>,
}

impl Findings {
    pub fn add(&mut self, found: Found) {
        self.lessons += 1;
        self.found.push(found);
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
        self.marks.record(lab, run, trace, &self.known);
    }

    /// Once a model is known to keep something for each new shape, every way to run it would show
    /// that again, at other sites, and each would be followed to its end. So the traces that run it
    /// keep to a few shapes. If that finding is allowed they do not, as the check may yet be clean.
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

    pub fn doubt(&mut self, reason: String) {
        if self.doubts.len() < MOST_DOUBTS && !self.doubts.contains(&reason) {
            self.doubts.push(reason);
        }
    }

    pub fn warn_once(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn accounts_for(&self, fault: &Fault, trace: &Trace) -> bool {
        self.found.iter().any(|found| match &found.identity {
            Identity::Fault(known) => faults::accounts_for((known, &found.trace), (fault, trace)),
            _ => false,
        })
    }
}
