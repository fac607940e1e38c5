//! The phases of a search, in order. A new kind of systematic trace is one more line in [`PHASES`].

use proptest::strategy::{Strategy, ValueTree};

use super::{Phase, Policy, Scheduler, Situation, Traces, slow};
use crate::random::Random;
use crate::report::Shard;
use crate::search::Lab;
use crate::search::tuning::{FEWEST_FED_TRACES, OVERTIME, TIME_PER_CASE, WORDS_PER_CASE};
use crate::trace::{Trace, systematic, traces};
use crate::verdict::{FEWEST_LAPS, SCREEN_LAPS};

pub(super) type Step = for<'a> fn(&mut Scheduler<'a>, &Situation<'_>) -> Phase<'a>;

/// The first eight phases give every operation its first laps. The others share the time that is left
/// after those, and each number says how much of that may be gone when its phase ends. For example,
/// if the first laps took 20 s of 60 s, then 0.45 ends the random cases at 20 + 0.45 * 40 = 38 s.
///
/// A phase that runs out of traces ends sooner, and leaves its time to the next. So the numbers
/// matter only for a subject that is too slow to be searched in full.
#[rustfmt::skip]
pub(super) const PHASES: &[Step] = &[
    each_operation,
    slow::main_operation,
    main_on_new_threads,
    slow::unknown_operations,
    slow::cheap_operations,
    slow::dear_operations,
    |s, _| Phase::new("hang-ups", systematic::hang_ups(s.lab.systematic()), Policy::Variation),
    |s, _| Phase::new("new connections", on_new_connections(s.lab), Policy::Variation),
    |s, now| short(s, now, "values", 0.1, main_first(s.lab, fed_by_creators(s.lab))),
    |s, now| short(s, now, "the ends of each range", 0.2, main_first(s.lab, systematic::ends(s.lab.systematic()))),
    |s, now| short(s, now, "values", 0.25, fed_by_setters(s.lab)),
    |s, now| short(s, now, "orders of calls", 0.3, systematic::orders(s.lab.systematic(), &mut Random::branch(s.lab.seed, 1))),
    |s, now| random(s.until(0.45, now)),
    |s, now| sweep(s.until(0.85, now), s.shard.pick(systematic::sweeps(s.lab.systematic()))),
    |s, now| sweep(s.until(0.85, now), now.coverage.traces_still_needed(s.lab.horizon())),
    |s, now| sweep(s.until(0.9, now).min(now.budget.share_spent() + 0.1), s.shard.pick(fed_by_setters(s.lab))),
    sequences,
    |s, now| random(s.until(0.95, now)),
];

/// Every shard runs these, since they show whether an operation works at all.
fn each_operation<'a>(scheduler: &mut Scheduler<'a>, _: &Situation<'_>) -> Phase<'a> {
    let api = scheduler.lab.systematic();
    Phase::new("each operation", api.recipes.callable().map(|it| api.alone(it)), Policy::Trial)
}

fn short<'a>(
    scheduler: &mut Scheduler<'a>,
    situation: &Situation<'_>,
    activity: &'static str,
    until: f64,
    traces: impl IntoIterator<Item = Trace> + 'a,
) -> Phase<'a> {
    let policy = Policy::Short(SCREEN_LAPS, scheduler.until(until, situation));
    Phase { activity, traces: Traces::Lazy(Box::new(scheduler.shard.pick(traces))), policy }
}

fn random<'a>(until: f64) -> Phase<'a> {
    Phase {
        activity: "random cases",
        traces: Traces::Random,
        policy: Policy::Short(SCREEN_LAPS, until),
    }
}

fn sweep<'a>(until: f64, traces: impl IntoIterator<Item = Trace>) -> Phase<'a> {
    Phase::new("to the horizon", traces, Policy::Sweep(until))
}

/// The setting `cases` says how thorough a search is to be, so it also bounds how deep these go.
fn sequences<'a>(scheduler: &mut Scheduler<'a>, situation: &Situation<'_>) -> Phase<'a> {
    let (lab, budget) = (scheduler.lab, situation.budget);
    let cases = lab.settings.cases;
    let share = (TIME_PER_CASE * cases).div_duration_f64(budget.share(1.0)).min(1.0);
    let until = scheduler.until(0.95, situation).min(budget.share_spent() + share);
    let traces = systematic::sequences(lab.systematic(), WORDS_PER_CASE * cases as usize, lab.seed);
    Phase {
        activity: "sequences of calls",
        traces: Traces::Lazy(Box::new(scheduler.shard.pick(traces))),
        policy: Policy::Short(FEWEST_LAPS, until),
    }
}

pub(super) fn random_cases<'a>(
    lab: &'a Lab<'a>,
    shard: Shard,
) -> Box<dyn Iterator<Item = Trace> + 'a> {
    let strategy = traces(lab.schema, lab.systematic().recipes);
    let mut runner = Random::branch(lab.seed, 2).runner();
    let trees = (0..lab.settings.cases).map_while(move |_| strategy.new_tree(&mut runner).ok());
    Box::new(shard.pick(trees.map(|tree| tree.current())))
}

fn fed_by_creators(lab: &Lab<'_>) -> Vec<Trace> {
    systematic::fed_by_creators(lab.systematic()).into_iter().map(|(_, trace)| trace).collect()
}

/// These get a long run as well as a short one. In the other long runs a second setter may undo the
/// first, and a map that grows a node at a time shows nothing in a few laps.
fn fed_by_setters<'a>(lab: &'a Lab<'a>) -> impl Iterator<Item = Trace> + 'a {
    systematic::fed_by_setters(lab.systematic())
        .take(lab.settings.cases.max(FEWEST_FED_TRACES) as usize)
}

/// A slow subject gets no further than its first laps, so this cannot wait for the sweeps. It needs
/// handles that cross threads, or each lap would pay for a whole load.
fn main_on_new_threads<'a>(scheduler: &mut Scheduler<'a>, _: &Situation<'_>) -> Phase<'a> {
    let (lab, api) = (scheduler.lab, scheduler.lab.systematic());
    let may_cross = !lab.schema.stays_on_its_thread && !lab.schema.crossing.is_empty();
    let main = lab.main_operation().filter(|it| may_cross && api.recipes.is_callable(*it));
    Phase::new(
        "new threads",
        main.map(|main| api.on_new_threads(main)),
        Policy::Short(SCREEN_LAPS, OVERTIME),
    )
}

fn on_new_connections(lab: &Lab<'_>) -> Vec<Trace> {
    let api = lab.systematic();
    let operations = api.recipes.callable().filter(|_| lab.schema.is_remote);
    operations.map(|operation| api.on_new_threads(operation)).collect()
}

fn main_first(lab: &Lab<'_>, mut traces: Vec<Trace>) -> Vec<Trace> {
    let main = lab.main_operation();
    traces.sort_by_key(|trace| trace.lap_calls().last().map(|call| call.operation) != main);
    traces
}
