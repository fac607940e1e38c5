//! One finding, as text.

use std::fmt::{self, Write};

use super::names::short_name;
use super::text::{indented, printable};
use super::units::{amount, bytes, count, is_memory, number, sparkline};
use crate::report::{Accumulation, Finding, Frame, Holder, Kind, Part, Reachability};

const FRAMES_SHOWN: usize = 12;
const PARTS_SHOWN: usize = 4;
const LINKS_SHOWN: usize = 8;
/// A longer name, as templates have, is not allowed to push every other line's file aside.
const WIDEST_NAME: usize = 64;

impl Finding {
    pub(crate) fn headline(&self) -> String {
        let Some(growth) = &self.growth else {
            let message = self.message().and_then(|message| message.lines().next());
            return printable(&format!("{}: {}", self.kind, message.unwrap_or_default()));
        };
        let fate = match (self.kind, &growth.holder) {
            (Kind::Growth, Some(holder)) if !holder.root.contains(' ') => {
                format!("kept until {} is destroyed", holder.root)
            }
            (Kind::Growth, _) => "kept until the setup is destroyed".into(),
            _ if is_memory(&growth.resource) => "never freed".into(),
            _ => "never released".into(),
        };
        let amount = amount(&growth.resource, growth.per_lap, growth.blocks_per_lap);
        format!("{}: {amount} per lap, {fate}", self.kind)
    }

