//! A whole report, as text.

use std::fmt::{self, Write};

use super::units::{amount, count, number, resource_name};
use crate::report::{Coverage, Finding, Note, Outcome, RanOut, Report};
use crate::settings::shell_word;

const NOTES_SHOWN: usize = 5;

/// Names and messages come from models and libraries, and must not drive a terminal.
pub fn printable(text: &str) -> String {
    // The others reverse the direction of what follows, or are not allowed in XML.
    let is_unfit = |c: char| {
        c.is_control() && c != '\n'
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_unfit, "\u{fffd}")
}

pub(super) fn indented(text: &str, by: usize) -> String {
    text.lines().map(|line| format!("{:by$}{line}\n", "")).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write(&mut text)?;
        f.write_str(printable(&text).trim_end())
    }
}

impl Report {
    fn write(&self, out: &mut String) -> fmt::Result {
        let Self { subject, seed, .. } = self;
        let error = self.error().map(|error| error.replace('\n', " "));
        match self.outcome {
            Outcome::Error => {
                return write!(out, "leakproof: error: {subject}: {}", error.unwrap_or_default());
            }
            Outcome::Findings => {
                writeln!(
                    out,
                    "leakproof: findings: {} in {subject} (seed {seed})",
                    self.findings.len()
                )?;
            }
            Outcome::Inconclusive => {
                writeln!(out, "leakproof: inconclusive: {subject} (seed {seed})")?
            }
            Outcome::Clean => writeln!(out, "leakproof: clean: {subject} (seed {seed})")?,
        }
        for finding in &self.findings {
            write!(out, "\n{finding}")?;
            self.write_replay(out, finding)?;
        }
        self.allowed.iter().try_for_each(|finding| write!(out, "\nallowed {finding}"))?;

        let mut remarks = String::new();
        error
            .iter()
            .try_for_each(|error| writeln!(remarks, "the search stopped early: {error}"))?;
        self.reasons.iter().try_for_each(|reason| writeln!(remarks, "undecided: {reason}"))?;
        self.warnings.iter().try_for_each(|warning| writeln!(remarks, "warning: {warning}"))?;
        if !remarks.is_empty() {
            write!(out, "\n{remarks}")?;
        }
        if let Some(line) = self.repeat.as_ref().filter(|_| self.outcome != Outcome::Clean) {
            writeln!(out, "\nto repeat this check: {line}")?;
        }
        self.soak.iter().try_for_each(|soak| write!(out, "\n{soak}"))?;
        writeln!(out)?;
        write_summary(out, &self.coverage)?;
        self.runtime.iter().try_for_each(|runtime| writeln!(out, "runtime: {runtime}"))?;
        if self.outcome != Outcome::Findings {
            write_operations(out, &self.coverage)?;
        }
        write_notes(out, &self.notes)
    }

    /// What the reader of a clean result must not miss, a line for each.
    pub(crate) fn cautions(&self) -> String {
        let is_steady = |note: &&Note| note.ran_out.as_ref().is_some_and(|it| it.was_steady);
        let notes = self.notes.iter().filter(is_steady).map(|note| ("note", note.text()));
        let all = self.warnings.iter().map(|warning| ("warning", warning.clone())).chain(notes);
        let lines =
            all.map(|(label, text)| format!("leakproof: {label}: {}: {text}\n", self.subject));
        printable(&lines.collect::<String>())
    }

    /// The command that runs a finding's trace again. It has the flags of this check.
    pub(super) fn replay_line(&self, finding: &Finding) -> Option<String> {
        let saved = shell_word(finding.saved.as_ref().filter(|_| self.is_model)?);
        Some(format!("leakproof replay {saved}{}", self.replay_flags))
    }

