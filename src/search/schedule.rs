//! What runs when, and for how long.

use std::time::{Duration, Instant};

use proptest::strategy::{Strategy, ValueTree};

use super::lanes::Allotment;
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
        let refuse = |why| format!("the trace cannot be replayed: {why}");
        let file = TraceFile::read(text).map_err(refuse)?;
        let other = file.other_runtime(&self.settings.provenance);
        let other = other.map(|name| format!("it was found on another runtime, {name}"));
        let trace = file.trace(self.schema).map_err(|why| match &other {
            Some(other) => refuse(format!("{other} ({why})")),
            None => refuse(why),
        })?;
        self.warnings.extend(other);
        self.coverage.expect_only(&trace);
        self.announce("replaying");
        self.screen_each(vec![trace], &|s, _| Allotment::Laps(s.settings.laps, s.clock.at(1.0)))
    }

    pub(super) fn explore(&mut self, store: &Store) -> Result<()> {
        self.announce("saved traces");
        let saved = store.load(self.schema, self.settings.share(), &mut self.warnings);
        self.screen_each(saved, &|s, _| {
            Allotment::Laps(s.settings.laps, s.clock.after(CASES_UNTIL))
        })?;

        // Every shard runs these, since they show whether an operation works at all.
        self.announce("each operation");
        let alone = self.systematic.recipes.callable().map(|o| self.systematic.alone(o)).collect();
        self.screen_each(alone, &|s, _| match s.clock.is_past(1.0) && s.coverage.cases > 0 {
            true => Allotment::TimeIsUp,
            false => Allotment::Laps(SCREEN_LAPS, s.clock.at(1.0)),
        })?;

        self.announce("orders of calls");
        let spent = self.clock.share_spent();
        let until = |share: f64| spent + (1.0 - spent) * share;
        let orders = self.systematic.orders(&mut Random::branch(self.seed, 1));
        let orders = self.own_share(orders).collect();
        self.screen_each(orders, &|s, _| s.short_run(until(ORDERS_UNTIL)))?;

        let strategy = traces(self.schema, self.systematic.recipes);
        let mut runner = Random::branch(self.seed, 2).runner();
        let trees = (0..self.settings.cases).map_while(|_| strategy.new_tree(&mut runner).ok());
        let cases = &mut self.own_share(trees.map(|tree| tree.current()));
        let left_over = self.run_random_cases(cases, until(CASES_UNTIL))?;
        self.sweep(self.own_share(self.systematic.sweeps()).collect(), until(ALL_UNTIL))?;
        self.sweep(self.coverage.traces_still_needed(self.settings.laps), until(ALL_UNTIL))?;
        self.run_random_cases(&mut left_over.into_iter().chain(cases), until(ALL_UNTIL)).map(drop)
    }

    fn own_share<I>(&self, traces: I) -> impl Iterator<Item = Trace> + use<I>
    where
        I: IntoIterator<Item = Trace>,
    {
        let (index, shards) = self.settings.share();
        traces.into_iter().skip(index).step_by(shards)
    }

    fn screen_each(
        &mut self,
        traces: Vec<Trace>,
        allot: &dyn Fn(&Self, &Trace) -> Allotment,
    ) -> Result<()> {
        self.screen_all(&mut traces.into_iter(), allot, |_| {}).map(drop)
    }

    fn short_run(&self, until: f64) -> Allotment {
        if self.clock.is_past(until) {
            return Allotment::TimeIsUp;
        }
        Allotment::Laps(SCREEN_LAPS, self.clock.at(until).min(self.clock.after(ONE_CASE)))
    }

    /// Returns the cases that were drawn and not run.
    fn run_random_cases(
        &mut self,
        cases: &mut dyn Iterator<Item = Trace>,
        until: f64,
    ) -> Result<Vec<Trace>> {
        self.screen_all(cases, &|s, _| s.short_run(until), |search| {
            search.coverage.random_cases += 1;
            search.announce("random cases");
        })
    }

    /// Takes each trace to the horizon, or as far as its fair share of the time allows.
    fn sweep(&mut self, traces: Vec<Trace>, until: f64) -> Result<()> {
        self.announce("to the horizon");
        let (laps, jobs) = (self.settings.laps, self.settings.jobs);
        self.screen_each(traces.clone(), &|search, trace| {
            let left = search.clock.at(until).saturating_duration_since(Instant::now());
            let later = traces.iter().skip_while(|other| *other != trace).skip(1);
            let needs = later.map(|other| search.coverage.estimate(other, laps)).collect();
            let share = fair_share(left.saturating_mul(jobs as u32), needs).min(left);
            // A slow trace that cannot get through a screen would only use up the others' time.
            match share > search.coverage.estimate(trace, SCREEN_LAPS / 2) {
                true => Allotment::Laps(laps, Instant::now() + share),
                false => Allotment::Nothing,
            }
        })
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
