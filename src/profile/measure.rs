//! Runs each operation in a fresh process, and takes a sample of every call.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::strategy::{Strategy, ValueTree};

use super::{BusyStack, Profile, Row, Statistics};
use crate::explain::Symbols;
use crate::meter::{Detail, Figures, Stacks, Usage};
use crate::plan::{News, Plan};
use crate::random::Random;
use crate::readings::{Actor, Resource, Site};
use crate::render::{bytes, count, number};
use crate::schema::{Budget, Domain, Schema};
use crate::settings::{ProfileSettings, Settings};
use crate::subject::{FOREVER, Halt, Leg, Patience, Run, Runs, Subject, SystemClock, Timer};
use crate::trace::{Input, Recipes, Step, Systematic, Trace, shrink, traces};
use crate::worker::{Job, Purpose};

/// Some models settle only in their third run.
const WARM_UP: u32 = 4;
/// Warm calls are sampled in batches, up to the most or for as long as there is time.
const BATCH: u32 = 16;
const MOST_SAMPLES: u32 = 64;
const STACKS_OF_A_BREACH: usize = 3;
/// The sizes along an argument are at least this far apart.
const STEP_ALONG: u64 = 4;

type Result<T> = std::result::Result<T, String>;

struct Profiler<'a> {
    schema: &'a Schema,
    recipes: &'a Recipes,
    settings: &'a Settings,
    plan: &'a Plan,
    runs: &'a Runs<'a>,
    symbols: Symbols,
}

