//! The verdict on a program that is only watched, where a lap is a tick of the clock.
//!
//! The rule is [`trend`]. But a program is not made for it as a trace is: it starts up, may wait for
//! work, and tidies up before it ends. So the rule is applied to several stretches of its life. And
//! nothing can be run again, so growth that no scan has shown to be lost must outgrow its own swings.

use std::time::Duration;

use super::thresholds::{
    FEWEST_BLOCKS_OF_A_STAGE, FEWEST_LAPS_LOST, FEWEST_READINGS, FEWEST_SITES_OF_A_JOB, IDLER,
    LONGEST_EXPIRY, LONGEST_LOSING_START_UP, LOST_AT_LAST, SCREEN_LAPS, SHORTEST_LATE_GROWTH,
    SHORTEST_STRETCH,
};
use super::{Trend, trend};
use crate::readings::{Level, Series};

/// The laps after `from`, up to and including `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stretch {
    pub from: u32,
    pub to: u32,
}

impl Stretch {
    pub fn laps(self) -> u32 {
        self.to - self.from
    }

    /// The lap that lies at this fraction of it.
    fn at(self, numerator: u32, denominator: u32) -> u32 {
        self.from + (u64::from(self.laps()) * u64::from(numerator) / u64::from(denominator)) as u32
    }
}

/// One process, as far as it has been watched.
#[derive(Clone, Copy)]
pub(crate) struct Life<'a> {
    pub laps: u32,
    pub tick: Duration,
    /// The processor time that it had used after each lap.
    pub work: &'a Series,
    /// How often it had been read after each lap. Python is read only after a collection of garbage.
    pub readings: &'a Series,
    pub end: Demise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Demise {
    /// It is still running, or was when the watch ended.
    None,
    /// It ended by itself, as a compiler does when its work is done.
    Finished,
    /// The user ended it, and it may have tidied up.
    Interrupted,
    Killed,
}

/// A series that rose steadily.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Climb {
    pub stretch: Stretch,
    /// Whether it rose for long enough, and far enough above all that came before, to count even if
    /// its blocks are held.
    pub stands_out: bool,
    /// Whether it stopped when the process first fell idle.
    pub may_be_start_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ruling {
    Nothing,
    /// A job held it until its work was done.
    Note,
    Suspect,
    Finding,
}

impl Life<'_> {
    /// Whether any growth could have shown.
    pub fn is_long_enough(&self) -> bool {
        self.laps >= FEWEST_LAPS_LOST
    }

    /// Whether growth that began after its start-up could have shown.
    pub fn was_read_enough(&self) -> bool {
        self.readings_in(Stretch { from: self.laps / 2, to: self.laps }) >= FEWEST_READINGS
    }

    fn readings_in(&self, stretch: Stretch) -> u32 {
        (self.readings.at(stretch.to).amount - self.readings.at(stretch.from).amount) as u32
    }

    fn is_steady(&self, series: &Series, stretch: Stretch) -> bool {
        let readings = self.readings_in(stretch);
        if readings < FEWEST_READINGS || !series.changes_after(stretch.at(1, 2)) {
            return false;
        }
        let gap = stretch.laps() / readings;
        let (part, laps) = if gap > 1 && readings < 2 * POINTS {
            (smoothed(series, stretch, gap), POINTS)
        } else {
            (series.between(stretch.from, stretch.to), stretch.laps())
        };
        trend(&part, laps) == Trend::Steady
    }

    /// The longest stretch in which the series rose steadily, with those that stand out first.
    pub fn climb(&self, series: &Series) -> Option<Climb> {
        // What is freed as a process ends would otherwise hide all that it had gained.
        let may_have_tidied_up = matches!(self.end, Demise::Finished | Demise::Interrupted);
        let before_that =
            series.falls_for_good(self.laps - self.laps / 4).filter(|_| may_have_tidied_up);
        let ends = [self.laps].into_iter().chain(before_that.map(|lap| lap - 1));
        let at_work = ends.flat_map(stretches_up_to);
        let peak = series.peak(self.laps).map_or(0, |(lap, _)| lap);
        let before_idling = stretches_up_to(peak).filter(|it| self.is_idle_after(*it));

        let all = at_work.map(|it| (it, false));
        let all = all.chain(before_idling.map(|it| (it, !self.lies_between_waits(it))));
        let climbs = all.filter(|(stretch, _)| self.is_steady(series, *stretch)).map(
            |(stretch, may_be_start_up)| Climb {
                stretch,
                stands_out: !may_be_start_up
                    && self.has_lasted(stretch)
                    && outgrows_its_swings(series, stretch),
                may_be_start_up,
            },
        );
        climbs.max_by_key(|climb| (climb.stands_out, !climb.may_be_start_up, climb.stretch.laps()))
    }

    /// Whether it was a job that built up a result in stages, and finished.
    ///
    /// A loop that leaks gains blocks at the same few places all the time. A compiler gains them at
    /// dozens, and at others from one moment to the next.
    pub fn was_a_job<'a>(&self, families: impl Iterator<Item = &'a Series>) -> bool {
        const PARTS: usize = 8;
        let second_half = Stretch { from: self.laps / 2, to: self.laps };
        let gains_of = |series: &Series| -> [i64; PARTS] {
            let most =
                |part| series.extremes(0, second_half.at(part as u32, PARTS as u32)).1.blocks;
            std::array::from_fn(|part| most(part + 1) - most(part))
        };
        let gains: Vec<_> = families.map(gains_of).collect();
        let totals: [i64; PARTS] =
            std::array::from_fn(|part| gains.iter().map(|it| it[part]).sum());
        // In the others it waited, or was not read.
        let is_busy = |part: &usize| totals[*part] * (PARTS * PARTS) as i64 > totals.iter().sum();
        let is_of_a_stage = |gains: &&[i64; PARTS]| {
            gains.iter().sum::<i64>() > FEWEST_BLOCKS_OF_A_STAGE
                && (0..PARTS).filter(is_busy).any(|part| gains[part] == 0)
        };
        self.end == Demise::Finished
            && gains.iter().filter(is_of_a_stage).count() >= FEWEST_SITES_OF_A_JOB
    }

    pub fn rule(&self, climb: Climb, is_lost: bool, was_a_job: bool) -> Ruling {
        let time = self.tick * climb.stretch.laps();
        let enough_to_be_lost =
            if climb.may_be_start_up { LONGEST_LOSING_START_UP } else { LOST_AT_LAST };
        if is_lost && time >= enough_to_be_lost {
            Ruling::Finding
        } else if !climb.stands_out {
            Ruling::Nothing
        } else if was_a_job {
            Ruling::Note
        } else if time >= LONGEST_EXPIRY {
            Ruling::Finding
        } else {
            Ruling::Suspect
        }
    }

    /// A program has its moments, such as one large request just before the watch ends.
    fn has_lasted(&self, stretch: Stretch) -> bool {
        let is_long = stretch.laps() >= stretch.to / 4
            || self.tick * stretch.laps() >= SHORTEST_LATE_GROWTH
            || self.end == Demise::Killed;
        is_long && stretch.laps() >= FEWEST_LAPS_LOST
    }

    /// The processor time for each lap.
    fn pace(&self, from: u32, to: u32) -> f64 {
        (self.work.at(to).amount - self.work.at(from).amount) as f64 / f64::from((to - from).max(1))
    }

    fn is_idle_after(&self, stretch: Stretch) -> bool {
        self.laps > stretch.to
            && self.pace(stretch.to, self.laps) * IDLER < self.pace(stretch.at(1, 2), stretch.to)
    }

    /// Whether the process waited before the stretch, as a server does for its first request, and went
    /// back to that. One that only paused in its start-up has more to do afterwards.
    fn lies_between_waits(&self, stretch: Stretch) -> bool {
        const PARTS: u32 = 8;
        let before = Stretch { from: 0, to: stretch.at(1, 8) };
        let (busy, after) =
            (self.pace(stretch.at(1, 2), stretch.to), self.pace(stretch.to, self.laps));
        let mut parts =
            (1..PARTS).map(|n| Stretch { from: before.at(n, PARTS), to: before.at(n + 1, PARTS) });
        // With fewer readings, it may only have been held up by a collection of garbage.
        parts.any(|part| {
            let waiting = self.pace(part.from, part.to);
            self.readings_in(part) >= 2
                && waiting * IDLER < busy
                && after < (waiting * IDLER).max(busy / IDLER / IDLER)
        })
    }
}

