//! A summary in Markdown, for a job's page.

use std::fmt::Write;

use super::Renderer;
use super::memory_text::cures;
use super::text::size_ranges;
use super::words::printable;
use crate::report::Results;

pub(super) const RENDERER: Renderer = Renderer {
    flag: "markdown",
    help: "Write a summary in Markdown, as for a job's page",
    name: "a Markdown report of leakproof's",
    render,
    recognises,
};

/// A job's page holds about a megabyte.
const MOST_ROWS: usize = 100;
const MOST_FAULTS: usize = 20;
const MOST_NOTES: usize = 20;

const HEADING: &str = "## leakproof";
const COLUMNS: &str = "| Subject | Outcome | |";

fn recognises(text: &str) -> bool {
    text.lines().next() == Some(HEADING) && text.lines().nth(4) == Some(COLUMNS)
}

/// Text within a line, with no meaning as Markdown or HTML.
fn plain(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => " ".to_owned(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        c if "\\`*_[]|~#!$@".contains(c) => format!("\\{c}"),
        c => c.into(),
    };
    printable(text).chars().map(escape).collect()
}

/// The fence is longer than any run of backticks in the text.
fn block(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", printable(text).trim_end())
}

fn render(results: &Results) -> String {
    let mut text = format!("{HEADING}\n\n{}\n\n{COLUMNS}\n|---|---|---|\n", results.tally());
    for (_, report) in results.gravest_first().take(MOST_ROWS) {
        let (mut gist, tried) = (report.gist(), &report.coverage.sizes_tried);
        gist.extend((!tried.is_empty()).then(|| format!("sizes tried: {}", size_ranges(tried))));
        let (subject, gist) = (plain(&report.subject), plain(&gist.join("; ")));
        _ = writeln!(text, "| {subject} | {} | {gist} |", report.outcome.name());
    }
    let faults = results.faults();
    for (standing, group) in faults.iter().take(MOST_FAULTS) {
        let (finding, report) = (group.finding, &results.checks[group.position.0]);
        _ = write!(text, "\n### {}{}\n\n", standing.label(), plain(&finding.headline()));
        _ = write!(
            text,
            "In {}.\n\n{}",
            plain(&group.whereabouts()),
            block(&finding.body(*standing))
        );
        if let Some(line) = report.replay_line(finding).or(report.repeat.clone()) {
            _ = write!(text, "\nTo see it again:\n\n{}", block(&line));
        }
    }
    let cured = results.checks.iter().filter(|report| !report.has_retention());
    let cured =
        cured.filter_map(|it| Some((it, it.memory.as_ref().filter(|it| !it.cures.is_empty())?)));
    for (report, memory) in cured.take(MOST_NOTES) {
        let mut details = String::new();
        _ = memory.write(&mut details, true);
        _ = write!(
            text,
            "\n### {} {}\n\n{}",
            plain(&report.subject),
            memory.headline(),
            block(&details)
        );
    }
    let notes = results.checks.iter().flat_map(|report| {
        report.notes.iter().filter(|note| note.is_growth()).map(move |note| (report, note))
    });
    for (report, note) in notes.clone().take(MOST_NOTES) {
        let details = [vec![format!("In {}", report.subject)], note.details()].concat().join("; ");
        _ = write!(text, "\n### note: {}\n\n{}.\n", plain(&note.text()), plain(&details));
        note.trace.iter().for_each(|trace| _ = write!(text, "\n{}", block(trace)));
        if !note.cures.is_empty() {
            _ = write!(text, "\n{}", block(&cures(&note.cures)));
        }
    }
    if results.checks.len() > MOST_ROWS || faults.len() > MOST_FAULTS || notes.count() > MOST_NOTES
    {
        text.push_str("\nThe rest is in the HTML and JSON reports.\n");
    }
    text
}
