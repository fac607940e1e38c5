//! What the search has covered, operation by operation.

use std::time::Duration;

use super::SCREEN_LAPS;
use crate::report::OperationCoverage;
use crate::schema::Schema;
use crate::subject::Run;
use crate::trace::Trace;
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
}

pub(super) struct Coverage {
    operations: Vec<Covered>,
    pub cases: u32,
    pub random_cases: u32,
    pub allocations: u64,
    pub slowest_call: Duration,
}

impl Coverage {
    pub fn new(schema: &Schema) -> Self {
        let operations = schema.operations.iter().map(|operation| Covered {
            may_fail: operation.may_fail,
            is_expected: true,
            needs_laps: true,
            ..Covered::default()
        });
        let (operations, slowest_call) = (operations.collect(), Duration::ZERO);
        Self { operations, cases: 0, random_cases: 0, allocations: 0, slowest_call }
    }

    /// A replay answers only for the operations of its trace.
    pub fn expect_only(&mut self, trace: &Trace) {
        for (index, covered) in self.operations.iter_mut().enumerate() {
            covered.is_expected = trace.calls_operation(index);
            covered.needs_laps = trace.lap_calls().any(|call| call.operation == index);
        }
    }

    pub fn record(&mut self, run: &Run<'_>, trace: &Trace) {
        self.allocations += run.allocations;
        for (covered, new) in self.operations.iter_mut().zip(&run.tallies) {
            let tally = &mut covered.tally;
            tally.calls += new.calls;
            tally.successes += new.successes;
            tally.time += new.time;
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

    /// How long `laps` of a trace should take, going by the calls so far.
    pub fn estimate(&self, trace: &Trace, laps: u32) -> Duration {
        let mean = |operation: usize| {
            let tally = &self.operations[operation].tally;
            tally.time.div_f64(tally.calls.max(1) as f64)
        };
        let once: Duration = trace.calls().map(|call| mean(call.operation)).sum();
        once + trace.lap_calls().map(|call| mean(call.operation)).sum::<Duration>() * (laps - 1)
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

    pub fn never_ran(&self) -> Vec<usize> {
        self.select(|covered| covered.tally.calls == 0)
    }

    pub fn ran_too_little(&self) -> Vec<usize> {
        self.select(|c| c.needs_laps && c.tally.calls > 0 && c.tally.laps < SCREEN_LAPS)
    }

    fn select(&self, test: impl Fn(&Covered) -> bool) -> Vec<usize> {
        let expected =
            self.operations.iter().enumerate().filter(|(_, covered)| covered.is_expected);
        expected.filter(|(_, covered)| test(covered)).map(|(index, _)| index).collect()
    }

    pub fn report(&self, schema: &Schema) -> Vec<OperationCoverage> {
        let report = |index: usize| {
            let Covered { tally, may_fail, .. } = &self.operations[index];
            OperationCoverage {
                name: schema.operations[index].name.clone(),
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
