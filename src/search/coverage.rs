//! What the search has covered, operation by operation.

use std::time::Duration;

use super::spells::Spell;
use crate::report::{Dimension, OperationCoverage};
use crate::schema::{Schema, SizeRange};
use crate::subject::Run;
use crate::trace::{Call, HangUp, Input, Trace};
use crate::verdict::SCREEN_LAPS;
use crate::worker::Tally;

#[derive(Clone, Default)]
struct Covered {
    /// Calls, successes and time are totals; laps are those of the longest run.
    tally: Tally,
    may_fail: bool,
    is_expected: bool,
    needs_laps: bool,
    /// The shortest trace in which it succeeded in most laps.
    works_in: Option<Trace>,
    /// The moments at which it is still to be hung up on for a whole screen.
    owed_hang_ups: Vec<HangUp>,
}

pub(super) struct Coverage<'a> {
    schema: &'a Schema,
    /// The main operation, and the sizes of the inputs on which it has succeeded.
    main_operation: Option<usize>,
    pub sizes_tried: Vec<Dimension>,
    operations: Vec<Covered>,
    /// Those that have not been followed yet.
    spells: Vec<Spell>,
    pub cases: u32,
    pub random_cases: u32,
    pub allocations: u64,
    pub slowest_call: Duration,
}

impl<'a> Coverage<'a> {
    pub fn new(schema: &'a Schema, main_operation: Option<usize>) -> Self {
        let operations = schema.operations.iter().enumerate().map(|(index, operation)| Covered {
            owed_hang_ups: HangUp::ALL
                .into_iter()
                .filter(|_| schema.allows_a_hang_up(index))
                .collect(),
            may_fail: operation.may_fail,
            is_expected: !operation.is_left_out,
            needs_laps: true,
            ..Covered::default()
        });
        let (operations, slowest_call) = (operations.collect(), Duration::ZERO);
        Self {
            schema,
            main_operation,
            sizes_tried: Vec::new(),
            operations,
            spells: Vec::new(),
            cases: 0,
            random_cases: 0,
            allocations: 0,
            slowest_call,
        }
    }

    /// A replay answers only for the operations of its trace.
    pub fn expect_only(&mut self, trace: &Trace) {
        for (index, covered) in self.operations.iter_mut().enumerate() {
            covered.is_expected = trace.calls_operation(index);
            covered.needs_laps = trace.lap_calls().any(|call| call.operation == index);
            covered.owed_hang_ups.clear();
        }
    }

    pub fn record(&mut self, run: &Run<'_>, trace: &Trace) {
        self.allocations += run.allocations;
        self.record_sizes(run, trace);
        for call in trace.lap_calls().filter(|_| run.readings.laps >= SCREEN_LAPS) {
            self.operations[call.operation].owed_hang_ups.retain(|it| Some(*it) != call.hang_up);
        }
        self.spells.extend(Spell::all_in(self.schema, run, trace));
        // Calls are timed by the wall clock, and estimates must be those of an idle machine.
        let idle_share = run.effort.work.div_duration_f64(run.effort.wall).min(1.0);
        for (covered, new) in self.operations.iter_mut().zip(&run.tallies) {
            let tally = &mut covered.tally;
            tally.calls += new.calls;
            tally.successes += new.successes;
            tally.time += new.time.mul_f64(idle_share);
            // A lap that was cut short does not count.
            tally.laps = tally.laps.max(new.laps.min(run.readings.laps));
            tally.good_laps = tally.good_laps.max(new.good_laps.min(run.readings.laps));
            self.slowest_call = self.slowest_call.max(new.slowest);
            let is_shorter = |best: &Trace| trace.steps.len() < best.steps.len();
            if new.good_laps * 2 > run.readings.laps
                && covered.works_in.as_ref().is_none_or(is_shorter)
            {
                covered.works_in = Some(trace.clone());
            }
        }
    }

    fn record_sizes(&mut self, run: &Run<'_>, trace: &Trace) {
        let has_worked = |main: &usize| {
            run.tallies.get(*main).is_some_and(|it| it.successes > 0 && it.successes == it.calls)
        };
        let Some(main) = self.main_operation.filter(has_worked) else { return };
        let feeds_it = |maker: &&Call| {
            let inputs =
                trace.calls().filter(|call| call.operation == main).flat_map(|it| &it.inputs);
            inputs.into_iter().any(|it| matches!(it, Input::Handle(id) if maker.makes.contains(id)))
        };
        for maker in trace.calls().filter(feeds_it) {
            for (at, name, domain) in self.schema.operations[maker.operation].values() {
                let Some(sizes) = domain.sizes() else { continue };
                let tried = match &maker.inputs[at] {
                    Input::Value(text) => text.parse().ok().map(|size| (size, size)),
                    _ => (run.draws.largest_sizes(run.readings.laps).find(|it| it.0 == name))
                        .map(|(_, high)| (sizes.low, high)),
                };
                let Some((low, high)) = tried else { continue };
                match self.sizes_tried.iter_mut().find(|known| known.name == name) {
                    Some(known) => {
                        (known.low, known.high) = (known.low.min(low), known.high.max(high))
                    }
                    None => self
                        .sizes_tried
                        .push(Dimension::new(name, SizeRange { low, high, ..sizes })),
                }
            }
        }
    }

