//! A model's memory and the cures, as text.

use std::fmt::{self, Write};

use super::units::{bytes, number};
use crate::report::{Cure, Measured, Memory, Reloads, Size, Stopped};
use crate::verdict::WORTH_A_CURE;

pub(super) const CURES: &str = "these settings were tried on the trace, and help";

/// Such as `batch=8, length=512`.
pub(super) fn shape(sizes: &[Size]) -> String {
    sizes.iter().map(|it| format!("{}={}", it.name, it.size)).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooSlow => f.write_str("a larger run would take too long"),
            Self::TooLarge => f.write_str("a larger run might not fit into this machine's memory"),
            Self::Refused => f.write_str("the model refused them"),
            Self::Fault(message) => {
                write!(f, "a run failed: {}", message.lines().next().unwrap_or_default())
            }
            Self::Limit(limit) => write!(f, "a run reached {limit}"),
            Self::Time => f.write_str("time ran out"),
        }
    }
}

impl Memory {
    /// For the first line of a report.
    pub(super) fn headline(&self) -> String {
        let is_whole = self.stopped_by.is_none() && self.cut_short.is_empty();
        let (least, kept) =
            (if is_whole { "" } else { "at least " }, bytes(self.retained_bytes as f64));
        let cures = self.cures.iter().filter_map(|it| Some((it.with.retained_bytes?, &it.setting)));
        let best =
            cures.min().map(|(kept, name)| format!(", or {} with {name}", bytes(kept as f64)));
        format!("keeps {least}{kept} between calls{}", best.unwrap_or_default())
    }

    /// The three figures, each with its name.
    pub(super) fn figures(&self) -> [(&'static str, String); 3] {
        [
            ("after loading", self.loaded_bytes),
            ("kept between calls, beyond that", self.retained_bytes),
            ("at the peak", self.peak_bytes),
        ]
        .map(|(name, amount)| (name, bytes(amount as f64)))
    }

    /// What set the mark, and what was not measured.
    pub(super) fn remarks(&self) -> Vec<String> {
        let mark = match (&self.request, &self.shape[..]) {
            (Some(file), _) => Some(format!("the mark is set by the request {file}")),
            (_, [_, ..]) if self.ladders.first().is_some_and(|it| it.rungs.len() > 1) => {
                Some(format!(
                    "the mark is set by {}, with the shapes run in rising order",
                    shape(&self.shape)
                ))
            }
            (_, [_, ..]) => Some(format!("the mark is set by {}", shape(&self.shape))),
            _ if self.varies && self.retained_bytes > WORTH_A_CURE => {
                Some("the mark is set by many shapes together".into())
            }
            _ => None,
        };
        let stopped = self.stopped_by.as_ref();
        let stopped = stopped.map(|why| format!("the largest sizes were not measured: {why}"));
        let cut = (!self.cut_short.is_empty()).then(|| {
            format!(
                "the model may take more of {}, but larger runs cost too much to try unasked: give \
                 the sizes that you serve with `--dim`",
                self.cut_short.join(" and ")
            )
        });
        mark.into_iter().chain(stopped).chain(cut).collect()
    }

    /// `shows_cures` is false if a finding shows them.
    pub(super) fn write(&self, out: &mut impl Write, shows_cures: bool) -> fmt::Result {
        let figures = self.figures();
        let width = figures.iter().map(|(_, amount)| amount.len()).max().unwrap_or(0);
        writeln!(out, "memory")?;
        figures.iter().try_for_each(|(name, amount)| writeln!(out, "  {amount:>width$} {name}"))?;
        self.remarks().iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        if shows_cures && !self.cures.is_empty() {
            writeln!(out, "\n{}", super::words::indented(&self.trace, 4))?;
            out.write_str(&super::words::indented(&cures(&self.cures), 2))?;
        }
        if let Some(reloads) = &self.reloads {
            writeln!(out, "  {}", reloads.summary())?;
            out.write_str(&super::words::indented(&list_of(&reloads.cures), 2))?;
        }
        Ok(())
    }
}

impl Reloads {
    pub(super) fn summary(&self) -> String {
        let (stays, loads) = (bytes(self.resident_bytes as f64), self.loads);
        format!(
            "{stays} stays resident after {loads} loads, two at a time, though every one is released"
        )
    }
}

impl Cure {
    /// What it saved, and what that cost.
    pub(super) fn effect(&self) -> String {
        type Figure = fn(&Measured) -> Option<f64>;
        let figures: [(&str, Figure); 3] = [
            ("per lap", |it| it.per_lap),
            ("kept", |it| it.retained_bytes.map(|amount| amount as f64)),
            ("resident", |it| it.resident_bytes.map(|amount| amount as f64)),
        ];
        let changes = figures.into_iter().filter_map(|(name, figure)| {
            let (with, without) = (bytes(figure(&self.with)?), bytes(figure(&self.without)?));
            Some(format!("{with} {name} in place of {without}"))
        });
        let ratio = number((self.time_ratio * 10.0).round() / 10.0);
        let excluded =
            self.excludes.as_ref().map(|it| format!("; it cannot be combined with {it}"));
        let (changes, excluded) =
            (changes.collect::<Vec<_>>().join(", "), excluded.unwrap_or_default());
        format!("{changes}; a lap takes {ratio}x the time{excluded}")
    }

    /// Each language that has a way to set it, with the lines for that.
    pub(super) fn code(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [("Python", &*self.python), ("C", &*self.c)].into_iter().filter(|it| !it.1.is_empty())
    }
}

/// Empty if there is no cure.
pub(super) fn cures(cures: &[Cure]) -> String {
    if cures.is_empty() { String::new() } else { format!("{CURES}\n{}", list_of(cures)) }
}

fn list_of(cures: &[Cure]) -> String {
    let mut out = String::new();
    for cure in cures {
        _ = writeln!(out, "  {} ({})\n      {}", cure.purpose, cure.setting, cure.effect());
        for (language, code) in cure.code() {
            let labels =
                [format!("{language}:")].into_iter().chain(std::iter::repeat(String::new()));
            labels
                .zip(code.lines())
                .for_each(|(label, line)| _ = writeln!(out, "      {label:7} {line}"));
        }
    }
    out
}
