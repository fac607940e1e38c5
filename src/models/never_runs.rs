//! The check of a model that loads, and runs on none of the inputs that were tried.

use crate::schema::{Schema, Signature};
use crate::{Outcome, Report};

/// Returns the names of those operations.
pub(super) fn leave_out_what_needs_a_run(schema: &mut Schema) -> Vec<String> {
    let run = schema.operations.iter().find(|operation| operation.name == "run");
    let outputs = run.map(|run| run.makes.clone()).unwrap_or_default();
    let needs_a_run = |operation: &&mut Signature| {
        let taken = operation.handles().map(|(_, kind, _)| kind);
        taken.chain(operation.makes.iter().copied()).any(|kind| outputs.contains(&kind))
    };
    let leave_out = |operation: &mut Signature| {
        operation.is_left_out = true;
        operation.name.clone()
    };
    schema.operations.iter_mut().filter(needs_a_run).map(leave_out).collect()
}

/// Such a model may have findings, and is never clean.
pub(super) fn conclude(report: &mut Report, why: &str) {
    if report.outcome == Outcome::Findings {
        report
            .warnings
            .push(format!("only its loading and its failures were searched, since {why}"));
    } else {
        let growing = report.suspects.first().map(|it| format!("a suspect in:\n{}", it.trace));
        let found = growing.as_deref().unwrap_or("no finding");
        let error = format!("{why}. A search of its loading and its failures has {found}");
        report.error.get_or_insert(error);
        report.outcome = Outcome::Error;
    }
}
