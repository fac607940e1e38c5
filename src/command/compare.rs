//! `leakproof compare`: what is new, gone and changed between two reports.

use std::fmt::Write;
use std::path::Path;

use super::exit_status;
use super::merge::read;
use crate::identity::versions::{Symptom, pair_up};
use crate::render::{bytes, count, number, printable};
use crate::report::{Memory, Outcome, Report};

/// What a model keeps differs by a few blocks, however small it is.
const NOISE_BYTES: f64 = (64 << 10) as f64;

/// The shares by which figures may differ, and still count as the same.
#[derive(Clone, Copy)]
struct Tolerance {
    rate: f64,
    memory: f64,
}

/// Two runs of one build differ in a rate by up to a tenth, since a table may or may not have
/// doubled in the laps that were judged. Memory also moves a little with each release of a runtime.
const USUAL: Tolerance = Tolerance { rate: 0.1, memory: 0.25 };

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    New,
    Larger,
    Smaller,
    Gone,
    Changed,
    /// A check failed or was not made.
    Error,
    /// The two checks did not measure the same thing.
    Unknown,
}

impl Change {
    fn between(old: f64, new: f64, share: f64, least: f64) -> Option<Self> {
        let is_real = (new - old).abs() > least.max(old.min(new) * share);
        is_real.then_some(if new > old { Self::Larger } else { Self::Smaller })
    }

    /// The outcome of a check whose exit status it shares.
    fn outcome(self) -> Outcome {
        match self {
            Self::New | Self::Larger => Outcome::Findings,
            Self::Error => Outcome::Error,
            Self::Unknown => Outcome::Inconclusive,
            Self::Smaller | Self::Gone | Self::Changed => Outcome::Clean,
        }
    }
}

type Line = (Change, String);

pub fn run(old: &Path, new: &Path, tolerance: Option<f64>) -> Result<u8, String> {
    let tolerance = tolerance.map_or(USUAL, |share| Tolerance { rate: share, memory: share });
    let (old, new) = (read(old)?.checks, read(new)?.checks);
    let (mut text, mut outcomes) = (String::new(), Vec::new());
    for (old, new) in pair_subjects(&old, &new) {
        let lines = match new {
            Some(new) => differences(old, new, tolerance),
            None => vec![(Change::Error, "it is not in the new report".into())],
        };
        let Some(report) = new.or(old).filter(|_| !lines.is_empty()) else { continue };
        let runtimes: Vec<&str> =
            [old, new].into_iter().filter_map(|it| it?.runtime.as_deref()).collect();
        let runtimes = if runtimes.is_empty() {
            String::new()
        } else {
            format!(" ({})", runtimes.join(", then "))
        };
        _ = writeln!(text, "{}{runtimes}", report.subject);
        for (change, line) in lines {
            outcomes.push(change.outcome());
            let label = format!("{change:?}:").to_lowercase();
            _ = writeln!(
                text,
                "  {label:8} {}",
                line.trim_end().replace('\n', "\n               ")
            );
        }
        text.push('\n');
    }
    let outcome = Outcome::gravest(&outcomes);
    let worse = outcomes.iter().filter(|it| **it == Outcome::Findings).count();
    _ = match outcome {
        Outcome::Clean => writeln!(text, "nothing is new or larger"),
        Outcome::Findings => writeln!(text, "{} for the worse", count(worse as f64, "change")),
        _ => writeln!(text, "not everything could be compared"),
    };
    Ok(super::print(&printable(&text), exit_status(outcome)))
}

/// Subjects are paired by name, and by runtime where a name comes twice. Two reports of one subject
/// each are about the same one, whatever its file is called.
fn pair_subjects<'a>(
    old: &'a [Report],
    new: &'a [Report],
) -> Vec<(Option<&'a Report>, Option<&'a Report>)> {
    let is_alone = old.len() == 1 && new.len() == 1;
    let family = |report: &Report| report.runtime.as_ref()?.split(' ').next().map(str::to_owned);
    pair_up(old, new, |a, b| {
        (is_alone || a.subject == b.subject).then(|| f64::from(u8::from(family(a) != family(b))))
    })
}