pub(super) fn measure(
    (schema, subject): (&Schema, impl Subject + 'static),
    (settings, ProfileSettings { top_stacks, along }): (&Settings, &ProfileSettings),
    plan: &Plan,
) -> Result<Profile> {
    let recipes = &Recipes::new(schema);
    // The laps are few, and each call has its time limit, so there is no deadline.
    let clock = SystemClock::start();
    let runs = &Runs::new(schema, subject, Timer::new(&clock, FOREVER));
    let mut profiler =
        Profiler { schema, recipes, settings, plan, runs, symbols: Symbols::default() };
    let sizes = along.as_deref().map(|name| sizes_along(schema, name)).transpose()?;
    let mut wanted = Vec::new();
    for operation in 0..schema.operations.len() {
        let trace = profiler.working_trace(operation)?;
        wanted.push((
            Actor::Operation(operation as u16),
            schema.operations[operation].budget,
            trace,
        ));
    }
    for kind in 0..schema.kinds.len() {
        if let Some(&creator) = recipes.creators(kind).first() {
            wanted.push((
                Actor::Destroy(kind as u16),
                Budget::default(),
                wanted[creator].2.clone(),
            ));
        }
    }
    let (mut rows, share) = (Vec::new(), settings.time / wanted.len() as u32);
    for (done, (actor, budget, trace)) in (0..).zip(&wanted) {
        let activity = &schema.actor_name(*actor).unwrap_or_default();
        plan.tell(News::Doing { activity, steps: (done, wanted.len() as u32) });
        let Some(mut row) = profiler.row(*actor, trace, share)? else { continue };
        row.breach = breach(*budget, &row.both);
        let stacks = (*top_stacks).max(if row.breach.is_some() { STACKS_OF_A_BREACH } else { 0 });
        if stacks > 0 && row.both.allocations.max > 0 {
            // A breach may come from one call in many, so it needs them all again.
            let laps = if row.breach.is_some() { row.samples as u32 } else { WARM_UP };
            row.stacks = profiler.busiest_stacks(*actor, trace, laps, stacks)?;
        }
        for (name, size) in along.iter().flat_map(|n| sizes.iter().flatten().map(move |s| (n, *s)))
        {
            let Some(sized) = with_argument(schema, trace, name, size) else { break };
            row.along
                .extend(profiler.row(*actor, &sized, Duration::ZERO)?.map(|at| (size, at.both)));
        }
        rows.push(row);
    }
    let has_c_heap = runs.ready().meters.contains(&Resource::CHeap);
    Ok(Profile { has_c_heap, along: along.clone(), rows, ..Profile::default() })
}

impl<'a> Profiler<'a> {
    /// Runs `work` on a trace in a fresh process. Any fault is an error here.
    fn with_run<T>(
        &mut self,
        trace: &Trace,
        stacks: Stacks,
        work: impl FnOnce(&mut Run<'a>) -> std::result::Result<T, Halt>,
    ) -> Result<T> {
        let detail = Detail { stacks, for_scan: false };
        let job = Job {
            trace: trace.clone(),
            detail,
            memory_limit: u64::MAX,
            purpose: Purpose::Samples,
            variant: None,
        };
        let patience =
            Patience { call: self.settings.call_timeout, deadlock: Duration::from_secs(1) };
        let result = work(&mut self.runs.start(&job, 0, patience)?);
        result.map_err(|halt| match halt {
            Halt::Error(error) => error,
            Halt::Fault(fault) => {
                let place = fault.actor.and_then(|actor| self.schema.actor_name(actor));
                format!(
                    "in {}, {}; run a check to shrink it",
                    place.as_deref().unwrap_or("the subject"),
                    fault.message
                )
            }
            Halt::Spent | Halt::Cut | Halt::Limit(_) => {
                "the subject ran out of descriptors, threads or mappings; run a check".into()
            }
        })
    }

    fn succeeds(&mut self, trace: &Trace, operation: usize) -> Result<bool> {
        let good_laps =
            |run: &mut Run<'_>| run.advance(Leg::to(2)).map(|()| run.tallies[operation].good_laps);
        Ok(self.with_run(trace, Stacks::None, good_laps)? == 2)
    }

    /// The operation alone if it works so, and otherwise the least that makes it work.
    fn working_trace(&mut self, operation: usize) -> Result<Trace> {
        let (schema, signature) = (self.schema, &self.schema.operations[operation]);
        if !self.recipes.callable().any(|callable| callable == operation) {
            return Err(format!(
                "`{}` cannot run: no operation makes a handle that it needs",
                signature.name
            ));
        }
        let alone = Systematic { schema, recipes: self.recipes }.constant(operation);
        if signature.may_fail || self.succeeds(&alone, operation)? {
            return Ok(alone);
        }
        let (strategy, mut runner) = (traces(schema, self.recipes), Random::new(0).runner());
        let mut works = |trace: &Trace| {
            trace.lap_calls().any(|call| call.operation == operation)
                && self.succeeds(trace, operation) == Ok(true)
        };
        let cases =
            std::iter::from_fn(|| strategy.new_tree(&mut runner).ok()).map(|tree| tree.current());
        match cases.take(1024).find(&mut works) {
            Some(trace) => Ok(shrink(schema, trace, &mut works)),
            None => Err(format!(
                "`{}` never succeeded{}",
                signature.name,
                self.plan.advice_on_error_paths()
            )),
        }
    }

    /// `None` if it never ran, as when an error path is all that makes its handle.
    fn row(&mut self, actor: Actor, trace: &Trace, time: Duration) -> Result<Option<Row>> {
        let samples = self.with_run(trace, Stacks::None, |run| {
            for laps in (1..=MOST_SAMPLES / BATCH).map(|batches| WARM_UP + batches * BATCH) {
                run.advance(Leg::to(laps))?;
                if run.effort.wall * 2 > time {
                    break;
                }
            }
            Ok(run
                .samples
                .iter()
                .filter(|sample| sample.actor == actor)
                .copied()
                .collect::<Vec<_>>())
        })?;
        let warm: Vec<Usage> =
            samples.iter().filter(|s| s.lap > WARM_UP).map(|s| s.usage).collect();
        let of = |heap: fn(&Usage) -> Figures| {
            Statistics::of(heap(&samples[0].usage), &warm.iter().map(heap).collect::<Vec<_>>())
        };
        Ok((!warm.is_empty()).then(|| Row {
            name: self.schema.actor_name(actor).unwrap_or_default(),
            trace: trace.print(self.schema),
            samples: warm.len(),
            both: of(|usage| usage.both),
            rust: of(|usage| usage.rust),
            c: of(|usage| usage.c),
            ..Row::default()
        }))
    }

    fn busiest_stacks(
        &mut self,
        actor: Actor,
        trace: &Trace,
        laps: u32,
        most: usize,
    ) -> Result<Vec<BusyStack>> {
        let (before, after) = self.with_run(trace, Stacks::All, |run| {
            let before = run.advance(Leg::to(WARM_UP)).and_then(|()| run.busy_sites())?;
            Ok((before, run.advance(Leg::to(WARM_UP + laps)).and_then(|()| run.busy_sites())?))
        })?;
        self.symbols.host = self.runs.ready().host.map(Into::into);
        let mut busy: Vec<(i64, i64, Site)> = Vec::new();
        for (site, (allocations, bytes)) in after {
            let earlier = before.get(&site).copied().unwrap_or_default();
            if allocations > earlier.0 && (site.actor == actor || site.actor == Actor::Background) {
                busy.push((allocations - earlier.0, bytes - earlier.1, site));
            }
        }
        busy.sort_by(|a, b| b.cmp(a));
        let per_call = |total: i64| total as f64 / f64::from(laps);
        let describe = |(allocations, bytes, site): &(i64, i64, Site)| BusyStack {
            allocations: per_call(*allocations),
            bytes: per_call(*bytes),
            stack: self.symbols.stack(&site.stack),
        };
        Ok(busy.iter().take(most).map(describe).collect())
    }
}

/// Every warm call must keep to the budget, not only the median one.
fn breach(budget: Budget, figures: &Statistics) -> Option<String> {
    let (allocations, asked) = (figures.allocations.max as u64, figures.bytes.max as u64);
    if let Some(most) = budget.allocations.filter(|most| allocations > *most) {
        return Some(format!(
            "made {}, and may make {}",
            count(allocations as f64, "allocation"),
            number(most as f64)
        ));
    }
    let most = budget.bytes.filter(|most| asked > *most)?;
    Some(format!("asked for {}, and may ask for {}", bytes(asked as f64), bytes(most as f64)))
}

/// Values of the argument from its least to its greatest, in growing steps.
fn sizes_along(schema: &Schema, name: &str) -> Result<Vec<u64>> {
    let arguments = || schema.operations.iter().flat_map(|operation| operation.values());
    let Some((_, _, domain)) = arguments().find(|(_, known, _)| *known == name) else {
        let known: Vec<&str> =
            arguments().map(|(_, known, _)| known).collect::<BTreeSet<_>>().into_iter().collect();
        return Err(format!(
            "there is no argument `{name}` to profile along; there are: {}",
            known.join(", ")
        ));
    };
    let sampled = || (0..Domain::SAMPLES).map(|sample| domain.sample(sample)).collect();
    let texts = domain.listed().map_or_else(sampled, <[String]>::to_vec);
    let values = texts.iter().map(String::as_str).chain([domain.simplest()]).map(str::parse);
    let values: BTreeSet<u64> = values
        .collect::<std::result::Result<_, _>>()
        .map_err(|_| format!("`{name}` is not a whole number"))?;
    let next = |size: &u64| values.range(size.checked_mul(STEP_ALONG)?.max(1)..).next().copied();
    let mut sizes: Vec<u64> = std::iter::successors(values.first().copied(), next)
        .chain(values.last().copied())
        .collect();
    sizes.dedup();
    Ok(sizes)
}

/// `None` if the trace has no such argument.
fn with_argument(schema: &Schema, trace: &Trace, name: &str, size: u64) -> Option<Trace> {
    let (mut sized, mut has_it) = (trace.clone(), false);
    for step in &mut sized.steps {
        let Step::Call(call) = step else { continue };
        for (position, known, domain) in schema.operations[call.operation].values() {
            if known == name && domain.read(&size.to_string()).is_ok() {
                (call.inputs[position], has_it) = (Input::Value(size.to_string()), true);
            }
        }
    }
    has_it.then_some(sized)
}
