//! What to do with a run that is being watched closely: go on, clear it, or report it.
//!
//! Nothing here reads a clock. Every budget is in laps or in the subject's own time, so a busy
//! machine can end a run sooner but cannot turn one verdict into its opposite.

use std::time::Duration;

use super::{FEWEST_LAPS, SCREEN_LAPS, Trend};
use crate::readings::Limit;

/// Blocks that are lost in lap after lap need no horizon. They may still be a fixed number, so the
/// run goes on for these laps, and for the time that its [`Stage`] gives.
const FEWEST_LAPS_LOST: u32 = 32;

/// Real caches outlast the horizon, so steady growth that is not lost is followed to this many
/// horizons. A cache of half as many entries has levelled off by then.
const FURTHEST: u32 = 32;

/// The run doubles only if the subject's own time will then be under this much for each lap of the
/// horizon. That is 40 s by default, in half of which a call of 1 ms fills a cache of 16,000 entries.
const TIME_PER_LAP: Duration = Duration::from_millis(10);
const LEAST_TIME: Duration = Duration::from_secs(4);

/// A first run that has cost this much hands its trace to the shrinker. The long run is then made
/// only once, with the minimal trace, whose laps are the cheapest.
const HAND_OVER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The first close look at a trace, before it is shrunk.
    First,
    /// The same, for a subject whose lost blocks have once turned out to be a fixed number.
    Wary,
    /// The run of the minimal trace, which has the last word.
    Last,
}

/// What a run has to show before it may end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Question {
    pub stage: Stage,
    pub horizon: u32,
    /// The lap at which an earlier run saw something rise. Fewer laps cannot clear it.
    pub seen_at: u32,
    /// The laps that the search wanted of this trace, if its allowance permits.
    pub wanted: u32,
}

/// Why a run can go no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Time,
    Limit(Limit),
}

/// A run as it stands at a checkpoint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sight {
    pub laps: u32,
    /// The subject's CPU time, and what its calls asked to sleep.
    pub own_time: Duration,
    /// The same at the checkpoint before, after half as many laps.
    pub earlier_own_time: Duration,
    pub end: Option<End>,
    /// The steepest trend among the sites that no finding accounts for.
    pub trend: Trend,
    /// Whether that trend is steady only in that it was so at the horizon, and still rises.
    pub is_fading: bool,
    /// Whether some site gained blocks after the warm-up, though it does not rise.
    pub has_late_blocks: bool,
    /// Whether the trace has no `any`, or one with new values for as many laps again.
    pub has_new_values: bool,
    /// Whether the blocks that grow, or else the late ones, are lost. `None` before a scan.
    pub is_lost: Option<bool>,
}

