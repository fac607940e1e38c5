//! The numbers that share out a search's time. They decide how much is tried and explained. What
//! counts as growth is decided in `verdict/thresholds.rs`, and the table of phases has the time for
//! each of those.

use std::time::Duration;

use crate::readings::Span;

// Shares of the time for new cases, which is the setting `time`.

/// A subject is *slow* if the first laps of one operation take more than this.
pub(super) const QUICK: f64 = 1.0 / 30.0;

/// It is slow too if this much is gone before every operation has had its first laps.
pub(super) const FIRST_LAPS: f64 = 0.5;

/// For the laps of one short run, so that no one trace can use up a phase.
pub(super) const ONE_CASE: f64 = 0.04;

/// For each saved trace. It has leaked before, so it gets far more than a new case.
pub(super) const SAVED_TRACE: f64 = 0.4;

/// For a slow subject's main operation, which is where its users' time goes too.
pub(super) const MAIN_OPERATION: f64 = 0.3;

/// For the one loop in which a slow subject's cheap operations share a setup.
pub(super) const CHEAP_OPERATIONS: f64 = 0.1;

/// A slow subject's trace is too dear for a long run if the horizon would take more than this.
pub(super) const DEAR_SWEEP: f64 = 0.25;

/// The laps that a clean verdict needs of each operation may go on until this share is gone.
pub(super) const OVERTIME: f64 = 2.0;

/// Where a creator never succeeds the outcome cannot be clean, so the search ends after this.
pub(super) const HOPELESS: f64 = 0.05;

/// For all the leads that are cleared. Further ones are followed too, but take nothing from the
/// search, so that a slow cache cannot crowd it out.
pub(super) const CLEARED_LEADS: f64 = 0.5;

/// For running a lead again as it was, when its minimal trace has not held.
pub(super) const AFTER_A_SLIP: f64 = 0.25;

/// For a survey on sizes that were found by trying. Nobody asked for it, so it must stay cheap.
pub(super) const SURVEY: f64 = 0.2;

/// For the ladders that raise one size each, together. They only explain the survey's figure.
pub(super) const SINGLE_LADDERS: f64 = 0.1;

/// For loading again and again, to see what stays resident. It only adds to the report.
pub(super) const RELOADS: f64 = 0.05;

/// Each of those laps loads twice. More loads than these add little.
pub(super) const MOST_RELOADING_LAPS: u32 = 20;

/// For a saved trace that once kept too much, after its figure has settled.
pub(super) const SAVED_MARK: f64 = 0.1;

// What the setting `cases` buys, beside the random cases. It says how thorough a search is to be.

/// How many of the systematic sequences of calls are made for each case, and the time for them.
pub(super) const WORDS_PER_CASE: usize = 512;
pub(super) const TIME_PER_CASE: Duration = Duration::from_millis(40);

/// The traces that feed a setter's values to another call get this many places even with no cases.
pub(super) const FEWEST_FED_TRACES: u32 = 64;

// Shares of the time that is left until the deadline. Each step leaves some for those after it.

/// A lead's first close run leaves a third for shrinking, and for the last run.
pub(super) const FIRST_RUN: f64 = 0.65;

/// The last run has the verdict to give, and leaves only what the explanation needs.
pub(super) const LAST_RUN: f64 = 0.75;

/// A trace that is not quite minimal is worth more than one with no time to be confirmed.
pub(super) const SHRINKING: f64 = 0.3;

/// For each run that adds to an explanation, or that tests what is kept between calls.
pub(super) const FURTHER_RUN: f64 = 0.3;

/// For finding the operations that release some growth. A finding is complete without them.
pub(super) const RELEASERS: f64 = 0.15;

/// For seeing a crash or a hang again, without which it is not reported.
pub(super) const FAULT_AGAIN: f64 = 0.8;

/// A survey must leave the search at least as much as it takes.
pub(super) const LONGEST_LADDER: f64 = 0.5;

/// For trying settings on what is kept between calls.
pub(super) const CURES_OF_A_MARK: f64 = 0.4;

/// For trying them on one trace's growth while other traces wait. The last trace gets all the rest.
pub(super) const CURES_OF_GROWTH: f64 = 0.7;

/// For the runs that tell whether two findings are one. Only the report follows them.
pub(super) const MERGING: f64 = 0.8;

