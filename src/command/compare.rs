//! `leakproof compare`: what is new, gone and changed between two reports.

use std::fmt::Write;
use std::path::Path;

use super::merge::read;
use crate::identity::versions::{Symptom, pair_up};
use crate::render::{bytes, count, number, printable};
use crate::report::{Memory, Outcome, Report};

/// Two runs of one build differ in a rate by up to this share, since a table may or may not have
/// doubled in the laps that were judged. The same goes for what is kept.
const NOISE: f64 = 0.1;
/// What a model keeps also differs by a few blocks.
const NOISE_BYTES: f64 = (64 << 10) as f64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    New,
    Larger,
    Smaller,
    Gone,
    Changed,
}

impl Change {
    fn between(old: f64, new: f64, least: f64) -> Option<Self> {
        let is_real = (new - old).abs() > least.max(old.min(new) * NOISE);
        is_real.then_some(if new > old { Self::Larger } else { Self::Smaller })
    }
}

type Line = (Change, String);

pub fn run(old: &Path, new: &Path) -> Result<u8, String> {
    let (old, new) = (read(old)?.checks, read(new)?.checks);
    let (mut text, mut worse) = (String::new(), 0);
    for (old, new) in pair_subjects(&old, &new) {
        let lines = match (old, new) {
            (Some(old), Some(new)) => differences(old, new),
            (None, Some(new)) => differences(
                &Report { error: None, ..Report::of_error(String::new(), None, String::new()) },
                new,
            ),
            _ => vec![(Change::Gone, "it is not in the new report".into())],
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
            worse += u32::from(matches!(change, Change::New | Change::Larger));
            let label = format!("{change:?}:").to_lowercase();
            _ = writeln!(
                text,
                "  {label:8} {}",
                line.trim_end().replace('\n', "\n               ")
            );
        }
        text.push('\n');
    }
    match worse {
        0 => text.push_str("nothing is new or larger\n"),
        _ => _ = writeln!(text, "{} for the worse", count(worse, "change")),
    }
    Ok(super::print(&printable(&text), u8::from(worse > 0)))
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

fn differences(old: &Report, new: &Report) -> Vec<Line> {
    if new.outcome == Outcome::Error {
        let change = if old.error.is_some() { Change::Changed } else { Change::New };
        let line = (change, format!("error: {}", new.error().unwrap_or_default()));
        return Vec::from_iter((old.error != new.error).then_some(line));
    }
    let (before, after) = (Symptom::all_of(old), Symptom::all_of(new));
    let mut lines: Vec<Line> =
        pair_up(&before, &after, Symptom::distance).into_iter().filter_map(symptom).collect();
    if let Some((before, after)) = old.memory.as_ref().zip(new.memory.as_ref()) {
        lines.extend(memory(before, after, old.coverage.dimensions == new.coverage.dimensions));
    }
    if old.outcome != new.outcome && old.coverage.horizon > 0 {
        lines.push((
            Change::Changed,
            format!("the outcome, from {} to {}", old.outcome.name(), new.outcome.name()),
        ));
    }
    lines
}

fn symptom(pair: (Option<&Symptom<'_>>, Option<&Symptom<'_>>)) -> Option<Line> {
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
            let change = Change::between(before, after, 0.0)?;
            let change = if matches!(new, Symptom::Allowed(_)) { Change::Changed } else { change };
            Some((change, format!("{}; from {} to {}", words(new), number(before), number(after))))
        }
        (None, None) => None,
    }
}

fn memory(old: &Memory, new: &Memory, has_same_ranges: bool) -> Vec<Line> {
    let is_comparable = has_same_ranges && old.top() == new.top();
    let figures = [
        ("after loading", old.loaded_bytes, new.loaded_bytes, true),
        ("kept between calls", old.retained_bytes, new.retained_bytes, is_comparable),
        ("at the peak", old.peak_bytes, new.peak_bytes, is_comparable),
    ];
    let line = |(name, old, new, is_comparable): (&str, u64, u64, bool)| {
        let change = Change::between(old as f64, new as f64, NOISE_BYTES)?;
        let words = format!("memory {name}, from {} to {}", bytes(old as f64), bytes(new as f64));
        Some(match is_comparable {
            true => (change, words),
            false => (
                Change::Changed,
                format!("{words}, but on other sizes: give both checks the same --dim"),
            ),
        })
    };
    figures.into_iter().filter_map(line).collect()
}
