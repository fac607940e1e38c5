//! A profile as text.

use std::fmt::{self, Write};

use super::statistics::Spread;
use super::{Profile, Row};
use crate::render::{bytes, count, number, printable, write_stack};

const FRAMES_SHOWN: usize = 6;
const HEADINGS: [&str; 6] =
    ["operation", "allocations", "bytes", "peak bytes", "retained bytes", "on the C heap"];

/// The first column to the left, and the others to the right.
fn table(rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<String>> = rows.collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let mut text = String::new();
    for row in &rows {
        let mut line = format!("{:1$}", row[0], width(0));
        (1..row.len()).for_each(|column| _ = write!(line, "  {:>1$}", row[column], width(column)));
        _ = writeln!(text, "{}", line.trim_end());
    }
    text
}

fn whole(value: i64) -> String {
    number(value as f64)
}

fn cells(row: &Row, cell: fn(Spread) -> String) -> Vec<String> {
    let spreads = row.both.named().map(|(_, spread)| spread).into_iter().chain([row.c.allocations]);
    [row.name.clone()].into_iter().chain(spreads.map(cell)).collect()
}

impl Profile {
    /// The warm figures alone, in a form that is the same from run to run, for `insta`. A figure
    /// that differs from call to call is given as `varies`: use a baseline for those.
    pub fn table(&self) -> String {
        let cell = |spread: Spread| {
            if spread.min == spread.max { whole(spread.median) } else { "varies".into() }
        };
        let rows = self.rows.iter().map(|row| cells(row, cell));
        table([HEADINGS.map(String::from).into()].into_iter().chain(rows))
    }

    fn write(&self, out: &mut String) -> fmt::Result {
        if let Some(error) = self.error() {
            return write!(out, "leakproof: error: {}: {}", self.subject, error.replace('\n', " "));
        }
        let is_over = self.rows.iter().any(|row| row.breach.is_some());
        writeln!(
            out,
            "leakproof: {}: {}\n",
            if is_over { "over budget" } else { "profile" },
            self.subject
        )?;
        self.rows
            .iter()
            .filter(|row| row.breach.is_some())
            .try_for_each(|row| write_stacks(out, row))?;

        let cell = |spread: Spread| match spread.max - spread.min {
            0 => whole(spread.median),
            _ => {
                format!("{} ({} to {})", whole(spread.median), whole(spread.min), whole(spread.max))
            }
        };
        let headings = HEADINGS.into_iter().chain(["first call"]).map(String::from).collect();
        let rows = self
            .rows
            .iter()
            .map(|row| [cells(row, cell), vec![whole(row.both.allocations.first_call)]].concat());
        write!(out, "{}", table([headings].into_iter().chain(rows)))?;
        writeln!(
            out,
            "\nMedians of warm calls, with the range where they vary. The last two columns count allocations."
        )?;
        if !self.has_c_heap {
            writeln!(out, "The C heap was NOT metered.")?;
        }
        if let Some(argument) = &self.along {
            self.write_along(out, argument)?;
        }
        writeln!(out)?;
        let asked_for =
            self.rows.iter().filter(|row| row.breach.is_none() && !row.stacks.is_empty());
        asked_for.into_iter().try_for_each(|row| write_stacks(out, row))
    }

    fn write_along(&self, out: &mut String, argument: &str) -> fmt::Result {
        let mut rows = vec![
            ["operation", argument, "allocations", "bytes", "peak bytes"]
                .map(String::from)
                .to_vec(),
        ];
        for row in &self.rows {
            for (index, (size, at)) in row.along.iter().enumerate() {
                let name = if index == 0 { row.name.clone() } else { String::new() };
                let figures =
                    [at.allocations, at.bytes, at.peak_bytes].map(|spread| whole(spread.median));
                rows.push([name, number(*size as f64)].into_iter().chain(figures).collect());
            }
        }
        write!(out, "\n{}", table(rows.into_iter()))
    }
}

fn write_stacks(out: &mut String, row: &Row) -> fmt::Result {
    match &row.breach {
        Some(breach) => writeln!(out, "a warm call of `{}` {breach}:", row.name)?,
        None => writeln!(out, "in `{}`:", row.name)?,
    }
    for busy in &row.stacks {
        writeln!(
            out,
            "  {} and {} per call, by",
            count(busy.allocations, "allocation"),
            bytes(busy.bytes)
        )?;
        write_stack(out, &busy.stack, FRAMES_SHOWN)?;
    }
    writeln!(out)
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write(&mut text)?;
        f.write_str(printable(&text).trim_end())
    }
}
