//! A whole report, as text.

use std::fmt::{self, Write};
use std::io::{self, Write as _};

use super::finding_text::Standing;
use super::note_text::write_notes;
use super::replay_test::replay_test;
use super::toned::{Tone, Toned};
use super::units::{count, number, resource_name};
use super::words::{printable, shell_word};
use crate::readings::Resource;
use crate::report::{Coverage, Dimension, Finding, Memory, Note, Outcome, Report, Watch};

/// A longer name of an operation does not widen the other rows of the table.
const WIDEST_NAME: usize = 200;
/// A leak must show in each of the windows that a run is judged by, and the shortest of them is
/// about this share of the run.
const SHORTEST_WINDOW: u32 = 8;
const HELD_SHOWN: usize = 4;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.toned().to_string().trim_end())
    }
}

impl Report {
    /// Prints any allowed findings to standard error. Warnings go there too, and so does growth
    /// that stopped only for want of new values; the test harness does not capture these.
    ///
    /// # Panics
    /// With the report, unless the outcome is clean.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.outcome == Outcome::Clean, "{self}");
        if !self.allowed.is_empty() {
            eprintln!("{self}");
        }
        // Unlike `eprintln!`, this shows for a test that passes.
        _ = io::stderr().write_all(self.cautions().as_bytes());
    }

    /// The whole text, with a tone for each part that a terminal shows in colour.
    pub(crate) fn toned(&self) -> Toned {
        let mut out = Toned::default();
        _ = self.write(&mut out);
        out
    }

    /// The start of the first line, such as `leakproof: clean: engine (seed 7)`.
    pub(crate) fn title(&self) -> String {
        let Self { subject, outcome, .. } = self;
        let seed =
            if self.has_coverage() { format!(" (seed {})", self.seed) } else { String::new() };
        match outcome {
            Outcome::Error => format!("leakproof: error: {subject}"),
            Outcome::Findings => {
                format!("leakproof: findings: {} in {subject}{seed}", self.findings.len())
            }
            _ => format!("leakproof: {}: {subject}{seed}", outcome.name()),
        }
    }

    /// What keeps the outcome from meaning all that it seems to: findings that were allowed, what
    /// was held fixed, and for a clean result, runs that ended short of the horizon. For a model
    /// the laps are those of `run`, which is what a server repeats, and they are always given.
    pub(super) fn reservations(&self) -> Vec<String> {
        let Coverage { reached, horizon, held, operations, .. } = &self.coverage;
        let allowed = (!self.allowed.is_empty())
            .then(|| format!("{} allowed", count(self.allowed.len() as f64, "finding")));
        let run = operations.iter().find(|it| self.is_model && it.name == "run");
        let (who, reached) = run.map_or(("", *reached), |it| ("run ", it.longest_run));
        let laps = if self.outcome == Outcome::Clean && reached < *horizon {
            Some(format!(
                "{who}reached {} of {}, so the rarest leak that would have shown is one call in {}",
                number(reached.into()),
                count(*horizon, "lap"),
                number((reached / SHORTEST_WINDOW).max(1).into()),
            ))
        } else {
            run.filter(|_| reached > 0).map(|_| format!("run reached {}", count(reached, "lap")))
        };
        let fixed = (!held.is_empty()).then(|| {
            let more = held.len().saturating_sub(HELD_SHOWN);
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            format!("held fixed: {}{more}", held[..held.len().min(HELD_SHOWN)].join(", "))
        });
        let watched = self.watch.as_ref().filter(|_| self.outcome == Outcome::Clean);
        let rarest = watched.and_then(Watch::reservation);
        allowed.into_iter().chain(laps).chain(rarest).chain(fixed).collect()
    }

    /// Whether the report says what was covered. One that was made by hand may not.
    pub(super) fn has_coverage(&self) -> bool {
        self.coverage.horizon > 0
    }

    /// Whether it has a finding of the kind `retained`, which then shows the cures.
    pub(super) fn has_retention(&self) -> bool {
        self.findings.iter().any(|finding| finding.retention.is_some())
    }

    /// The findings, then the suspects, then the allowed findings.
    pub(super) fn all_findings(&self) -> impl Iterator<Item = (Standing, &Finding)> {
        let lists = [
            (Standing::Confirmed, &self.findings),
            (Standing::Suspect, &self.suspects),
            (Standing::Allowed, &self.allowed),
        ];
        lists.into_iter().flat_map(|(standing, list)| list.iter().map(move |it| (standing, it)))
    }

    fn write(&self, out: &mut Toned) -> fmt::Result {
        let error = self.error().map(|error| error.replace('\n', " "));
        if self.outcome == Outcome::Error {
            out.line(Tone::Bad, &format!("{}: {}", self.title(), error.unwrap_or_default()));
            return Ok(());
        }
        let kept = Vec::from_iter(self.memory.as_ref().map(Memory::headline));
        let headline = [vec![self.title()], self.reservations(), kept].concat().join("; ");
        out.line(Tone::of(self.outcome), &headline);
        if let Some(memory) = &self.memory {
            writeln!(out)?;
            memory.write(out, !self.has_retention())?;
        }
        for (standing, finding) in self.all_findings() {
            writeln!(out)?;
            out.headed(standing.tone(), &format!("{}{}", standing.label(), finding.text(standing)));
            if standing != Standing::Allowed && !finding.is_of_a_watch() {
                self.write_replay(out, finding)?;
            }
        }

        if error.is_some() || !self.reasons.is_empty() || !self.warnings.is_empty() {
            writeln!(out)?;
        }
        error.iter().try_for_each(|error| writeln!(out, "the search stopped early: {error}"))?;
        for (label, lines) in [("undecided", &self.reasons), ("warning", &self.warnings)] {
            lines.iter().for_each(|line| out.headed(Tone::Caution, &format!("{label}: {line}\n")));
        }
        if let Some(line) = self.repeat.as_ref().filter(|_| self.outcome != Outcome::Clean) {
            writeln!(out, "\nto repeat this check: {line}")?;
        }
        self.soak.iter().try_for_each(|soak| write!(out, "\n{soak}"))?;
        self.watch
            .iter()
            .try_for_each(|watch| write!(out, "\n{}", printable(&watch.to_string())))?;
        if self.has_coverage() {
            writeln!(out)?;
            write_summary(out, &self.coverage)?;
        }
        self.runtime.iter().try_for_each(|runtime| writeln!(out, "runtime: {runtime}"))?;
        if self.has_coverage() && self.outcome != Outcome::Findings {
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
        let of_a_model = || replay_command(finding, &self.replay_flags).filter(|_| self.is_model);
        finding.written.replay.clone().or_else(of_a_model)
    }

    /// Gives each finding a command that shows it again, in place of a test in Rust. Without the
    /// `leakproof` command that is the check itself, which runs saved traces first.
    #[cfg(any(feature = "cli", feature = "ffi"))]
    pub(crate) fn replay_without_rust(&mut self, has_command: bool) {
        for finding in self.findings.iter_mut().chain(&mut self.suspects) {
            let command = replay_command(finding, &self.replay_flags).filter(|_| has_command);
            finding.written.replay = command.or_else(|| self.repeat.clone());
        }
    }

    fn write_replay(&self, out: &mut Toned, finding: &Finding) -> fmt::Result {
        let line = self.replay_line(finding);
        if line.is_some() && line == self.repeat {
            return Ok(());
        } else if self.is_model || line.is_some() {
            return line.iter().try_for_each(|line| writeln!(out, "  to see it again: {line}"));
        }
        out.write_str(&replay_test(self.language, finding))
    }
}

