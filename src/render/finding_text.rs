//! One finding, as text.

use std::fmt::{self, Write};

use super::memory_text::cures;
use super::stack_text::{name, write_frames, write_stack};
use super::toned::Tone;
use super::units::{amount, bytes, count, duration, is_memory, number, resource_name, sparkline};
use super::watch_text;
use super::words::{indented, printable};
use crate::readings::{Metered, Resource};
use crate::report::{Accumulation, Finding, Frame, Holder, Kind, Part, Reachability, Route};

const FRAMES_SHOWN: usize = 12;
const PARTS_SHOWN: usize = 4;
const TYPES_SHOWN: usize = 6;
const LINKS_SHOWN: usize = 8;

/// What a suspect is, and how to settle it.
pub(super) fn still_growing(growth: Option<&Accumulation>) -> &'static str {
    if let Some(watched) = growth.filter(|it| it.sighting.is_some()) {
        return watch_text::still_growing(watched);
    }
    match growth.is_some_and(Accumulation::ran_out_of_wall_clock) {
        true => {
            "it lost blocks for as long as its wall clock was moved, but too few to be sure; \
            shorten its timers for the check"
        }
        false if growth.is_some_and(|it| it.ran_out_of_sizes) => {
            "it grew with each new size, to the end of a range that was cut short because larger \
            runs cost too much; give the sizes that you serve with `--dim`"
        }
        false if growth.is_some_and(|it| it.ran_out_of_memory) => {
            "it was still growing when it had a quarter of the memory that is available; use a \
            larger machine, or set `memory_limit` to what no cache of yours should reach"
        }
        false => {
            "it was still growing when time ran out, short of the horizon; raise `time` and \
            `deadline` to see whether it levels off"
        }
    }
}

pub(super) const SHRINKING_WAS_CUT: &str =
    "shrinking ran out of time, so the trace may not be minimal";

/// The list of its report that a finding is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Confirmed,
    Suspect,
    Allowed,
}

impl Standing {
    /// What stands before the headline.
    pub fn label(self) -> &'static str {
        match self {
            Self::Confirmed => "",
            Self::Suspect => "suspect ",
            Self::Allowed => "allowed ",
        }
    }

    pub fn tone(self) -> Tone {
        if self == Self::Confirmed { Tone::Bad } else { Tone::Caution }
    }
}

impl Finding {
    pub(crate) fn headline(&self) -> String {
        if !self.written.headline.is_empty() {
            return printable(&self.written.headline.replace('\n', " "));
        }
        let Some(growth) = &self.growth else {
            let message = self.message().and_then(|message| message.lines().next());
            return printable(&format!("{}: {}", self.kind, message.unwrap_or_default()));
        };
        let growth = &*growth.as_shown();
        let fate = match (self.kind, &growth.holder) {
            _ if growth.sighting.is_some() => watch_text::fate(growth).into(),
            (Kind::Growth, Some(holder)) if !holder.root.contains(' ') => {
                format!("kept until {} is destroyed", holder.root)
            }
            (Kind::Growth, _) => "kept until the setup is destroyed".into(),
            _ if is_memory(&growth.resource) => "never freed".into(),
            _ => "never released".into(),
        };
        let amount = amount(&growth.resource, growth.per_lap, growth.blocks_per_lap);
        format!("{}: {amount} per {}, {fate}", self.kind, growth.period())
    }

    /// The headline, an empty line, and the body.
    pub(super) fn text(&self, standing: Standing) -> String {
        match self.written.text.is_empty() {
            true => format!("{}\n\n{}", self.headline(), self.body(standing)),
            false => printable(&format!("{}\n", self.written.text.trim_end())),
        }
    }

    /// The trace, and all that is known about the fault.
    pub(super) fn body(&self, standing: Standing) -> String {
        let mut details = String::new();
        _ = self.write_details(&mut details, standing);
        match self.is_of_a_watch() {
            true => printable(&indented(&details, 2)),
            false => printable(&format!("{}\n{}", indented(&self.trace, 4), indented(&details, 2))),
        }
    }

    /// It then has no trace.
    pub(super) fn is_of_a_watch(&self) -> bool {
        self.growth.as_ref().is_some_and(|growth| growth.sighting.is_some())
    }

