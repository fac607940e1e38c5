//! A report as a C program reads it.

use std::ffi::{CString, c_char};
use std::io::{self, Write};

use crate::{Outcome, Profile, Report};

/// How a check ended. The numbers are the exit statuses of the `leakproof` command.
#[repr(C)]
#[derive(Clone, Copy)]
#[expect(clippy::enum_variant_names, reason = "in C they share one scope with all other names")]
pub enum COutcome {
    LeakproofClean = 0,
    LeakproofFindings = 1,
    /// The check could not be made, and the text says why.
    LeakproofError = 2,
    /// Something was tested too little to be called clean.
    LeakproofInconclusive = 3,
}

/// One fault, with the minimal trace that shows it.
#[repr(C)]
pub struct CFinding {
    /// Such as "leak", "growth" or "crash".
    pub kind: *const c_char,
    /// Such as "c-heap", "fd" or a gauge's name. It is empty if nothing grows.
    pub resource: *const c_char,
    /// In bytes for memory, and otherwise a count.
    pub per_lap: f64,
    pub trace: *const c_char,
    /// All that the report says of it.
    pub text: *const c_char,
}

/// The result of a check. It owns all that it points to.
#[repr(C)]
pub struct CReport {
    pub outcome: COutcome,
    /// The whole report, for a person.
    pub text: *const c_char,
    /// One element of `results` in the command's JSON report, or a profile's JSON.
    pub json: *const c_char,
    pub findings: *const CFinding,
    pub finding_count: usize,
}

/// The program gets a pointer to its first field.
#[repr(C)]
struct Owned {
    report: CReport,
    findings: Vec<CFinding>,
    texts: Vec<CString>,
}

impl CReport {
    /// A test that passes prints no report, so what its reader must not miss is printed here.
    pub(super) fn of_check(report: &Report) -> *mut Self {
        let outcome = match report.outcome() {
            Outcome::Clean => COutcome::LeakproofClean,
            Outcome::Findings => COutcome::LeakproofFindings,
            Outcome::Error => COutcome::LeakproofError,
            Outcome::Inconclusive => COutcome::LeakproofInconclusive,
        };
        if report.outcome() == Outcome::Clean {
            _ = io::stderr().write_all(report.cautions().as_bytes());
        }
        Self::new(outcome, [&report.to_string(), &report.to_json()], report.findings())
    }

    pub(super) fn of_profile(profile: &Profile) -> *mut Self {
        let outcome = match profile.error() {
            Some(_) => COutcome::LeakproofError,
            None if profile.is_within_budgets() => COutcome::LeakproofClean,
            None => COutcome::LeakproofFindings,
        };
        Self::new(outcome, [&profile.to_string(), &profile.to_json()], &[])
    }

    fn new(outcome: COutcome, [text, json]: [&str; 2], findings: &[crate::Finding]) -> *mut Self {
        let mut texts = Vec::new();
        let mut keep = |text: &str| {
            texts.push_mut(CString::new(text.replace('\0', "")).unwrap_or_default()).as_ptr()
        };
        let (text, json) = (keep(text), keep(json));
        let findings = Vec::from_iter(findings.iter().map(|finding| CFinding {
            kind: keep(&finding.kind().to_string()),
            resource: keep(finding.resource().unwrap_or_default()),
            per_lap: finding.per_lap().unwrap_or(0.0),
            trace: keep(finding.trace()),
            text: keep(&finding.to_string()),
        }));
        let report = Self {
            outcome,
            text,
            json,
            findings: findings.as_ptr(),
            finding_count: findings.len(),
        };
        Box::into_raw(Box::new(Owned { report, findings, texts })).cast()
    }
}

/// Does nothing with a null pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_report_free(report: *mut CReport) {
    if !report.is_null() {
        // SAFETY: it is the first field of what `CReport::new` has boxed.
        drop(unsafe { Box::from_raw(report.cast::<Owned>()) });
    }
}