    fn write_replay(&self, out: &mut String, finding: &Finding) -> fmt::Result {
        if self.is_model {
            let line = self.replay_line(finding);
            return line.iter().try_for_each(|line| writeln!(out, "  to see it again: {line}"));
        }
        let mut hashes = String::from("#");
        while finding.trace.contains(&format!("\"{hashes}")) {
            hashes.push('#');
        }
        writeln!(
            out,
            "  to replay it, with the operations in `fn declare(api: &mut leakproof::Api)`:"
        )?;
        writeln!(out, "      #[test]\n      fn replays_the_{}() {{", finding.kind)?;
        writeln!(
            out,
            "          let trace = r{hashes}\"\n{}          \"{hashes};",
            indented(&finding.trace, 14)
        )?;
        writeln!(
            out,
            "          leakproof::Check::new().replay(trace).run(declare).assert_clean();"
        )?;
        writeln!(out, "      }}")
    }
}

fn write_summary(out: &mut String, coverage: &Coverage) -> fmt::Result {
    let calls: u64 = coverage.operations.iter().map(|operation| operation.calls).sum();
    writeln!(
        out,
        "covered {} ({} random) and {} in {:.1} s, with a horizon of {}",
        count(coverage.cases, "case"),
        number(coverage.random_cases.into()),
        count(calls as f64, "call"),
        coverage.seconds,
        count(coverage.horizon, "lap"),
    )?;
    let meters: Vec<&str> = coverage.meters.iter().map(|meter| resource_name(meter)).collect();
    let has_c_heap = coverage.meters.iter().any(|meter| meter == "c-heap");
    let blind = if has_c_heap { "" } else { "; the C heap and mappings were NOT metered" };
    writeln!(out, "meters: {}{blind}", meters.join(", "))?;
    if !coverage.dimensions.is_empty() {
        let ranges =
            coverage.dimensions.iter().map(|d| format!("{}={}..{}", d.name, d.low, d.high));
        writeln!(out, "dimensions: {}", ranges.collect::<Vec<_>>().join(", "))?;
    }
    Ok(())
}

fn write_operations(out: &mut String, coverage: &Coverage) -> fmt::Result {
    let names = coverage.operations.iter().map(|operation| operation.name.chars().count());
    let width = names.max().unwrap_or(0).max("operation".len());
    writeln!(
        out,
        "\n  {:width$}  {:>11}  {:>11}  {:>11}",
        "operation", "calls", "succeeded", "longest run"
    )?;
    for operation in &coverage.operations {
        let [calls, successes, laps] =
            [operation.calls, operation.successes, operation.longest_run.into()]
                .map(|value| number(value as f64));
        let remark = if operation.may_fail { "  (error path)" } else { "" };
        writeln!(
            out,
            "  {:width$}  {calls:>11}  {successes:>11}  {laps:>11}{remark}",
            operation.name
        )?;
    }
    Ok(())
}

fn write_notes(out: &mut String, notes: &[Note]) -> fmt::Result {
    if !notes.is_empty() {
        writeln!(out)?;
    }
    // Growth that only ran out of values is what a reader most needs to hear of.
    let (urgent, others): (Vec<&Note>, Vec<&Note>) =
        notes.iter().partition(|n| n.ran_out.is_some());
    for note in urgent.iter().chain(&others).take(NOTES_SHOWN) {
        writeln!(out, "note: {}", note.text())?;
    }
    match notes.len().saturating_sub(NOTES_SHOWN) {
        0 => Ok(()),
        more => writeln!(out, "the JSON report has {}", count(more as f64, "more note")),
    }
}

impl Note {
    pub(super) fn text(&self) -> String {
        let who = self.operation.as_deref().unwrap_or("a thread of the subject's");
        let amount = amount(&self.resource, self.bytes as f64, 0.0);
        if self.peak_lap <= 1 {
            return format!("{who} keeps {amount} from its first use");
        }
        let (peak, laps) = (number(self.peak_lap.into()), number(self.laps.into()));
        let text = format!("{who} keeps up to {amount}, reached in lap {peak} of {laps}");
        match &self.ran_out {
            Some(RanOut { argument, values, .. }) => format!(
                "{text}, as `{argument}` came to the end of its {}: with more it may grow on",
                count(*values as f64, "value")
            ),
            None => text,
        }
    }
}
