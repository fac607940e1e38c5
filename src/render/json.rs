//! A report as JSON: its values, as serde gives them, with the words of its text beside them.

use serde::Serialize;

use super::finding_text::Standing;
use crate::report::{Finding, Report, Soak, Written};

/// The result of one check.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Result"))]
pub(super) struct Worded {
    #[serde(flatten)]
    report: Report,
    soak: Option<WordedSoak>,
    /// The whole report, as text.
    text: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Soak"))]
struct WordedSoak {
    #[serde(flatten)]
    figures: Soak,
    verdict: String,
}

impl Worded {
    pub fn of(original: &Report) -> Self {
        let mut report = original.clone();
        let word = |finding: &mut Finding, standing| {
            finding.written = Written {
                replay: original.replay_line(finding),
                headline: finding.headline(),
                text: finding.text(standing),
            };
        };
        report.findings.iter_mut().for_each(|finding| word(finding, Standing::Confirmed));
        report.suspects.iter_mut().for_each(|finding| word(finding, Standing::Suspect));
        report.allowed.iter_mut().for_each(|finding| word(finding, Standing::Allowed));
        report.notes.iter_mut().for_each(|note| note.message = note.text());
        let soak =
            report.soak.take().map(|figures| WordedSoak { verdict: figures.verdict(), figures });
        Self { report, soak, text: original.to_string() }
    }
}

impl Report {
    /// One element of `results` in the command's JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&Worded::of(self)).expect("a report is plain data")
    }
}
