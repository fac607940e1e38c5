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
        can_double: true,
        blocks: None,
        vanished_since: None,
        grew_until_the_last_size: false,
        lost_by_the_wall_clock: false,
        room: Room::None,
        ahead: Ahead::Unknown,
    }
}

#[test]
fn each_sight_has_its_decision() {
    let [level, rising, steady] = [Trend::Level, Trend::Rising, Trend::Steady]
        .map(|trend| move |laps, milliseconds| sight(trend, laps, milliseconds));
    let lost = |sight| Sight { blocks: Some(Blocks::Lost), ..sight };
    let held = |sight| Sight { blocks: Some(Blocks::Held), ..sight };
    let cut = |sight| Sight { end: Some(End::Time), ..sight };
    let full = |sight| Sight { end: Some(End::Limit(Limit::Memory)), ..sight };
    let late = |sight| Sight { has_late_blocks: true, ..sight };
    let fading = |sight| Sight { is_fading: true, ..sight };
    let spent = |sight| Sight { has_new_values: false, ..sight };
    let slowing = |sight: Sight| Sight { earlier_own_time: sight.own_time / 4, ..sight };
    let hurried = |sight| Sight { can_double: false, ..sight };
    let over = |sight| Sight { end: Some(End::Allowance), ..sight };
    let hidden = |sight| Sight { blocks: Some(Blocks::MaybeLost), ..late(sight) };
    let gone = |sight| Sight { vanished_since: Some(32), ..sight };
    let sized = |sight| Sight { grew_until_the_last_size: true, ..sight };
    let timed = |sight| Sight { lost_by_the_wall_clock: true, ..sight };
    let roomy = |sight| Sight { room: Room::More, ..full(sight) };
    let cramped = |sight| Sight { room: Room::OnALargerMachine, ..full(sight) };
    let seen = |ahead, sight| Sight { ahead, ..held(sight) };
    let far = Ahead::LevelsOffBy(1 << 21);
    for (name, stage, sight, expected) in [
        ("cheap beyond the horizon", Last, seen(Ahead::Unseen, steady(8192, 50)), Scout),
        ("cheap at the horizon", Last, seen(Ahead::Unseen, steady(4096, 25)), GoOn(8192)),
        ("scouted to the end", Last, seen(Ahead::Grows, steady(8192, 50)), Finding),
        ("a cache of a million", Last, seen(far, steady(1 << 20, 30_000)), GoOn(1 << 21)),
        ("steady where the scout was not", Last, seen(far, steady(1 << 21, 60_000)), Finding),
        ("at its first limit", Last, roomy(steady(512, 500)), Scan),
        ("held at its first limit", Last, held(roomy(steady(512, 500))), MoreRoom),
        ("lost at its first limit", Last, lost(roomy(steady(512, 500))), Finding),
        ("a first run at its first limit", First, roomy(steady(512, 500)), Finding),
        ("too few laps for its first limit", First, roomy(level(4, 500)), MoreRoom),
        ("held on a small machine", Last, held(cramped(steady(512, 500))), SuspectMemory),
        ("lost on a small machine", Last, lost(cramped(steady(512, 500))), Finding),
        ("level before the lap of the lead", First, level(32, 1), GoOn(64)),
        ("level at the lap of the lead", First, level(64, 1), Clear),
        ("cut before the lap of the lead", First, cut(level(32, 1)), Undecided),
        ("cut after the lap of the lead", First, cut(level(64, 1)), Clear),
        ("a limit before four windows", First, full(level(4, 1)), Undecided),
        ("a late block", First, late(level(64, 1)), Scan),
        ("a late block that is held", First, held(late(level(64, 1))), Clear),
        ("a late block that is lost", First, lost(late(level(4096, 1))), GoOn(8192)),
        ("a lost block, and no time", First, cut(lost(late(level(64, 1)))), SuspectLateBlocks),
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
        ("no time for another window", Last, hurried(held(steady(512, 9000))), Suspect),
        ("no time beyond the horizon", Last, hurried(held(steady(4096, 50))), Suspect),
        ("no time, and no need of it", First, hurried(steady(4096, 50)), Finding),
        ("no time, but not steady", First, hurried(rising(512, 1)), GoOn(1024)),
        ("level when the allowance ends", First, over(level(64, 1)), Clear),
        ("rising when the allowance ends", First, over(rising(64, 1)), Resume),
        ("the allowance ends before the lead", First, over(level(32, 1)), Resume),
        ("late blocks when time is up", First, cut(late(rising(512, 1))), SuspectLateBlocks),
        ("late blocks when memory is full", First, full(late(rising(512, 1))), Undecided),
        ("maybe lost", First, hidden(level(64, 1)), GoOn(128)),
        ("maybe lost, past the allowance", First, over(hidden(level(64, 1))), Resume),
        ("maybe lost, and no time to see", First, hurried(hidden(level(64, 1))), Clear),
        ("maybe lost when time is up", First, cut(hidden(level(64, 1))), Clear),
        ("gone just after the clock moved", First, gone(rising(64, 1)), GoOn(128)),
        ("gone for two windows", First, gone(rising(128, 1)), StartAgain),
        ("gone, and about to be cleared", First, gone(level(64, 1)), StartAgain),
        ("gone, but not scanned yet", First, gone(late(level(128, 1))), Scan),
        ("level for want of sizes", First, sized(level(64, 1)), SuspectSizes),
        ("still growing without new sizes", First, sized(steady(4096, 50)), Finding),
        ("level since the wall clock stopped", Last, timed(level(8192, 1)), SuspectWallClock),
        ("still rising without the wall clock", Last, timed(rising(8192, 1)), GoOn(16_384)),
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
        let sight = Sight { end: Some(End::Time), blocks: Some(Blocks::Held), ..sight };
        assert_eq!(decide(&question, &sight), Suspect);
    }
}