    pub fn take_spells(&mut self) -> Vec<Spell> {
        std::mem::take(&mut self.spells)
    }

    /// The most laps that an operation has had in one run.
    pub fn longest_run(&self, operation: usize) -> u32 {
        self.operations[operation].tally.laps
    }

    /// The fewest laps that any operation's longest run got, up to the horizon.
    pub fn reached(&self, horizon: u32) -> u32 {
        let looped = self.select(|covered| covered.needs_laps).into_iter();
        looped.map(|operation| self.longest_run(operation)).fold(horizon, u32::min)
    }

    pub fn has_called(&self, operation: usize) -> bool {
        self.operations[operation].tally.calls > 0
    }

    /// How long the setup and `laps` of a trace should take, going by the calls so far.
    pub fn estimate(&self, trace: &Trace, laps: u32) -> Duration {
        let setup = trace.setup().iter().filter_map(|step| step.call());
        setup.map(|call| self.mean(call)).sum::<Duration>() + self.lap_estimate(trace) * laps
    }

    pub fn lap_estimate(&self, trace: &Trace) -> Duration {
        trace.lap_calls().map(|call| self.mean(call)).sum()
    }

    fn mean(&self, call: &Call) -> Duration {
        let tally = &self.operations[call.operation].tally;
        tally.time.div_f64(tally.calls.max(1) as f64)
    }

    /// Whether a creator that needs no handle has failed in every call. The outcome then cannot be
    /// clean, whatever else is tried.
    pub fn has_a_dead_creator(&self) -> bool {
        self.never_succeeded().into_iter().any(|index| {
            let operation = &self.schema.operations[index];
            let enough = if operation.params.is_empty() { 2 } else { SCREEN_LAPS.into() };
            !operation.makes.is_empty()
                && operation.handles().next().is_none()
                && self.operations[index].tally.calls >= enough
        })
    }

    /// An operation that works only after certain others fails in every sweep. These are traces in
    /// which such operations did work.
    pub fn traces_still_needed(&self, horizon: u32) -> Vec<Trace> {
        let mut traces: Vec<Trace> = Vec::new();
        for covered in
            self.operations.iter().filter(|c| c.tally.good_laps * 2 < c.tally.laps.min(horizon))
        {
            traces.extend(covered.works_in.clone().filter(|trace| !traces.contains(trace)));
        }
        traces
    }

    pub fn never_succeeded(&self) -> Vec<usize> {
        self.select(|covered| {
            !covered.may_fail && covered.tally.successes == 0 && covered.tally.calls > 0
        })
    }

    /// The operations that succeeded, but in fewer than one call in twenty, with those two counts.
    pub fn seldom_succeeded(&self) -> Vec<(usize, u64, u64)> {
        let is_seldom = |tally: &Tally| tally.successes > 0 && tally.successes * 20 < tally.calls;
        let seldom = self.select(|covered| !covered.may_fail && is_seldom(&covered.tally));
        let tally = |index: usize| &self.operations[index].tally;
        seldom
            .into_iter()
            .map(|index| (index, tally(index).successes, tally(index).calls))
            .collect()
    }

    pub fn never_ran(&self) -> Vec<usize> {
        self.select(|covered| covered.tally.calls == 0)
    }

    pub fn ran_too_little(&self) -> Vec<usize> {
        self.select(|c| c.needs_laps && c.tally.calls > 0 && c.tally.laps < SCREEN_LAPS)
    }

    pub fn hung_up_too_little(&self) -> Vec<usize> {
        self.select(|covered| covered.tally.calls > 0 && !covered.owed_hang_ups.is_empty())
    }

    fn select(&self, test: impl Fn(&Covered) -> bool) -> Vec<usize> {
        let expected =
            self.operations.iter().enumerate().filter(|(_, covered)| covered.is_expected);
        expected.filter(|(_, covered)| test(covered)).map(|(index, _)| index).collect()
    }

    pub fn report(&self) -> Vec<OperationCoverage> {
        let report = |index: usize| {
            let Covered { tally, may_fail, .. } = &self.operations[index];
            OperationCoverage {
                name: self.schema.operations[index].name.clone(),
                may_fail: *may_fail,
                calls: tally.calls,
                successes: tally.successes,
                longest_run: tally.laps,
                seconds: tally.time.as_secs_f64(),
            }
        };
        self.select(|_| true).into_iter().map(report).collect()
    }
}