impl Sight {
    /// How many times as long the run will have taken after twice the laps. A call that walks
    /// through all that has piled up makes that four, and not two.
    pub fn cost_of_doubling(&self) -> u32 {
        if self.laps > SCREEN_LAPS && self.own_time > self.earlier_own_time * 3 { 4 } else { 2 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    GoOn(u32),
    /// Scan memory, and ask again with [`Sight::is_lost`] set.
    Scan,
    Clear,
    /// It ended before it showed enough for any verdict.
    Undecided,
    /// It grows steadily, but has not been followed far enough to be a finding.
    Suspect,
    /// What is lost is a finding. What is reachable has not been followed far enough.
    Lost,
    /// All that grows steadily is a finding.
    Finding,
}

/// The laps at which a run is judged: the horizon and its halves, then its doubles.
pub(crate) fn checkpoints(horizon: u32) -> impl Iterator<Item = u32> {
    let halves = (1..u32::BITS).rev().map(move |n| horizon >> n).filter(|n| *n >= SCREEN_LAPS);
    halves.chain(std::iter::successors(Some(horizon), |laps| laps.checked_mul(2)))
}

pub(crate) fn decide(question: &Question, sight: &Sight) -> Decision {
    let Question { horizon, seen_at, wanted, .. } = *question;
    let Sight { laps, end, .. } = *sight;
    if matches!(end, Some(End::Limit(_))) && laps < FEWEST_LAPS {
        return Decision::Undecided;
    }
    let go_on = checkpoints(horizon).find(|next| *next > laps).filter(|_| end.is_none());
    let further = go_on.filter(|_| laps < horizon || is_worth_doubling(question, sight));
    match sight.trend {
        Trend::Steady => steady(question, sight, further),
        Trend::Rising => further.map_or_else(|| unsettled(horizon, sight), Decision::GoOn),
        Trend::Level if end == Some(End::Time) && laps < seen_at => Decision::Undecided,
        Trend::Level => match go_on.filter(|_| laps < seen_at.max(wanted.min(horizon))) {
            Some(next) => Decision::GoOn(next),
            None if !sight.has_late_blocks => Decision::Clear,
            // A block that is lost after the warm-up may be the first of a rare leak.
            None => match sight.is_lost {
                None => Decision::Scan,
                Some(false) => Decision::Clear,
                Some(true) => further.map_or_else(|| unsettled(horizon, sight), Decision::GoOn),
            },
        },
    }
}

fn steady(question: &Question, sight: &Sight, further: Option<u32>) -> Decision {
    let Sight { laps, own_time, end, .. } = *sight;
    let is_far_enough = match end {
        Some(End::Limit(_)) => true,
        // On an idle machine it might have gone on, and levelled off.
        Some(End::Time) => false,
        None => laps >= question.horizon,
    };
    let patience = match question.stage {
        Stage::First => Duration::from_millis(100),
        Stage::Wary | Stage::Last => Duration::from_secs(2),
    };
    let lost_is_enough = is_far_enough || laps >= FEWEST_LAPS_LOST && own_time > patience;
    let hands_over = question.stage != Stage::Last && own_time > HAND_OVER;
    match (further, sight.is_lost) {
        (None, _) if is_far_enough => Decision::Finding,
        (_, None) if lost_is_enough => Decision::Scan,
        (_, Some(true)) if lost_is_enough => Decision::Lost,
        (Some(next), _) if !hands_over => Decision::GoOn(next),
        _ => Decision::Suspect,
    }
}

/// The verdict on something that rises, but not steadily, when its run is at an end.
fn unsettled(horizon: u32, sight: &Sight) -> Decision {
    match sight.end {
        Some(End::Time) => Decision::Undecided,
        Some(End::Limit(Limit::Memory)) if sight.laps < horizon => Decision::Undecided,
        _ => Decision::Clear,
    }
}

/// Whether a run that has reached the horizon goes on. Steady growth is followed only with the
/// minimal trace. An `any` that is left there is what feeds the growth, so the run stops before
/// the values do: it would level off only for want of them.
fn is_worth_doubling(question: &Question, sight: &Sight) -> bool {
    let is_steady = sight.trend == Trend::Steady;
    // What is already slowing down gets one more doubling, in which to stop.
    let more = if is_steady && !sight.is_fading { 1 } else { 2 };
    sight.laps / (FURTHEST * more) < question.horizon
        && sight.own_time * sight.cost_of_doubling()
            < (TIME_PER_LAP * question.horizon).max(LEAST_TIME) * more
        && (!is_steady || question.stage == Stage::Last && sight.has_new_values)
}

#[cfg(test)]
mod tests {
    use super::Decision::*;
    use super::Stage::*;
    use super::*;

    fn sight(trend: Trend, laps: u32, milliseconds: u64) -> Sight {
        Sight {
            laps,
            own_time: Duration::from_millis(milliseconds),
            earlier_own_time: Duration::from_millis(milliseconds) / 2,
            end: None,
            trend,
            is_fading: false,
            has_late_blocks: false,
            has_new_values: true,
            is_lost: None,
        }
    }

    #[test]
    fn each_sight_has_its_decision() {
        let [level, rising, steady] = [Trend::Level, Trend::Rising, Trend::Steady]
            .map(|trend| move |laps, milliseconds| sight(trend, laps, milliseconds));
        let lost = |sight| Sight { is_lost: Some(true), ..sight };
        let held = |sight| Sight { is_lost: Some(false), ..sight };
        let cut = |sight| Sight { end: Some(End::Time), ..sight };
        let full = |sight| Sight { end: Some(End::Limit(Limit::Memory)), ..sight };
        let late = |sight| Sight { has_late_blocks: true, ..sight };
        let fading = |sight| Sight { is_fading: true, ..sight };
        let spent = |sight| Sight { has_new_values: false, ..sight };
        let slowing = |sight: Sight| Sight { earlier_own_time: sight.own_time / 4, ..sight };
        for (name, stage, sight, expected) in [
            ("level before the lap of the lead", First, level(32, 1), GoOn(64)),
            ("level at the lap of the lead", First, level(64, 1), Clear),
            ("cut before the lap of the lead", First, cut(level(32, 1)), Undecided),
            ("cut after the lap of the lead", First, cut(level(64, 1)), Clear),
            ("a limit before four windows", First, full(level(4, 1)), Undecided),
            ("a late block", First, late(level(64, 1)), Scan),
            ("a late block that is held", First, held(late(level(64, 1))), Clear),
            ("a late block that is lost", First, lost(late(level(4096, 1))), GoOn(8192)),
            ("a lost block, and no time", First, cut(lost(late(level(64, 1)))), Undecided),
            ("rising at the horizon", First, rising(4096, 1), GoOn(8192)),
            ("rising to the very end", First, rising(1 << 18, 1), Clear),
            ("rising when time is up", First, cut(rising(512, 1)), Undecided),
            ("rising when memory is full", First, full(rising(512, 1)), Undecided),
            ("steady and cheap", First, steady(64, 10), GoOn(128)),
            ("steady for a while", First, steady(64, 200), Scan),
            ("lost for a while", First, lost(steady(64, 200)), Lost),
            ("lost, after a false start", Wary, lost(steady(64, 200)), GoOn(128)),
            ("lost in too few laps", Last, lost(steady(16, 9000)), GoOn(32)),
            ("held and dear", First, held(steady(64, 1500)), Suspect),
            ("too slow for a scan to settle", First, steady(8, 30_000), Suspect),
            ("steady at the horizon", First, steady(4096, 50), Finding),
            ("held at the horizon", Last, held(steady(4096, 50)), GoOn(8192)),
            ("a cache of 8,000 at 1 ms", Last, held(steady(8192, 9000)), GoOn(16_384)),
            ("a cache of 50,000", Last, held(steady(65_536, 900)), GoOn(131_072)),
            ("steady to the very end", Last, steady(131_072, 1800), Finding),
            ("fading at the very end", Last, held(fading(steady(131_072, 900))), GoOn(1 << 18)),
            ("too dear to follow further", Last, steady(4096, 21_000), Finding),
            ("just cheap enough", Last, held(steady(8192, 19_000)), GoOn(16_384)),
            ("as dear, and ever slower", Last, slowing(steady(8192, 19_000)), Finding),
            ("cheap, though ever slower", Last, held(slowing(steady(8192, 9000))), GoOn(16_384)),
            ("about to run out of values", Last, spent(steady(4096, 50)), Finding),
            ("steady until memory is full", Last, full(steady(64, 5)), Finding),
            ("held when time is up", Last, cut(held(steady(512, 90_000))), Suspect),
            ("cut beyond the horizon", Last, cut(held(steady(8192, 9000))), Suspect),
            ("lost when time is up", Last, cut(lost(steady(512, 90_000))), Lost),
            ("lost, but starved of time", Last, cut(lost(steady(64, 50))), Suspect),
        ] {
            let question = Question { stage, horizon: 4096, seen_at: 64, wanted: 16 };
            assert_eq!(decide(&question, &sight), expected, "{name}");
        }
    }

    #[test]
    fn a_run_that_time_ends_is_never_called_a_finding_for_what_is_held() {
        for (stage, laps) in [First, Wary, Last].into_iter().zip([8, 4096, 1 << 17]) {
            let question = Question { stage, horizon: 4096, seen_at: 8, wanted: 0 };
            let sight = sight(Trend::Steady, laps, 60_000);
            let sight = Sight { end: Some(End::Time), is_lost: Some(false), ..sight };
            assert_eq!(decide(&question, &sight), Suspect);
        }
    }
}