fn replay_command(finding: &Finding, flags: &str) -> Option<String> {
    Some(format!("leakproof replay {}{flags}", shell_word(finding.saved.as_ref()?)))
}

fn write_summary(out: &mut Toned, coverage: &Coverage) -> fmt::Result {
    let calls: f64 = coverage.operations.iter().map(|operation| operation.calls as f64).sum();
    writeln!(
        out,
        "covered {} ({} random) and {} in {:.1} s, with a horizon of {}",
        count(coverage.cases, "case"),
        number(coverage.random_cases.into()),
        count(calls, "call"),
        coverage.seconds,
        count(coverage.horizon, "lap"),
    )?;
    let meters: Vec<&str> = coverage.meters.iter().map(resource_name).collect();
    let has_c_heap = coverage.meters.iter().any(|meter| meter.is(Resource::CHeap));
    let blind = if has_c_heap { "" } else { "; the C heap and mappings were NOT metered" };
    writeln!(out, "meters: {}{blind}", meters.join(", "))?;
    for (label, ranges) in
        [("dimensions", &coverage.dimensions), ("sizes tried", &coverage.sizes_tried)]
    {
        if !ranges.is_empty() {
            writeln!(out, "{label}: {}", size_ranges(ranges))?;
        }
    }
    Ok(())
}

/// Such as `batch=1..8, length=1..512`.
pub(super) fn size_ranges(dimensions: &[Dimension]) -> String {
    let ranges = dimensions.iter().map(|Dimension { name, low, high, step }| match step {
        Some(step) => format!("{name}={low}..{high} in steps of {step}"),
        None => format!("{name}={low}..{high}"),
    });
    ranges.collect::<Vec<_>>().join(", ")
}

fn write_operations(out: &mut Toned, coverage: &Coverage) -> fmt::Result {
    let names = coverage.operations.iter().map(|operation| operation.name.chars().count());
    let width = names.max().unwrap_or(0).clamp("operation".len(), WIDEST_NAME);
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