    fn write_details(&self, out: &mut String) -> fmt::Result {
        for line in self.message().into_iter().flat_map(|message| message.lines().skip(1)) {
            writeln!(out, "| {line}")?;
        }
        match &self.growth {
            Some(growth) => write_growth(out, growth)?,
            None => writeln!(out, "seen again in a fresh process")?,
        }
        let shrunk = (self.shrunk_from > self.calls)
            .then(|| format!("shrunk from {} calls to {}", self.shrunk_from, self.calls));
        let saved = self.saved.as_ref().map(|path| format!("saved in {path}"));
        let history: Vec<String> = shrunk.into_iter().chain(saved).collect();
        if !history.is_empty() {
            writeln!(out, "{}", history.join(", and "))?;
        }
        if let Some(folder) = &self.repro {
            writeln!(out, "a program that shows it without leakproof is in {folder}")?;
        }
        match &self.allowance {
            Some(allowed) if allowed.exceeded => {
                let cap = number(allowed.max_per_lap.unwrap_or_default());
                writeln!(out, "over the cap of {cap} per lap in its allowance: {}", allowed.reason)
            }
            Some(allowed) => writeln!(out, "allowed: {}", allowed.reason),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut details = String::new();
        self.write_details(&mut details)?;
        let (trace, details) = (indented(&self.trace, 4), indented(&details, 2));
        f.write_str(&printable(&format!("{}\n\n{trace}\n{details}", self.headline())))
    }
}

fn write_growth(out: &mut String, growth: &Accumulation) -> fmt::Result {
    write_reachability(out, growth)?;
    if !growth.head.stack.is_empty() {
        writeln!(out, "allocated {}, by", made_in(&growth.head))?;
        write_stack(out, &growth.head.stack, FRAMES_SHOWN)?;
    }
    if !growth.examples.is_empty() {
        let own = std::iter::once(&growth.resource);
        let all = own.chain(growth.other_resources.iter().map(|(name, _)| name));
        let mut verbs = all.filter_map(|name| crate::readings::wording(name)).map(|it| it.examples);
        let verb = verbs.find(|verb| !verb.is_empty()).unwrap_or("for example");
        writeln!(out, "{verb}: {}", growth.examples.join(", "))?;
    }
    for part in growth.parts.iter().take(PARTS_SHOWN) {
        write!(
            out,
            "with it, {} per lap",
            amount(&part.resource, part.per_lap, part.blocks_per_lap)
        )?;
        if part.stack.is_empty() {
            writeln!(out)?;
        } else {
            writeln!(out, ", allocated {}, by", made_in(part))?;
            write_stack(out, &part.stack[..part.stack.len().min(2)], 2)?;
        }
    }
    if let Some(more @ 1..) = growth.parts.len().checked_sub(PARTS_SHOWN) {
        writeln!(out, "and less from {}", count(more as f64, "more place"))?;
    }
    if let Some(holder) = &growth.holder {
        write_holder(out, holder)?;
    }
    if let Some(handle) = &growth.last_holder {
        writeln!(
            out,
            "{handle} points to it until the lap ends, and is destroyed without freeing it"
        )?;
    }
    if !growth.other_routes.is_empty() {
        writeln!(
            out,
            "counted as the same fault: what is allocated in {}",
            growth.other_routes.join(", ")
        )?;
    }
    if !growth.released_by.is_empty() {
        let names = growth.released_by.join("` or `");
        writeln!(
            out,
            "a call of `{names}` in the loop releases it, so the cure may be the caller's"
        )?;
    }
    let amounts: Vec<i64> = growth.curve.iter().map(|(_, amount)| *amount).collect();
    if let (Some(first), Some(last)) = (amounts.first(), amounts.last()) {
        let unit = if is_memory(&growth.resource) { bytes } else { number };
        writeln!(out, "{} {} {}", unit(*first as f64), sparkline(&amounts, 0), unit(*last as f64))?;
    }
    write!(out, "steady for {} in a fresh process", count(growth.laps, "lap"))?;
    if let Some(limit) = &growth.ended_by {
        write!(out, ", until {limit} ended the run")?;
    }
    if is_memory(&growth.resource) && growth.per_lap > 0.0 {
        let laps = (f64::from(1 << 30) / growth.per_lap).ceil();
        write!(out, "; would reach 1 GiB in {}", count(laps, "lap"))?;
    }
    writeln!(out)?;
    if growth.reachability == Reachability::Reachable {
        let setting = if growth.ended_by.is_some() { "memory_limit" } else { "laps" };
        writeln!(
            out,
            "if this is a cache with a higher bound, raise `{setting}` to see it level off"
        )?;
    }
    Ok(())
}

fn write_reachability(out: &mut String, growth: &Accumulation) -> fmt::Result {
    match growth.reachability {
        Reachability::Unknown => {}
        Reachability::Reachable => {
            writeln!(out, "reachable: something still points to this memory")?
        }
        Reachability::Lost if growth.in_cycle => {
            writeln!(
                out,
                "lost: these blocks form a cycle, and nothing outside it points to them"
            )?;
        }
        Reachability::Lost => writeln!(out, "lost: nothing points to these blocks")?,
    }
    if let Some(direct) = growth.direct_per_lap.filter(|direct| *direct < growth.per_lap) {
        let indirect = bytes(growth.per_lap - direct);
        writeln!(out, "{} directly, and {indirect} that only lost blocks point to", bytes(direct))?;
    }
    if growth.sizes.is_empty() {
        return Ok(());
    }
    let sizes: Vec<String> = growth.sizes.iter().map(|size| bytes(*size as f64)).collect();
    if growth.head.blocks_per_lap > 0.0 {
        write!(out, "blocks of {}", sizes.join(", "))?;
    } else {
        write!(out, "a buffer that has grown to {}", sizes[0])?;
    }
    if !growth.first_bytes.is_empty() {
        write!(out, ", beginning")?;
        growth.first_bytes.iter().try_for_each(|byte| write!(out, " {byte:02x}"))?;
        let text = growth.first_bytes.split(|byte| *byte == 0).next().unwrap_or_default();
        if text.len() >= 4 && text.iter().all(|byte| (b' '..=b'~').contains(byte)) {
            write!(out, " ({:?})", String::from_utf8_lossy(text))?;
        }
    }
    writeln!(out)
}

fn made_in(part: &Part) -> String {
    part.operation
        .as_ref()
        .map_or("on one of the subject's own threads".into(), |name| format!("in {name}"))
}

fn name(frame: &Frame) -> String {
    match (frame.function(), frame.file()) {
        (Some(function), Some(_)) => short_name(function),
        (Some(function), None) => format!("near {}", short_name(function)),
        (None, _) => "?".into(),
    }
}

pub(crate) fn write_stack(out: &mut String, stack: &[Frame], most: usize) -> fmt::Result {
    let shown = &stack[..stack.len().min(most)];
    let widths = shown.iter().map(|frame| name(frame).chars().count());
    let width = widths.filter(|width| *width <= WIDEST_NAME).max().unwrap_or(0);
    shown
        .iter()
        .try_for_each(|frame| writeln!(out, "    {:width$}   {}", name(frame), frame.place()))?;
    match stack.len() - shown.len() {
        0 => Ok(()),
        more => writeln!(out, "    and {}", count(more as f64, "more frame")),
    }
}

fn write_holder(out: &mut String, holder: &Holder) -> fmt::Result {
    writeln!(
        out,
        "held by {}{}",
        holder.root,
        if holder.path.is_empty() { "" } else { ", through" }
    )?;
    let name = |frame: &Frame| format!("{} ({})", name(frame), frame.place());
    for link in holder.path.iter().take(LINKS_SHOWN) {
        write!(out, "    {}", bytes(link.bytes as f64))?;
        match (&link.operation, &link.frame) {
            (Some(operation), Some(frame)) => {
                writeln!(out, " allocated in {operation}, by {}", name(frame))?
            }
            (None, Some(frame)) => writeln!(out, " allocated by {}", name(frame))?,
            (Some(operation), None) => writeln!(out, " allocated in {operation}")?,
            (None, None) => writeln!(out, " allocated outside any operation")?,
        }
    }
    match holder.path.len().saturating_sub(LINKS_SHOWN) {
        0 => Ok(()),
        more => writeln!(out, "    and {}", count(more as f64, "more block")),
    }
}