#[test]
fn a_run_whose_growth_is_anothers_goes_on_to_the_horizon() {
    let question = Question { stage: Last, horizon: 4096, seen_at: 64, wanted: 16 };
    let held = |laps| Sight { blocks: Some(Blocks::Held), ..sight(Trend::Steady, laps, 9000) };
    for (name, sight, expected) in [
        ("before the horizon", held(64), GoOn(128)),
        ("at the horizon", held(4096), Clear),
        ("when time is up", Sight { end: Some(End::Time), ..held(64) }, Clear),
        ("with no time for another window", Sight { can_double: false, ..held(64) }, Clear),
    ] {
        assert_eq!(decide_without_own_growth(&question, &sight), expected, "{name}");
    }
}

#[test]
fn broken_calls_void_a_run_unless_it_has_its_answer() {
    for (stage, has_levelled_off, expected) in
        [(Last, true, Clear), (Last, false, StartAgain), (First, true, StartAgain)]
    {
        let question = Question { stage, horizon: 4096, seen_at: 64, wanted: 16 };
        assert_eq!(decide_after_broken_calls(&question, has_levelled_off), expected);
    }
}

#[test]
fn each_decision_covers_its_groups() {
    for (name, decision, [was_lost, is_lost, only_replaces], is_covered) in [
        ("held", Finding, [false, false, false], true),
        ("held, in a run that ended for a loss", Lost, [false, false, false], false),
        ("lost only by the teardown, in such a run", Lost, [false, true, false], false),
        ("lost", Lost, [true, true, false], true),
        ("a full ring", Finding, [false, false, true], false),
        ("a full ring, in a suspect", Suspect, [false, false, true], false),
        ("a ring that the teardown loses", Finding, [false, true, true], true),
    ] {
        assert_eq!(
            decision.covers(Fate { was_lost, is_lost, only_replaces }),
            is_covered,
            "{name}"
        );
    }
}