/// For quoting the error of one operation. Others may need quoting too.
pub(super) const QUOTING: f64 = 0.5;

// Lengths of time.

/// No step of an investigation takes longer than the search's own time, or this if that is less.
pub(super) const LONGEST_STEP: Duration = Duration::from_secs(30);

/// The search leaves an eighth of the deadline for trying settings, and no more than this.
pub(super) const KEPT_FOR_CURES: Duration = Duration::from_secs(24);

/// What rises is most often a cache that is filling, and is cheapest to clear where it is. After
/// this much of the subject's own time it becomes a lead, so that a scan may end the matter early.
pub(super) const BENEFIT_OF_THE_DOUBT: Duration = Duration::from_millis(250);

/// The same, once a slow cache is known. It is probably that one again.
pub(super) const BENEFIT_WITH_A_KNOWN_CACHE: Duration = Duration::from_millis(20);

/// The same for a server, where a lead costs a new start and a scan.
pub(super) const BENEFIT_FOR_A_SERVER: Duration = Duration::from_secs(2);

/// While shrinking, a candidate that shows nothing may only leak more rarely. It gets four times the
/// laps that the last one needed, and more while the subject's own time is under this.
pub(super) const NEXT_TO_NOTHING: Duration = Duration::from_millis(20);

/// Stacks for every block of the setup name what holds a leak, but can make it ten times as slow.
/// They are taken only if the setup and one lap cost less than this.
pub(super) const DEAREST_WITH_STACKS: Duration = Duration::from_millis(250);

/// The same for the runs that tell whether two findings are one, which make only one lap.
pub(super) const DEAREST_TO_COMPARE: Duration = Duration::from_secs(1);

/// What a shape keeps can repeat and then move again, so it gets more runs while they cost less
/// than this.
pub(super) const CHEAP_RUNS: Duration = Duration::from_millis(25);

/// The cost of a setting is timed over enough laps to last about this long.
pub(super) const TIMED: Duration = Duration::from_millis(250);

/// After a soak, a setting is tried for an eighth of its length, and for no longer than this.
pub(super) const CURE_OF_A_SOAK: Duration = Duration::from_secs(120);

// Hangs and crashes.

/// A run stops itself between laps when its allowance is spent. This many times as long on the
/// wall clock, it is stopped within a lap.
pub(super) const OVERRUN: u32 = 4;

/// Hangs are found by screens. A close run is slower than those, so its calls get this many times
/// as long.
pub(super) const PATIENCE: u32 = 4;

/// Threads that have all waited for this long, with no timer, are taken for a deadlock. One is
/// reported only after it has lasted for the second time, in a fresh process.
pub(super) const LIKELY_DEADLOCK: Duration = Duration::from_millis(30);
pub(super) const SURE_DEADLOCK: Duration = Duration::from_secs(1);

/// Once a hang is known, a call is taken for another case of it after this many times the slowest
/// call that returned, or after the time below if that is longer.
pub(super) const HASTY_FACTOR: u32 = 20;
pub(super) const HASTIEST: Duration = Duration::from_millis(200);

/// A race does not strike every time, so a fault gets this many runs in which to happen again.
pub(super) const TRIES: usize = 5;

// An operation that stops working.

/// A rate limit or a lease may be kept where the subject's clock does not reach, as in a server. So
/// a run also waits for this much real time, which covers a limit that is per second.
pub(super) const REAL_WAIT: Duration = Duration::from_millis(1100);

/// Then its clocks are moved by each of these steps, for a few laps. The short ones come first, since
/// a long one may upset the subject. The last makes over a day, on the monotonic clock alone.
pub(super) const WAITS_FOR_RENEWAL: [Span; 3] = [
    Span { monotonic: Duration::from_secs(1), wall: Duration::from_secs(1) },
    Span { monotonic: Duration::from_secs(20), wall: Duration::from_secs(20) },
    Span { monotonic: Duration::from_secs(4 * 3600), wall: Duration::ZERO },
];

// When to stop.

/// More findings than this help nobody, and the search for them need not end.
pub(super) const MOST_FINDINGS: usize = 64;

/// One reason keeps an outcome from being clean, and a few are enough to act on.
pub(super) const MOST_DOUBTS: usize = 3;

/// How far each lane may get ahead of a slow screen, whose successors' readings are kept meanwhile.
pub(super) const MOST_AHEAD: usize = 16;