/// The whole of the laps up to `to`, the last half of them, the last quarter, and so on.
fn stretches_up_to(to: u32) -> impl Iterator<Item = Stretch> {
    let lengths = std::iter::successors(Some(to), |laps| Some(laps / 2));
    let shortest = SCREEN_LAPS.max(to / SHORTEST_STRETCH);
    lengths
        .take_while(move |laps| *laps >= shortest)
        .map(move |laps| Stretch { from: to - laps, to })
}

/// The laps of a series that has been smoothed.
const POINTS: u32 = 32;

/// A series stays level from one reading to the next, so a window without one would seem not to rise.
/// Here each point is a sum over the `gap` laps before it.
fn smoothed(series: &Series, stretch: Stretch, gap: u32) -> Series {
    const TERMS: u32 = 4;
    let mut smooth = Series::default();
    for point in 0..=POINTS {
        let lap = |term: u32| stretch.at(point, POINTS).saturating_sub(gap * term / TERMS);
        let levels: [Level; TERMS as usize] =
            std::array::from_fn(|term| series.at(lap(term as u32)));
        let sum = |measure: fn(&Level) -> i64| levels.iter().map(measure).sum();
        smooth.set(point, Level { amount: sum(|it| it.amount), blocks: sum(|it| it.blocks) });
    }
    smooth
}

/// Of hundreds of sites that only swing, some do rise by chance from window to window. And a tooth of
/// a saw rises steadily, but no higher than the one before.
fn outgrows_its_swings(series: &Series, stretch: Stretch) -> bool {
    let (_, earlier) = series.extremes(stretch.to / 8, stretch.at(1, 4));
    let (Level { amount, blocks }, _) = series.extremes(stretch.at(1, 2), stretch.to);
    amount > earlier.amount || blocks > earlier.blocks
}

/// Drops the detail that no stretch needs, so that a series takes as much room in the morning as it
/// did after a few minutes. The newest laps keep most, for growth that begins late.
pub(crate) fn thin_with_age(series: &mut Series, laps: u32) {
    /// The first window of a stretch is a sixteenth of it, and should have two spans.
    const SPANS: u32 = 128;
    for (kept, share) in [(laps / 8, 1), (laps / 64, 8), (0, 64)] {
        if let Some(bits @ 1..) = (laps / share / SPANS).checked_ilog2() {
            series.thin_up_to(laps - kept, 1 << bits);
        }
    }
}

#[cfg(test)]
mod tests;