    /// What stands above the stack of a finding that does not grow.
    pub(super) fn stack_heading(&self) -> &'static str {
        if self.retention.is_some() { "the largest part is allocated by" } else { "it happened in" }
    }

    fn write_details(&self, out: &mut String, standing: Standing) -> fmt::Result {
        for line in self.message().into_iter().flat_map(|message| message.lines().skip(1)) {
            writeln!(out, "| {line}")?;
        }
        if !self.own_stack.is_empty() {
            writeln!(out, "{}", self.stack_heading())?;
            write_stack(out, &self.own_stack, FRAMES_SHOWN)?;
        }
        match &self.growth {
            Some(growth) => write_growth(out, &growth.as_shown(), standing)?,
            None => writeln!(out, "seen again in a fresh process")?,
        }
        advice_on_exhaustion(self).iter().try_for_each(|line| writeln!(out, "{line}"))?;
        out.push_str(&cures(&self.cures));
        let shrunk = (self.shrunk_from > self.calls)
            .then(|| format!("shrunk from {} calls to {}", self.shrunk_from, self.calls));
        let saved = self.saved.as_ref().map(|path| format!("saved in {path}"));
        let history: Vec<String> = shrunk.into_iter().chain(saved).collect();
        if !history.is_empty() {
            writeln!(out, "{}", history.join(", and "))?;
        }
        if self.shrinking_was_cut {
            writeln!(out, "{SHRINKING_WAS_CUT}")?;
        }
        if let Some(folder) = &self.repro {
            writeln!(out, "a program that shows it without leakproof is in {folder}")?;
        }
        match &self.allowance {
            Some(allowed) if allowed.exceeded => {
                let cap = number(allowed.max_per_lap.unwrap_or_default());
                let per = self.growth.as_ref().map_or("lap", Accumulation::period);
                writeln!(
                    out,
                    "over the cap of {cap} per {per} in its allowance: {}",
                    allowed.reason
                )
            }
            Some(allowed) => writeln!(out, "allowed: {}", allowed.reason),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(Standing::Confirmed))
    }
}

/// What a finding of the kind `exhausted` means, a line for each thing.
pub(super) fn advice_on_exhaustion(finding: &Finding) -> Vec<&'static str> {
    let Some(exhaustion) = &finding.exhaustion else { return Vec::new() };
    let mut lines = vec![
        "each lap seems to take something from a pool, and no other operation gives it back",
        "waiting does not help; if this call is meant to stop working, declare it with `may_fail`",
    ];
    if exhaustion.error.is_none() {
        lines.push("only `try_call` and `try_create` can quote its error");
    }
    lines
}

/// How much time the subject saw pass, and what follows from that.
pub(super) fn time_seen(growth: &Accumulation) -> Option<String> {
    let seen = growth.time_seen?;
    let [monotonic, wall] = [seen.monotonic_seconds, seen.wall_clock_seconds].map(duration);
    let time = match seen.was_moved {
        true if wall != monotonic => format!(
            "its clocks were moved forward: it saw {monotonic} pass, and {wall} on the wall clock"
        ),
        true => format!("its clocks were moved forward: it saw {monotonic} pass"),
        false => format!("it saw {monotonic} pass"),
    };
    Some(match growth.reachability {
        Reachability::Lost if seen.was_moved => {
            format!("{time}; if a timer drives this leak, its rate is per time and not per lap")
        }
        Reachability::Lost => time,
        _ => format!("{time}; entries that take about as long to expire, or longer, look the same"),
    })
}

/// For resident memory, where the pages are.
pub(super) fn reservation(growth: &Accumulation) -> Option<String> {
    let reserved = growth.reserved.as_ref()?;
    let all = bytes(reserved.bytes as f64);
    let place = match (&reserved.variable, &reserved.resource) {
        (Some(name), _) => format!("the static {name}"),
        (_, Some(it)) if it.is(Resource::Mmap) => format!("a mapping of {all}"),
        (_, Some(heap)) => format!("a block of {all} on the {}", resource_name(heap)),
        _ => format!("{all} that the code before the check reserved"),
    };
    Some(format!("new pages are touched in {place}"))
}

/// For a cache that is only in part freed with its handle.
pub(super) fn outliving(growth: &Accumulation) -> Option<String> {
    let part = bytes(growth.outliving_per_lap.round());
    (growth.outliving_per_lap > 0.0).then(|| format!("{part} per lap of it outlives every handle"))
}