/// `old` is `None` for a subject that only the new report has.
fn differences(old: Option<&Report>, new: &Report, tolerance: Tolerance) -> Vec<Line> {
    let error = |report: &Report| {
        let failed = report.error.is_some() || report.outcome == Outcome::Error;
        failed.then(|| report.error().unwrap_or_default().to_owned())
    };
    let mut lines = Vec::from_iter(match (old.and_then(error), error(new)) {
        (None, None) => None,
        (None, Some(why)) => Some((Change::New, format!("error: {why}"))),
        (Some(_), Some(why)) => Some((Change::Error, format!("both checks failed: {why}"))),
        (Some(why), None) => Some((Change::Error, format!("the old check failed: {why}"))),
    });
    if new.outcome == Outcome::Error {
        return lines;
    }
    let (before, after) = (old.map(Symptom::all_of).unwrap_or_default(), Symptom::all_of(new));
    let pairs = pair_up(&before, &after, Symptom::distance);
    lines.extend(pairs.into_iter().filter_map(|pair| symptom(pair, tolerance)));
    // The reasons begin with one for each suspect, and the suspects have been compared.
    let doubt = new.reasons.get(new.suspects.len());
    if new.outcome == Outcome::Inconclusive && (new.suspects.is_empty() || doubt.is_some()) {
        let why = doubt.map(|why| format!(": {why}")).unwrap_or_default();
        lines.push((Change::Unknown, format!("the new check is inconclusive{why}")));
    }
    let Some(old) = old else { return lines };
    match (&old.memory, &new.memory) {
        (Some(before), Some(after)) => {
            let has_same_ranges = old.coverage.dimensions == new.coverage.dimensions;
            lines.extend(memory(before, after, has_same_ranges, tolerance));
        }
        (Some(_), None) => {
            lines.push((Change::Unknown, "the new check did not measure its memory".into()))
        }
        _ => {}
    }
    if old.outcome != new.outcome && old.coverage.horizon > 0 {
        lines.push((
            Change::Changed,
            format!("the outcome, from {} to {}", old.outcome.name(), new.outcome.name()),
        ));
    }
    lines
}

fn symptom(
    pair: (Option<&Symptom<'_>>, Option<&Symptom<'_>>),
    tolerance: Tolerance,
) -> Option<Line> {
    let words = |it: &Symptom<'_>| match it {
        Symptom::Finding(finding) => finding.headline(),
        Symptom::Suspect(finding) => format!("suspect {}", finding.headline()),
        Symptom::Allowed(finding) => format!("allowed {}", finding.headline()),
        Symptom::Note(note) => format!("note: {}", note.text()),
    };
    let whole = |it: &Symptom<'_>| format!("{}\n{}", words(it), it.trace());
    match pair {
        // Whether a cache was followed until it levelled off depends on the machine.
        (None, Some(new @ (Symptom::Note(_) | Symptom::Allowed(_)))) => {
            Some((Change::Changed, whole(new)))
        }
        (None, Some(new)) => Some((Change::New, whole(new))),
        (Some(old), None) => Some((Change::Gone, words(old))),
        (Some(old @ Symptom::Note(_)), Some(new @ Symptom::Finding(_))) => Some((
            Change::Larger,
            format!("{}\nit levelled off before: {}", words(new), words(old)),
        )),
        (Some(old), Some(new)) => {
            let (before, after) = old.amount().zip(new.amount())?;
            let is_retained = matches!(new, Symptom::Finding(it) if it.retention.is_some());
            let share = if is_retained { tolerance.memory } else { tolerance.rate };
            let change = Change::between(before, after, share, 0.0)?;
            let change = if matches!(new, Symptom::Allowed(_)) { Change::Changed } else { change };
            Some((change, format!("{}; from {} to {}", words(new), number(before), number(after))))
        }
        (None, None) => None,
    }
}

fn memory(old: &Memory, new: &Memory, has_same_ranges: bool, tolerance: Tolerance) -> Vec<Line> {
    let is_comparable = has_same_ranges && old.top() == new.top();
    let figures = [
        ("after loading", old.loaded_bytes, new.loaded_bytes, true),
        ("kept between calls", old.retained_bytes, new.retained_bytes, is_comparable),
        ("at the peak", old.peak_bytes, new.peak_bytes, is_comparable),
    ];
    let line = |(name, old, new, is_comparable): (&str, u64, u64, bool)| {
        let words = format!("memory {name}, from {} to {}", bytes(old as f64), bytes(new as f64));
        match is_comparable {
            true => Some((
                Change::between(old as f64, new as f64, tolerance.memory, NOISE_BYTES)?,
                words,
            )),
            // Even equal figures say nothing: smaller sizes may have hidden a rise.
            false => Some((
                Change::Unknown,
                format!("{words}, but on other sizes: give both checks the same --dim"),
            )),
        }
    };
    figures.into_iter().filter_map(line).collect()
}
