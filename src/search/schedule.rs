//! What runs when, and for how long.

use std::time::{Duration, Instant};

use proptest::strategy::{Strategy, ValueTree};

use super::{Result, SCREEN_LAPS, Search, Store};
use crate::random::Random;
use crate::trace::{Trace, TraceFile, traces};

/// Shares of the time, which matter only for a subject too slow to be searched in full.
const ORDERS_UNTIL: f64 = 0.15;
const CASES_UNTIL: f64 = 0.4;
const ALL_UNTIL: f64 = 0.95;
const ONE_CASE: f64 = 0.04;

impl Search<'_> {
    pub(super) fn replay(&mut self, text: &str) -> Result<()> {
        let trace = TraceFile::read(text).and_then(|file| file.trace(self.schema));
        let trace = trace.map_err(|why| format!("the trace cannot be replayed: {why}"))?;
        self.coverage.expect_only(&trace);
        self.announce("replaying");
        self.screen(&trace, self.settings.laps, self.clock.at(1.0))
    }

    pub(super) fn explore(&mut self, store: &Store) -> Result<()> {
        self.announce("saved traces");
        for trace in store.load(self.schema, &mut self.warnings) {
            self.screen(&trace, self.settings.laps, self.clock.after(CASES_UNTIL))?;
        }
        self.announce("each operation");
        for operation in self.systematic.recipes.callable() {
            if !self.clock.is_past(1.0) || self.coverage.cases == 0 {
                self.screen(&self.systematic.alone(operation), SCREEN_LAPS, self.clock.at(1.0))?;
            }
        }

        self.announce("orders of calls");
        let spent = self.clock.share_spent();
        let until = |share: f64| spent + (1.0 - spent) * share;
        for trace in self.systematic.orders(&mut Random::branch(self.seed, 1)) {
            self.run_case(&trace, until(ORDERS_UNTIL))?;
        }

        let strategy = traces(self.schema, self.systematic.recipes);
        let mut runner = Random::branch(self.seed, 2).runner();
        let trees = (0..self.settings.cases).map_while(|_| strategy.new_tree(&mut runner).ok());
        let cases = &mut trees.map(|tree| tree.current());
        self.run_random_cases(cases, until(CASES_UNTIL))?;
        self.sweep(self.systematic.sweeps(), until(ALL_UNTIL))?;
        self.sweep(self.coverage.traces_still_needed(self.settings.laps), until(ALL_UNTIL))?;
        self.run_random_cases(cases, until(ALL_UNTIL))
    }

    fn run_case(&mut self, trace: &Trace, until: f64) -> Result<()> {
        if self.clock.is_past(until) {
            return Ok(());
        }
        self.screen(trace, SCREEN_LAPS, self.clock.at(until).min(self.clock.after(ONE_CASE)))
    }

    fn run_random_cases(
        &mut self,
        cases: &mut dyn Iterator<Item = Trace>,
        until: f64,
    ) -> Result<()> {
        while !self.clock.is_past(until)
            && let Some(trace) = cases.next()
        {
            self.announce("random cases");
            self.run_case(&trace, until)?;
            self.coverage.random_cases += 1;
        }
        Ok(())
    }

    /// Takes each trace to the horizon, or as far as its fair share of the time allows.
    fn sweep(&mut self, traces: Vec<Trace>, until: f64) -> Result<()> {
        for (index, trace) in traces.iter().enumerate() {
            self.announce("to the horizon");
            let left = self.clock.at(until).saturating_duration_since(Instant::now());
            let later =
                traces[index + 1..].iter().map(|t| self.coverage.estimate(t, self.settings.laps));
            let share = fair_share(left, later.collect());
            // A slow trace that cannot get through a screen would only use up the others' time.
            if share > self.coverage.estimate(trace, SCREEN_LAPS / 2) {
                self.screen(trace, self.settings.laps, Instant::now() + share)?;
            }
        }
        Ok(())
    }
}

/// The most that one claimant may take of `left`, if each of the others gets what it `needs` or
/// as much as this one.
fn fair_share(mut left: Duration, mut needs: Vec<Duration>) -> Duration {
    needs.sort();
    let mut claimants = needs.len() as u32 + 1;
    for need in needs {
        if need > left / claimants {
            break;
        }
        (left, claimants) = (left - need, claimants - 1);
    }
    left / claimants
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cheap_traces_leave_their_time_to_dear_ones() {
        for (needs, share) in
            [(vec![], 60), (vec![1, 2], 57), (vec![100, 100], 20), (vec![100, 10], 25)]
        {
            let needs = needs.into_iter().map(Duration::from_secs).collect();
            assert_eq!(fair_share(Duration::from_secs(60), needs), Duration::from_secs(share));
        }
    }
}
