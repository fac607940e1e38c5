//! Results in a few lines, for a table or the end of a run.

use std::fmt::Write;

use super::finding_text::Standing;
use super::toned::{Tone, Toned};
use super::units::count;
use crate::report::{Finding, Frame, Group, Memory, Outcome, Report, Results};

impl Report {
    /// The headlines of its findings and suspects, with why it is not clean or what was covered.
    pub(crate) fn gist(&self) -> Vec<String> {
        let first_line = |text: &String| text.lines().next().unwrap_or_default().to_owned();
        let open = self.all_findings().filter(|(standing, _)| *standing != Standing::Allowed);
        let mut lines: Vec<String> =
            open.map(|(standing, it)| format!("{}{}", standing.label(), it.headline())).collect();
        match self.outcome {
            Outcome::Findings => {}
            Outcome::Error => return self.error.iter().map(first_line).collect(),
            Outcome::Inconclusive => lines.extend(self.reasons.iter().map(first_line)),
            Outcome::Clean if let Some(watch) = &self.watch => lines.push(watch.gist()),
            Outcome::Clean if self.is_model => lines.push(count(self.coverage.cases, "case")),
            Outcome::Clean => lines.push(format!(
                "{}, with every operation for at least {}",
                count(self.coverage.cases, "case"),
                count(self.coverage.reached, "lap")
            )),
        }
        [lines, self.reservations(), Vec::from_iter(self.memory.as_ref().map(Memory::headline))]
            .concat()
    }

    /// The title and the gist on one line.
    pub(crate) fn in_brief(&self) -> Toned {
        let mut out = Toned::default();
        out.line(Tone::of(self.outcome), &format!("{}: {}", self.title(), self.gist().join("; ")));
        out
    }
}

impl Group<'_> {
    /// Such as `a.onnx and 2 others`.
    pub(super) fn whereabouts(&self) -> String {
        match self.subjects.len() - 1 {
            0 => self.subjects[0].to_owned(),
            more => format!("{} and {}", self.subjects[0], count(more as f64, "other")),
        }
    }
}

impl Results {
    /// Such as `3 checks: 1 with findings, 2 clean`.
    pub(super) fn tally(&self) -> String {
        let names = ["with findings", "with an error", "inconclusive", "clean"];
        let counts = Outcome::GRAVEST_FIRST
            .map(|outcome| self.checks.iter().filter(|report| report.outcome == outcome).count());
        let parts = counts.into_iter().zip(names).filter(|(checks, _)| *checks > 0);
        let parts: Vec<String> = parts.map(|(checks, name)| format!("{checks} {name}")).collect();
        let all = count(self.checks.len() as f64, "check");
        if parts.is_empty() { all } else { format!("{all}: {}", parts.join(", ")) }
    }

    /// The distinct findings, and then the distinct suspects.
    pub(super) fn faults(&self) -> Vec<(Standing, Group<'_>)> {
        let of = |standing, list: fn(&Report) -> &[Finding]| {
            self.groups(list).into_iter().map(move |group| (standing, group))
        };
        of(Standing::Confirmed, Report::findings)
            .chain(of(Standing::Suspect, Report::suspects))
            .collect()
    }

    /// The tally, and each distinct fault once.
    pub(crate) fn summary(&self) -> Toned {
        let mut out = Toned::default();
        _ = writeln!(out, "\n{}", self.tally());
        for (standing, group) in self.faults() {
            let finding = group.finding;
            _ = writeln!(out);
            out.line(standing.tone(), &format!("{}{}", standing.label(), finding.headline()));
            let stack = finding.stack();
            if let Some(frame) = stack.get(Frame::own_lines(stack).next().unwrap_or(0)) {
                let verb = if finding.growth.is_some() || finding.retention.is_some() {
                    "allocated by"
                } else {
                    "at"
                };
                _ = writeln!(out, "  {verb} {frame}");
            }
            _ = writeln!(out, "  in {}", group.whereabouts());
        }
        out
    }
}