fn write_growth(out: &mut String, growth: &Accumulation, standing: Standing) -> fmt::Result {
    write_reachability(out, growth)?;
    reservation(growth).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    if !growth.head.stack.is_empty() {
        writeln!(out, "allocated {}, by", made_in(&growth.head))?;
        write_stack(out, &growth.head.stack, FRAMES_SHOWN)?;
    } else if growth.sighting.is_none()
        && (has_stacks(&growth.head) || growth.head.operation.is_some())
    {
        writeln!(out, "allocated {}", made_in(&growth.head))?;
    }
    if let Some(hint) = hint_for_lines(growth) {
        writeln!(out, "{hint}")?;
    }
    if !growth.examples.is_empty() {
        let own = std::iter::once(&growth.resource);
        let all = own.chain(growth.other_resources.iter().map(|(name, _)| name));
        let mut verbs = all.filter_map(Metered::wording).map(|it| it.examples);
        let verb = verbs.find(|verb| !verb.is_empty()).unwrap_or("for example");
        writeln!(out, "{verb}: {}", growth.examples.join(", "))?;
    }
    for part in growth.parts.iter().take(PARTS_SHOWN) {
        write!(
            out,
            "with it, {} per {}",
            amount(&part.resource, part.per_lap, part.blocks_per_lap),
            growth.period()
        )?;
        if part.stack.is_empty() {
            writeln!(out)?;
        } else {
            writeln!(out, ", allocated {}, by", made_in(part))?;
            write_frames(out, &part.stack, 2)?;
        }
    }
    if let Some(more @ 1..) = growth.parts.len().checked_sub(PARTS_SHOWN) {
        writeln!(out, "and less from {}", count(more as f64, "more place"))?;
    }
    if let Some(holder) = &growth.holder {
        write_holder(out, holder, growth.sighting.is_some())?;
    }
    outliving(growth).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    if let Some(handle) = &growth.last_holder {
        writeln!(
            out,
            "{handle} points to it until the lap ends, and is destroyed without freeing it"
        )?;
    }
    write_routes(out, growth)?;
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
    match &growth.sighting {
        Some(sighting) => watch_text::write_course(out, (growth, sighting), standing),
        None => write_course(out, growth, standing),
    }
}

