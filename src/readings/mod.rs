//! Readings: how much of each resource was live after each lap, by the site that made it.

mod fault;
mod metered;
mod reservation;
mod resource;
mod scan;
mod time;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use fault::{Cause, Fault};
pub(crate) use metered::Metered;
pub(crate) use reservation::{Reservation, Reserver};
pub(crate) use resource::{Limit, Resource};
pub(crate) use scan::{Clues, Named, Path, Root, SiteScan};
pub(crate) use time::{ClockStep, MOST_WALL_CLOCK_OFFSET, Span};

/// The part of the subject that is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Actor {
    /// One of the subject's own threads, or a thread that is starting or ending.
    Background,
    Operation(u16),
    /// The destruction of a handle of this kind.
    Destroy(u16),
    Gauge(u16),
}

impl Actor {
    /// Never zero.
    #[inline(always)]
    pub const fn code(self) -> u32 {
        match self {
            Self::Background => 1 << 16,
            Self::Operation(index) => 2 << 16 | index as u32,
            Self::Destroy(index) => 3 << 16 | index as u32,
            Self::Gauge(index) => 4 << 16 | index as u32,
        }
    }

    pub fn from_code(code: u32) -> Option<Self> {
        let index = code as u16;
        match code >> 16 {
            1 => Some(Self::Background),
            2 => Some(Self::Operation(index)),
            3 => Some(Self::Destroy(index)),
            4 => Some(Self::Gauge(index)),
            _ => None,
        }
    }
}

/// A place in the program that means the same in every process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Address {
    Native {
        /// The library's path; empty for the executable, and `None` outside any file.
        module: Option<String>,
        offset: u64,
    },
    Python {
        file: String,
        function: String,
        line: u32,
    },
}

/// Where blocks were made. With a stack, it is the same in every run that reaches that code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Site {
    pub resource: Resource,
    pub actor: Actor,
    /// Made in the setup or the first lap. Kept apart, so that the release of such blocks cannot
    /// cancel a leak.
    pub early: bool,
    /// Innermost first. Empty if no stack was taken.
    pub stack: Vec<Address>,
}

/// A site's new reading. Most laps change nothing, so only changes are sent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Change {
    pub site: u32,
    pub lap: u32,
    pub amount: i64,
    pub blocks: i64,
}

/// Bytes and blocks; for a resource that is only a count, the count and zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Level {
    pub amount: i64,
    pub blocks: i64,
}

/// A level after every lap, as the laps in which it changed. It starts at zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Series {
    changes: Vec<(u32, Level)>,
}

impl Series {
    /// Laps come in rising order.
    pub fn set(&mut self, lap: u32, level: Level) {
        match self.changes.last_mut() {
            Some(last) if last.0 == lap => last.1 = level,
            _ => self.changes.push((lap, level)),
        }
    }

    fn changes_up_to(&self, lap: u32) -> usize {
        self.changes.partition_point(|change| change.0 <= lap)
    }

    pub fn at(&self, lap: u32) -> Level {
        self.changes[..self.changes_up_to(lap)].last().map_or_else(Level::default, |last| last.1)
    }

    pub fn changes_after(&self, lap: u32) -> bool {
        self.changes.last().is_some_and(|last| last.0 > lap)
    }

    /// The lowest and highest levels of the laps after `from`, up to and including `to`.
    pub fn extremes(&self, from: u32, to: u32) -> (Level, Level) {
        let (mut low, mut high) = (self.at(from + 1), self.at(from + 1));
        let inside = self.changes_up_to(from + 1)..self.changes_up_to(to.max(from + 1));
        for (_, level) in &self.changes[inside] {
            low = Level {
                amount: low.amount.min(level.amount),
                blocks: low.blocks.min(level.blocks),
            };
            high = Level {
                amount: high.amount.max(level.amount),
                blocks: high.blocks.max(level.blocks),
            };
        }
        (low, high)
    }

    /// The first lap, up to `to`, that has the highest amount.
    pub fn peak(&self, to: u32) -> Option<(u32, i64)> {
        let changes = self.changes[..self.changes_up_to(to)].iter();
        changes.rev().map(|(lap, level)| (*lap, level.amount)).max_by_key(|peak| peak.1)
    }

