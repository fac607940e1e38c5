//! What to do with a run that is being watched closely: go on, clear it, or report it.
//!
//! Nothing here reads a clock. Every budget is in laps or in the subject's own time, so a busy
//! machine can end a run sooner but cannot turn one verdict into its opposite.

use std::time::Duration;

use super::thresholds::{
    FEWEST_LAPS, FEWEST_LAPS_LOST, FEWEST_LAPS_RESIDENT, FURTHEST, HAND_OVER, LEAST_TIME,
    LOST_AT_FIRST, LOST_AT_LAST, SCREEN_LAPS, TIME_PER_LAP,
};
use super::{Ahead, Room, Trend, judged_from};
use crate::readings::{Limit, Resource};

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
    /// It has spent what the search allows a trace in which nothing rises.
    Allowance,
    /// It has had its share of the time until the deadline.
    Time,
    Limit(Limit),
}

/// What a scan says of the blocks that grow, or else of the late ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blocks {
    Held,
    /// One block is held, but perhaps only by a stale copy of its address. If it is the first of
    /// a rare leak, more laps will lose a second one.
    MaybeLost,
    Lost,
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
    /// Whether there is time for as many laps again.
    pub can_double: bool,
    /// The steepest trend among the sites that no finding accounts for.
    pub trend: Trend,
    /// Whether that trend is steady only in that it was so at the horizon, and still rises.
    pub is_fading: bool,
    /// Whether some site gained blocks after the warm-up, though it does not rise.
    pub has_late_blocks: bool,
    /// Whether the trace has no `any`, or one with new values for as many laps again.
    pub has_new_values: bool,
    /// `None` before a scan.
    pub blocks: Option<Blocks>,
    /// If something that was rising has all but gone since the clock began to move, the last lap
    /// on the real clock.
    pub vanished_since: Option<u32>,
    /// Whether something grew steadily until a shortened range of sizes ran out, and is still there.
    pub grew_until_the_last_size: bool,
    /// Whether blocks were being lost at the horizon, where the wall clock stops being moved.
    pub lost_by_the_wall_clock: bool,
    pub room: Room,
    pub ahead: Ahead,
}

impl Sight {
    /// Whether anything rises or is being lost. Such a run is not held to the search's allowance.
    pub fn is_eventful(&self) -> bool {
        self.trend != Trend::Level || self.is_lost() == Some(true)
    }

    /// The limit that ended the run, if one did.
    pub fn limit(&self) -> Option<Limit> {
        if let Some(End::Limit(limit)) = self.end { Some(limit) } else { None }
    }

    /// A block that may be lost is taken for lost only while further laps can settle it.
    fn is_lost(&self) -> Option<bool> {
        let has_time = self.can_double && matches!(self.end, None | Some(End::Allowance));
        self.blocks.map(|it| it == Blocks::Lost || it == Blocks::MaybeLost && has_time)
    }

    /// What lies beyond the limit on memory, if that is what ended the run.
    fn room_beyond_its_end(&self) -> Room {
        if self.limit().is_some_and(Limit::is_on_memory) { self.room } else { Room::None }
    }

    fn is_out_of_time(&self) -> bool {
        matches!(self.end, Some(End::Allowance | End::Time))
    }

    /// How many times as long the run will have taken after twice the laps. A call that walks
    /// through all that has piled up makes that four, and not two.
    fn cost_of_doubling(&self) -> u32 {
        if self.laps > SCREEN_LAPS && self.own_time > self.earlier_own_time * 3 { 4 } else { 2 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    GoOn(u32),
    /// Go on to the checkpoint that the run was aiming for, whatever the search's allowance.
    Resume,
    /// Scan memory, and ask again with [`Sight::blocks`] set.
    Scan,
    /// Send a scout, and ask again with [`Sight::ahead`] set.
    Scout,
    /// Go on to the checkpoint that the run was aiming for, with the whole of `memory_limit`.
    MoreRoom,
    /// The moved clock has upset the subject. Make the run again at a gentler pace.
    StartAgain,
    Clear,
    /// It ended before it showed enough for any verdict.
    Undecided,
    /// The same, but any of its late blocks that are lost are a suspect.
    SuspectLateBlocks,
    /// It levelled off, but only for want of sizes. What grew until then is a suspect.
    SuspectSizes,
    /// Its losses stopped, but so had the wall clock. They are a suspect.
    SuspectWallClock,
    /// It is held, and grew until a small machine had no more room for it. That is a suspect.
    SuspectMemory,
    /// It grows steadily, but has not been followed far enough to be a finding.
    Suspect,
    /// What is lost is a finding. What is reachable has not been followed far enough.
    Lost,
    /// All that grows steadily is a finding.
    Finding,
}

/// What became of one group of growing sites when its run was torn down.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fate {
    /// Whether its blocks were lost before the teardown, and after it.
    pub was_lost: bool,
    pub is_lost: bool,
    /// Whether they only took the place of older blocks, as in a ring that was full from the start.
    pub only_replaces: bool,
}

impl Decision {
    /// Whether a decision to report growth holds for a group with this fate.
    pub fn covers(self, fate: Fate) -> bool {
        fate.was_lost || self != Self::Lost && (fate.is_lost || !fate.only_replaces)
    }

