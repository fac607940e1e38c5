//! How far a *scout* goes: a cheap run that looks ahead, to see whether growth ever ends.
//!
//! Following a million laps with stacks and scans would make every report of a leak many times as
//! slow. A scout has neither. If it sees the growth stop, the close run follows it there.

use std::time::Duration;

use super::decide::can_afford_doubling;
use super::thresholds::{DEAREST_TO_SCOUT, FURTHEST_SCOUTED, RISING_RATE, SCOUTING};
use super::{Trend, rate, trend};
use crate::readings::Series;

/// What looking ahead has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ahead {
    /// No scout has been sent yet, and one could be.
    Unseen,
    /// None can be sent, or it did not get through.
    Unknown,
    /// The growth went on for as far as it is followed.
    Grows,
    /// It had slowed or stopped by this lap.
    LevelsOffBy(u32),
}

/// Whether a run that took `own_time` for these laps is cheap enough to be made twice.
pub(crate) fn is_worth_a_scout(laps: u32, own_time: Duration) -> bool {
    own_time < DEAREST_TO_SCOUT * laps
}

/// A scout at a lap that is the horizon, or a double of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lookout {
    pub laps: u32,
    pub horizon: u32,
    pub own_time: Duration,
    /// Whether its `any` has new values for as many laps again.
    pub has_new_values: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    Double,
    /// Run these few laps more, and end with [`after_a_stretch`].
    Stretch(u32),
    End(Ahead),
}

pub(crate) fn next_move(series: &Series, at: Lookout) -> Move {
    let Lookout { laps, horizon, own_time, has_new_values } = at;
    // What is slowing down gets one more doubling, in which to stop.
    let more = match trend(series, laps) {
        Trend::Level => return Move::End(Ahead::LevelsOffBy(laps)),
        Trend::Rising => 2,
        Trend::Steady => 1,
    };
    // A few more laps show whether blocks are still being added, but a buffer needs a whole window.
    let gains_blocks = rate(series, laps).blocks * f64::from(laps / 16) >= 8.0;
    let furthest = FURTHEST_SCOUTED * more * if gains_blocks { 1 } else { 2 };
    // A call that walks through all that has piled up makes twice the laps take four times as long.
    let is_due = can_afford_doubling(horizon, laps, own_time * 4, more);
    let is_cheap = laps / furthest < horizon && own_time * 2 <= SCOUTING * more;
    match has_new_values {
        true if (is_due || is_cheap) && laps < 1 << 30 => Move::Double,
        true if gains_blocks => Move::Stretch(laps / 16),
        _ => Move::End(Ahead::Grows),
    }
}

/// For a scout that has run on from lap `judged` to lap `laps`.
pub(crate) fn after_a_stretch(series: &Series, judged: u32, laps: u32) -> Ahead {
    let most = |from, to| series.extremes(from, to).1.blocks as f64;
    let gained = most(judged, laps) - most(judged / 2, judged);
    match gained >= rate(series, judged).blocks * f64::from(laps - judged) * RISING_RATE {
        true => Ahead::Grows,
        false => Ahead::LevelsOffBy(judged.saturating_mul(2)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::readings::Level;

    /// Bytes and blocks after each lap.
    type Course = fn(i64) -> (i64, i64);

    /// What a scout makes of it, and the lap that it gets to.
    fn scouted(course: Course, nanoseconds_per_lap: u64, values: u32) -> (Ahead, u32) {
        let mut series = Series::default();
        for lap in (0..1 << 23).step_by(128) {
            let (amount, blocks) = course(lap.into());
            series.set(lap, Level { amount, blocks });
        }
        let mut laps = 4096;
        loop {
            let own_time = Duration::from_nanos(nanoseconds_per_lap) * laps;
            let has_new_values = laps * 2 <= values;
            match next_move(&series, Lookout { laps, horizon: 4096, own_time, has_new_values }) {
                Move::Double => laps *= 2,
                Move::Stretch(more) => {
                    return (after_a_stretch(&series, laps, laps + more), laps + more);
                }
                Move::End(ahead) => return (ahead, laps),
            }
        }
    }

    #[test]
    fn cheap_growth_is_followed_to_a_million_entries() {
        use Ahead::*;
        let (leak, all): (Course, u32) = (|lap| (lap * 9, lap), u32::MAX);
        let cache: Course = |lap| (lap.min(1_000_000) * 9, lap.min(1_000_000));
        let buffer: Course = |lap| (8 << lap.max(1).ilog2(), 1);
        let table: Course = |lap| (8 << lap.clamp(1, 1_000_000).ilog2(), 1);
        for (name, course, cost, values, expected) in [
            ("a leak", leak, 1000, all, (Grows, 1_114_112)),
            ("a dearer one", leak, 8000, all, (Grows, 278_528)),
            ("a dear one", leak, 90_000, all, (Grows, 139_264)),
            ("one that has become very dear", leak, 400_000, all, (Grows, 34_816)),
            ("one that runs out of values", leak, 1000, 10_000, (Grows, 8192)),
            ("a cache of a million", cache, 1000, all, (LevelsOffBy(1 << 21), 1_114_112)),
            ("a buffer that keeps doubling", buffer, 500, all, (Grows, 1 << 21)),
            ("a table of a million", table, 500, all, (LevelsOffBy(1 << 20), 1 << 20)),
        ] {
            assert_eq!(scouted(course, cost, values), expected, "{name}");
        }
    }
}