/// How far it was followed, and what follows from that.
fn write_course(out: &mut String, growth: &Accumulation, standing: Standing) -> fmt::Result {
    write!(out, "steady for {} in a fresh process", count(growth.laps, "lap"))?;
    if let Some(limit) = &growth.ended_by {
        write!(out, ", until {limit} ended the run")?;
    }
    if is_memory(&growth.resource) && growth.per_lap > 0.0 {
        let laps = (f64::from(1 << 30) / growth.per_lap).ceil();
        match growth.values.map(|values| values as f64).filter(|values| *values < laps) {
            Some(values) => write!(
                out,
                "; if only new values add to it, it ends at about {} once all {} have come",
                bytes((growth.per_lap * values).round()),
                number(values)
            )?,
            None => write!(out, "; would reach 1 GiB in {}", count(laps, "lap"))?,
        }
    }
    writeln!(out)?;
    if let Some(line) = time_seen(growth) {
        writeln!(out, "{line}")?;
    }
    if standing == Standing::Suspect {
        writeln!(out, "{}", still_growing(Some(growth)))?;
    } else if growth.reachability == Reachability::Reachable || growth.reserved.is_some() {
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
    for line in python_objects(growth) {
        writeln!(out, "{line}")?;
    }
    if growth.sizes.is_empty()
        || growth.head.resource.is(Resource::PythonHeap) && !growth.objects.is_empty()
    {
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

/// What is known of the Python objects that leak, a line for each thing.
pub(super) fn python_objects(growth: &Accumulation) -> Vec<String> {
    let each = growth.objects.iter().take(TYPES_SHOWN);
    let mut types: Vec<_> =
        each.map(|(name, per_lap)| format!("{} {name}", number(*per_lap))).collect();
    if let Some(more @ 1..) = growth.objects.len().checked_sub(TYPES_SHOWN) {
        types.push(format!("and {}", count(more as f64, "more type")));
    }
    let types = (!types.is_empty())
        .then(|| format!("objects per {}: {}", growth.period(), types.join(", ")));
    let cause = if growth.is_reference_leak {
        Some(
            "no object refers to them: a reference leak in native code, such as a missing Py_DECREF",
        )
    } else if growth.in_cycle && !growth.objects.is_empty() {
        Some(
            "the collector would free a cycle, so either it is turned off, or this is a reference \
             leak in native code",
        )
    } else {
        None
    };
    types.into_iter().chain(cause.map(Into::into)).collect()
}

fn write_routes(out: &mut String, growth: &Accumulation) -> fmt::Result {
    for route in &growth.routes {
        write!(out, "{}:\n{}", route_heading(growth, route), indented(&route.trace, 4))?;
    }
    let without_a_loop = routes_without_a_loop(growth);
    if without_a_loop.is_empty() {
        return Ok(());
    }
    writeln!(out, "counted as the same fault: what is allocated in {}", without_a_loop.join(", "))
}

pub(super) fn route_heading(growth: &Accumulation, route: &Route) -> String {
    let place = route.operation.as_ref().map(|name| format!(", allocated in {name}"));
    let amount = amount(&growth.resource, route.per_lap, 0.0);
    format!("another loop shows the same fault, at {amount} per lap{}", place.unwrap_or_default())
}

/// The operations that reach the same fault, and that none of the other loops is shown for.
pub(super) fn routes_without_a_loop(growth: &Accumulation) -> Vec<&str> {
    let is_shown =
        |name: &&str| growth.routes.iter().any(|it| it.operation.as_deref() == Some(name));
    growth.other_routes.iter().map(String::as_str).filter(|name| !is_shown(name)).collect()
}

/// Whether the meter takes stacks for the site's resource. Other resources are only counted.
pub(super) fn has_stacks(site: &Part) -> bool {
    site.resource.built_in().is_some_and(Resource::is_memory)
}

/// Without debug information a Rust program has no lines. An operation's closure is then often
/// inlined into the harness, which leaves no frame of the subject's at all.
pub(super) fn hint_for_lines(growth: &Accumulation) -> Option<&'static str> {
    let site = Some(&growth.head).filter(|_| growth.sighting.is_none())?;
    let is_rust = site.resource.is(Resource::RustHeap)
        || site.stack.is_empty() && !site.resource.is(Resource::PythonHeap);
    let has_lines = site.stack.iter().any(|frame| frame.line().is_some());
    (has_stacks(site) && is_rust && !has_lines).then_some(
        "for source lines and inlined frames, build with `debug = \"limited\"` in the Cargo \
         profile, such as `[profile.release]`",
    )
}

pub(super) fn made_in(part: &Part) -> String {
    part.operation
        .as_ref()
        .map_or("on one of the subject's own threads".into(), |name| format!("in {name}"))
}

fn write_holder(out: &mut String, holder: &Holder, is_watched: bool) -> fmt::Result {
    writeln!(
        out,
        "held by {}{}",
        holder.expression.as_ref().unwrap_or(&holder.root),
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
            (None, None) if is_watched => writeln!(out, " allocated where no stack was taken")?,
            (None, None) => writeln!(out, " allocated outside any operation")?,
        }
    }
    match holder.path.len().saturating_sub(LINKS_SHOWN) {
        0 => Ok(()),
        more => writeln!(out, "    and {}", count(more as f64, "more block")),
    }
}

/// Why a suspect is no finding, and what the user can do about that.
pub(crate) fn why_undecided(suspect: &Finding) -> String {
    if let Some(sighting) = suspect.growth.as_ref().and_then(|it| it.sighting.as_ref()) {
        return watch_text::why_undecided(suspect, sighting);
    }
    if suspect.growth.as_ref().is_some_and(Accumulation::ran_out_of_wall_clock) {
        return format!(
            "the limit on moving the wall clock left a suspect undecided ({})",
            suspect.headline()
        );
    }
    if suspect.growth.as_ref().is_some_and(|growth| growth.ran_out_of_sizes) {
        let headline = suspect.headline();
        return format!(
            "the sizes ran out while a suspect grew; give more with `--dim` ({headline})"
        );
    }
    if suspect.growth.as_ref().is_some_and(|growth| growth.ran_out_of_memory) {
        let headline = suspect.headline();
        return format!(
            "this machine has too little memory to follow a suspect; set `memory_limit` ({headline})"
        );
    }
    let laps = count(suspect.growth.as_ref().map_or(0, |growth| growth.laps), "lap");
    format!("time ran out after {laps} of a suspect; raise `time` ({})", suspect.headline())
}