    /// Whether what it reports falls short of a finding.
    pub fn is_suspicion(self) -> bool {
        use Decision::*;
        matches!(
            self,
            Suspect | SuspectLateBlocks | SuspectSizes | SuspectWallClock | SuspectMemory
        )
    }
}

/// The laps at which a run is judged: the horizon and its halves, then its doubles.
pub(crate) fn checkpoints(horizon: u32) -> impl Iterator<Item = u32> {
    let halves = (1..u32::BITS).rev().map(move |n| horizon >> n).filter(|n| *n >= SCREEN_LAPS);
    halves.chain(std::iter::successors(Some(horizon), |laps| laps.checked_mul(2)))
}

/// Whether a run that `limit` ended has too few laps to show a trend in what reached the limit.
pub(crate) fn came_too_soon(limit: Limit, laps: u32) -> bool {
    laps < if limit == Limit::Counted(Resource::Resident) {
        FEWEST_LAPS_RESIDENT
    } else {
        FEWEST_LAPS
    }
}

pub(crate) fn decide(question: &Question, sight: &Sight) -> Decision {
    let decision = by_trend(question, &in_effect(question, sight));
    let is_hidden =
        |since| sight.laps >= judged_from(since) / if decision == Decision::Clear { 2 } else { 1 };
    match decision {
        Decision::Scan => Decision::Scan,
        // A run that goes on first gets some windows in which to build its growth up again.
        _ if sight.vanished_since.is_some_and(is_hidden) => Decision::StartAgain,
        Decision::Undecided if sight.room_beyond_its_end() == Room::More => Decision::MoreRoom,
        Decision::Clear if sight.grew_until_the_last_size => Decision::SuspectSizes,
        Decision::Clear if sight.lost_by_the_wall_clock => Decision::SuspectWallClock,
        Decision::Undecided if sight.end == Some(End::Allowance) => Decision::Resume,
        Decision::Undecided if sight.limit().is_none() && sight.has_late_blocks => {
            Decision::SuspectLateBlocks
        }
        decision => decision,
    }
}

/// For a run that was to be reported, but whose growth all belongs to other findings. Growth of its
/// own may still begin before the horizon.
pub(crate) fn decide_without_own_growth(question: &Question, sight: &Sight) -> Decision {
    let can_go_on = in_effect(question, sight).end.is_none() && sight.laps < question.horizon;
    let next = checkpoints(question.horizon).find(|next| *next > sight.laps);
    next.filter(|_| can_go_on).map_or(Decision::Clear, Decision::GoOn)
}

/// For a run whose calls have begun to fail on the moved clock. It shows nothing, unless it is a
/// last run whose growth had levelled off by then, which is all that it was to find out.
pub(crate) fn decide_after_broken_calls(question: &Question, has_levelled_off: bool) -> Decision {
    match question.stage {
        Stage::Last if has_levelled_off => Decision::Clear,
        _ => Decision::StartAgain,
    }
}

/// Steady growth with no time for its next window is out of time already. That window is as long as
/// all before it, and half of one decides nothing.
fn in_effect(question: &Question, sight: &Sight) -> Sight {
    let is_cut = sight.trend == Trend::Steady
        && !sight.can_double
        && matches!(by_trend(question, sight), Decision::GoOn(_));
    Sight { end: if is_cut { Some(End::Time) } else { sight.end }, ..*sight }
}

fn by_trend(question: &Question, sight: &Sight) -> Decision {
    let Question { horizon, seen_at, wanted, .. } = *question;
    let Sight { laps, end, .. } = *sight;
    if sight.limit().is_some_and(|limit| came_too_soon(limit, laps)) {
        return Decision::Undecided;
    }
    let go_on = checkpoints(horizon).find(|next| *next > laps).filter(|_| end.is_none());
    let further = go_on.filter(|_| laps < horizon || is_worth_doubling(question, sight));
    match sight.trend {
        Trend::Steady => steady(question, sight, further),
        Trend::Rising => further.map_or_else(|| unsettled(horizon, sight), Decision::GoOn),
        Trend::Level if sight.is_out_of_time() && laps < seen_at => Decision::Undecided,
        Trend::Level => match go_on.filter(|_| laps < seen_at.max(wanted.min(horizon))) {
            Some(next) => Decision::GoOn(next),
            None if !sight.has_late_blocks => Decision::Clear,
            // A block that is lost after the warm-up may be the first of a rare leak.
            None => match sight.is_lost() {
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
        Some(End::Allowance | End::Time) => false,
        None => laps >= question.horizon,
    };
    let patience = match question.stage {
        Stage::First => LOST_AT_FIRST,
        Stage::Wary | Stage::Last => LOST_AT_LAST,
    };
    let lost_is_enough = is_far_enough || laps >= FEWEST_LAPS_LOST && own_time > patience;
    let hands_over = question.stage != Stage::Last && own_time > HAND_OVER;
    // The limit of a first run says nothing yet, since a last one will follow.
    let room = if question.stage == Stage::Last { sight.room_beyond_its_end() } else { Room::None };
    // Many caches are full at about the horizon, and the next window shows that.
    let may_scout = sight.ahead == Ahead::Unseen && laps / 2 >= question.horizon;
    match (further, sight.is_lost()) {
        (None, None) if room != Room::None => Decision::Scan,
        (None, Some(false)) if room == Room::More => Decision::MoreRoom,
        (None, Some(false)) if room == Room::OnALargerMachine => Decision::SuspectMemory,
        (None, _) if is_far_enough => Decision::Finding,
        (_, None) if lost_is_enough => Decision::Scan,
        (_, Some(true)) if lost_is_enough => Decision::Lost,
        (Some(_), _) if may_scout => Decision::Scout,
        (Some(next), _) if !hands_over => Decision::GoOn(next),
        _ => Decision::Suspect,
    }
}

/// The verdict on something that rises, but not steadily, when its run is at an end.
fn unsettled(horizon: u32, sight: &Sight) -> Decision {
    match sight.end {
        Some(End::Allowance | End::Time) => Decision::Undecided,
        Some(End::Limit(Limit::Memory)) if sight.laps < horizon => Decision::Undecided,
        _ => Decision::Clear,
    }
}

/// Whether a run stays within `more` times the budgets in laps and in time, if it doubles its laps and
/// has then taken `doubled_time`.
pub(super) fn can_afford_doubling(
    horizon: u32,
    laps: u32,
    doubled_time: Duration,
    more: u32,
) -> bool {
    laps / (FURTHEST * more) < horizon
        && doubled_time < (TIME_PER_LAP * horizon).max(LEAST_TIME) * more
}

/// Whether a run that has reached the horizon goes on. Steady growth is followed only with the
/// minimal trace.
///
/// If that trace still has an `any`, new values are what feeds the growth. With 5,120 values, say,
/// it would level off before lap 8,192 and pass for a cache. So the run stops before they run out.
fn is_worth_doubling(question: &Question, sight: &Sight) -> bool {
    let is_steady = sight.trend == Trend::Steady;
    // What is already slowing down gets one more doubling, in which to stop.
    let more = if is_steady && !sight.is_fading { 1 } else { 2 };
    let doubled_time = sight.own_time * sight.cost_of_doubling();
    let is_affordable = can_afford_doubling(question.horizon, sight.laps, doubled_time, more);
    let is_wanted = match sight.ahead {
        Ahead::Unseen | Ahead::Unknown => is_affordable,
        Ahead::Grows => false,
        Ahead::LevelsOffBy(laps) => is_affordable || sight.laps / more < laps,
    };
    is_wanted && (!is_steady || question.stage == Stage::Last && sight.has_new_values)
}

#[cfg(test)]
mod tests;
