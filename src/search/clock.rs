//! When a run moves its subject's clock, and how fast.
//!
//! Memory that is bounded by time levels off only once that time has passed, and a leak that a
//! timer drives shows only then. But a subject can also take offence at a clock that races: a
//! lease expires, or it believes that it is idle and tidies up. Such a run is made again at a
//! gentler [`Pace`], and in the end on the real clock.

use std::time::Duration;

use crate::readings::ClockStep;
use crate::subject::Run;
use crate::verdict::{
    Calls, FIRST_MOVED_LAP, Pace, Rise, Trend, has_vanished, have_broken, judged_from, rate,
};
use crate::worker::Tally;

/// Whether a run in which nothing rises should now have its clock moved, to set its timers off. Only
/// one that is `wanted` to the horizon does, and not in its first quarter. That is left on the real
/// clock, where rare growth shows that a moved one would hide.
pub(super) fn is_time_for_timers(
    run: &Run<'_>,
    horizon: u32,
    wanted: u32,
    allowance: Duration,
) -> bool {
    // Checkpoints double, so the first one past an eighth is at about a quarter.
    wanted >= horizon && (run.readings.laps >= horizon / 4 || run.effort.work >= allowance / 8)
}

pub(super) struct SubjectsClock {
    pub pace: Pace,
    horizon: u32,
    moving: Option<Moving>,
    was_steady: bool,
    /// The last checkpoint, if steady growth had levelled off there on the moved clock.
    pub levelled_off_at: Option<u32>,
}

struct Moving {
    step: ClockStep,
    /// The last lap on the real clock, what the calls had done by then, and what was rising.
    since: u32,
    before: Vec<Tally>,
    rising: Vec<u32>,
    /// What the calls had done when they were last looked at.
    latest: Vec<Tally>,
}

impl SubjectsClock {
    pub fn new(pace: Pace, horizon: u32) -> Self {
        Self { pace, horizon, moving: None, was_steady: false, levelled_off_at: None }
    }

    pub fn step(&self) -> Option<ClockStep> {
        self.moving.as_ref().map(|it| it.step)
    }

    /// The last lap on the real clock, and the step from then on.
    pub fn course(&self) -> Option<(u32, ClockStep)> {
        self.moving.as_ref().map(|it| (it.since, it.step))
    }

    /// The sites that were rising when the clock began to move.
    pub fn rose_unaided(&self) -> &[u32] {
        self.moving.as_ref().map_or(&[], |it| &it.rising)
    }

    pub fn observe(&mut self, trend: Trend, laps: u32) {
        self.was_steady |= trend == Trend::Steady;
        let is_judged = self.moving.as_ref().is_some_and(|it| laps >= judged_from(it.since));
        let is_level = self.was_steady && trend == Trend::Level && is_judged;
        self.levelled_off_at = is_level.then_some(laps);
    }

    /// It does nothing for a subject that reads no clock, or in the first laps.
    pub fn start_moving(&mut self, run: &Run<'_>, rises: &[Rise]) {
        let since = run.readings.laps;
        if self.moving.is_none() && run.uses_clock && since >= FIRST_MOVED_LAP.min(self.horizon) {
            // A server's timers and connections come and go at many sites, which says nothing of the pace.
            let is_telling = |rise: &&Rise| {
                !run.is_remote() || rise.trend == Trend::Steady && rise.sites.len() == 1
            };
            self.moving = self.pace.step(self.horizon, since, run.effort.own).map(|step| Moving {
                step,
                since,
                before: run.tallies.clone(),
                rising: rises
                    .iter()
                    .filter(is_telling)
                    .flat_map(|rise| rise.sites.clone())
                    .collect(),
                latest: run.tallies.clone(),
            });
        }
    }

    /// Whether calls that worked on the real clock have mostly failed since the last time that
    /// this was asked, as when a lease expires. Growth that stops then is not shown to be bounded.
    pub fn has_broken_calls(&mut self, run: &Run<'_>) -> bool {
        let Some(Moving { before, latest, .. }) = &mut self.moving else { return false };
        let latest = std::mem::replace(latest, run.tallies.clone());
        before.iter().zip(latest).zip(&run.tallies).any(|((before, latest), now)| {
            let (made, succeeded) = (now.calls - latest.calls, now.successes - latest.successes);
            have_broken(
                Calls { made: before.calls, succeeded: before.successes },
                Calls { made, succeeded },
            )
        })
    }

    /// The last lap on the real clock, if something that was rising then has not just levelled off
    /// by lap `laps`, but is gone.
    pub fn vanished_since(&self, run: &Run<'_>, laps: u32) -> Option<u32> {
        let (Moving { since, rising, .. }, readings) = (self.moving.as_ref()?, &run.readings);
        let is_gone = |id: &u32| {
            let (site, mut sites) = (readings.site(*id), vec![*id]);
            if rate(readings.series(*id), *since).blocks <= 0.0 {
                // A buffer that is freed may be made anew at another site.
                sites = readings.select(|it| {
                    (it.actor, it.resource, it.early) == (site.actor, site.resource, false)
                });
                sites.retain(|other| other == id || !rising.contains(other));
            }
            has_vanished(&readings.sum(&sites), *since, laps, self.pace)
        };
        rising.iter().any(is_gone).then_some(*since)
    }
}
