//! A watched program, as text.

use std::borrow::Cow;
use std::fmt::{self, Write};

use super::finding_text::Standing;
use super::units::{duration, is_memory, number};
use crate::readings::Resource;
use crate::report::{Accumulation, Finding, Reachability, Sighting, Watch, WatchedProcess};

const PROCESSES_SHOWN: usize = 4;
const LONGEST_COMMAND: usize = 60;

/// Such as ``process 412 (`python3 app.py`)``.
pub(crate) fn process_name(pid: u32, command: &str) -> String {
    let start: String = command.chars().take(LONGEST_COMMAND).collect();
    format!("process {pid} (`{start}{}`)", if start.len() < command.len() { " .." } else { "" })
}

impl Accumulation {
    /// What its rates are given for.
    pub(super) fn period(&self) -> &'static str {
        if self.sighting.is_some() { "second" } else { "lap" }
    }

    /// A tick means nothing to a reader. So a watched program's growth is shown with its rates per
    /// second, and with its process in the place of an operation.
    pub(super) fn as_shown(&self) -> Cow<'_, Self> {
        let Some(sighting) = &self.sighting else { return Cow::Borrowed(self) };
        let (mut shown, factor) = (self.clone(), self.laps_per_second());
        let parts = [&mut shown.head].into_iter().chain(&mut shown.parts);
        let rates = parts.flat_map(|part| {
            part.operation = Some(process_name(sighting.pid, &sighting.command));
            [&mut part.per_lap, &mut part.blocks_per_lap]
        });
        let rates = rates.chain([&mut shown.per_lap, &mut shown.blocks_per_lap]);
        let rates = rates.chain(&mut shown.direct_per_lap);
        let rates = rates.chain(shown.objects.iter_mut().map(|(_, rate)| rate));
        rates.for_each(|rate| *rate *= factor);
        Cow::Owned(shown)
    }

    pub(super) fn laps_per_second(&self) -> f64 {
        let seconds = self.sighting.as_ref().map_or(0.0, Sighting::seconds);
        if seconds > 0.0 { f64::from(self.laps) / seconds } else { 0.0 }
    }
}

impl Sighting {
    fn seconds(&self) -> f64 {
        self.to_second - self.from_second
    }
}

/// The end of a headline.
pub(super) fn fate(growth: &Accumulation) -> &'static str {
    match growth.reachability {
        Reachability::Lost => "never freed",
        Reachability::Reachable => "still held",
        _ if growth.resource.is(Resource::Resident) => "while live bytes do not grow",
        _ if is_memory(&growth.resource) => "not freed",
        _ => "not released",
    }
}

/// What a suspect is, and how to settle it.
pub(super) fn still_growing(growth: &Accumulation) -> &'static str {
    match growth.reachability {
        Reachability::Lost => "a program may lose some blocks as it starts; watch it for longer",
        _ => {
            "a cache that is still filling looks the same, and so do entries that expire later; \
            it is a finding once it has grown for two minutes"
        }
    }
}

/// How long it was seen, and what follows from that. `growth` is as it is shown.
pub(super) fn write_course(
    out: &mut String,
    (growth, sighting): (&Accumulation, &Sighting),
    standing: Standing,
) -> fmt::Result {
    let [from, to] = [sighting.from_second, sighting.to_second].map(duration);
    write!(out, "steady from {from} to {to} in {}", process_name(sighting.pid, &sighting.command))?;
    if is_memory(&growth.resource) && growth.per_lap > 0.0 {
        write!(out, "; would reach 1 GiB in {}", duration(f64::from(1 << 30) / growth.per_lap))?;
    }
    writeln!(out)?;
    if !sighting.other_pids.is_empty() {
        let more = sighting.other_pids.len();
        writeln!(out, "the same grows in {} more of its processes", number(more as f64))?;
    }
    if growth.resource.is(Resource::Resident) {
        writeln!(
            out,
            "the allocator keeps freed pages, a pool that was reserved is filling, or the memory is \
             not metered; for the first, try MALLOC_ARENA_MAX=1 or `malloc_trim`"
        )?;
    } else if growth.head.resource.built_in().is_some_and(Resource::is_memory) {
        if growth.head.stack.is_empty() {
            writeln!(
                out,
                "it did not allocate there again in time for a stack; watch it for longer"
            )?;
        }
        if growth.reachability == Reachability::Unknown {
            writeln!(out, "its memory could not be scanned, so these blocks may be lost or held")?;
        }
    }
    if standing == Standing::Suspect {
        writeln!(out, "{}", still_growing(growth))?;
    }
    Ok(())
}

/// The reason that a suspect gives for an inconclusive outcome.
pub(super) fn why_undecided(suspect: &Finding, sighting: &Sighting) -> String {
    let time = duration(sighting.seconds());
    format!("a suspect was seen to grow for only {time}; watch for longer ({})", suspect.headline())
}

impl Watch {
    /// Such as `watched 3 processes for 30 s, until --time ended it`.
    pub(crate) fn gist(&self) -> String {
        let processes = match self.process_count {
            1 => "1 process".into(),
            all => format!("{} processes", number(all.into())),
        };
        let ending = match (&self.ended_by, self.exit_status, self.signal) {
            (Some(cause), ..) => format!("{cause} ended the watch"),
            (_, Some(status), _) => format!("the program exited with status {status}"),
            (_, _, Some(signal)) => format!("signal {signal} ended the program"),
            _ => "the program ended".into(),
        };
        format!("watched {processes} for {}, until {ending}", duration(self.seconds))
    }

    /// What a clean result does not rule out.
    pub(super) fn reservation(&self) -> Option<String> {
        /// Growth must show in each window of the rule, and the shortest is this share of the time.
        const SHORTEST_WINDOW: f64 = 8.0;
        let last = self.processes.iter().filter_map(|it| it.memory.samples.last());
        let longest = last.map(|sample| sample.seconds).reduce(f64::max)?;
        let gap = duration(longest / SHORTEST_WINDOW);
        Some(format!("the rarest leak that would have shown is one block in {gap}"))
    }
}

impl WatchedProcess {
    pub(super) fn name(&self) -> String {
        process_name(self.pid, &self.command)
    }
}

impl fmt::Display for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.gist())?;
        for process in self.processes.iter().take(PROCESSES_SHOWN) {
            writeln!(f, "{}: {}", process.name(), process.memory.verdict())?;
            process.memory.write_curves(f)?;
        }
        match self.brief_processes {
            0 => Ok(()),
            brief => writeln!(f, "{} of them ran too briefly to be judged", number(brief.into())),
        }
    }
}