    /// The amount at evenly spaced laps, from the first up to `to`.
    pub fn curve(&self, to: u32) -> Vec<(u32, i64)> {
        const POINTS: u64 = 64;
        let laps = (0..=POINTS).map(|point| ((u64::from(to) * point / POINTS) as u32).max(1));
        let mut curve: Vec<_> = laps.map(|lap| (lap, self.at(lap).amount)).collect();
        curve.dedup();
        curve
    }

    /// Keeps, of each `width` laps, only the changes that are their extremes, and the last. The
    /// extremes of windows that are whole multiples of `width` stay as they were.
    pub fn thin(&mut self, width: u32) {
        self.thin_up_to(u32::MAX, width);
    }

    /// The same, but the changes after `lap` all stay.
    pub fn thin_up_to(&mut self, lap: u32, width: u32) {
        let (older, newer) = self.changes.split_at(self.changes_up_to(lap));
        let mut kept = Vec::new();
        for part in older.chunk_by(|a, b| a.0.div_ceil(width) == b.0.div_ceil(width)) {
            let measures: [fn(&Level) -> i64; 4] =
                [|l| l.amount, |l| -l.amount, |l| l.blocks, |l| -l.blocks];
            let extremes =
                measures.map(|measure| (0..part.len()).max_by_key(|at| measure(&part[*at].1)));
            // The first may be what keeps the level before it out of these laps.
            let is_kept =
                |at: &usize| *at == 0 || at + 1 == part.len() || extremes.contains(&Some(*at));
            kept.extend((0..part.len()).filter(is_kept).map(|at| part[at]));
        }
        self.changes = [&kept, newer].concat();
    }

    /// The laps after `from` and up to `to`, with `from` as lap 0.
    #[cfg(feature = "cli")]
    pub fn between(&self, from: u32, to: u32) -> Self {
        let inside = &self.changes[self.changes_up_to(from)..self.changes_up_to(to)];
        let moved = inside.iter().map(|(lap, level)| (lap - from, *level));
        Self { changes: [(0, self.at(from))].into_iter().chain(moved).collect() }
    }

    /// The lap from which it stays below what it had in lap `after`, if it ends so.
    #[cfg(feature = "cli")]
    pub fn falls_for_good(&self, after: u32) -> Option<u32> {
        let (level, later) = (self.at(after), &self.changes[self.changes_up_to(after)..]);
        later.iter().rev().take_while(|it| it.1.amount < level.amount).last().map(|it| it.0)
    }

    /// These shares of its amount and of its blocks.
    #[cfg(feature = "cli")]
    pub fn share(&self, of_amount: f64, of_blocks: f64) -> Self {
        let share = |level: &Level| Level {
            amount: (level.amount as f64 * of_amount).round() as i64,
            blocks: (level.blocks as f64 * of_blocks).round() as i64,
        };
        Self { changes: self.changes.iter().map(|(lap, level)| (*lap, share(level))).collect() }
    }

    pub fn negated(&self) -> Self {
        let negate = |level: &Level| Level { amount: -level.amount, blocks: -level.blocks };
        Self { changes: self.changes.iter().map(|(lap, level)| (*lap, negate(level))).collect() }
    }

    pub fn sum<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut steps = Vec::new();
        for series in all {
            let mut last = Level::default();
            for &(lap, level) in &series.changes {
                steps.push((lap, level.amount - last.amount, level.blocks - last.blocks));
                last = level;
            }
        }
        steps.sort_by_key(|step| step.0);
        let (mut sum, mut level) = (Self::default(), Level::default());
        for (lap, amount, blocks) in steps {
            level = Level { amount: level.amount + amount, blocks: level.blocks + blocks };
            sum.set(lap, level);
        }
        sum
    }
}

/// The readings of one run. Lap 0 is the setup; the teardown follows the last lap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Readings {
    pub laps: u32,
    /// The operations that its loop calls.
    pub looped: Vec<usize>,
    /// By a number that means nothing outside the run.
    pub sites: BTreeMap<u32, (Site, Series)>,
}

impl Readings {
    pub fn site(&self, id: u32) -> &Site {
        &self.sites[&id].0
    }

    pub fn series(&self, id: u32) -> &Series {
        &self.sites[&id].1
    }

    pub fn sum(&self, ids: &[u32]) -> Series {
        Series::sum(ids.iter().map(|id| self.series(*id)))
    }

    pub fn select(&self, mut keep: impl FnMut(&Site) -> bool) -> Vec<u32> {
        self.sites.iter().filter(|(_, (site, _))| keep(site)).map(|(id, _)| *id).collect()
    }
}
