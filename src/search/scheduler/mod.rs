//! What runs next, and for how long.
//!
//! A search is a list of *phases*, in [`phases`]. Each has its traces, and a [`Policy`] that gives
//! every one of them its laps and its allowance of time. A quick subject gets through them all.

mod phases;
mod slow;

use std::collections::VecDeque;
use std::time::Duration;

use super::{Budget, Coverage, Lab};
use crate::random::Random;
use crate::report::Shard;
use crate::search::tuning::{
    DEAR_SWEEP, FIRST_LAPS, HOPELESS, ONE_CASE, OVERTIME, QUICK, SAVED_TRACE,
};
use crate::trace::Trace;
use crate::verdict::SCREEN_LAPS;

/// One trace to run.
#[derive(Clone)]
pub(super) struct Task {
    pub trace: Trace,
    /// Decides the values of `any`.
    pub seed: u64,
    /// The laps that it gets, if it can do them within its allowance of work.
    pub laps: u32,
    pub allowance: Duration,
    /// Whether it is the longest run that its operations may get, so that a single late block counts.
    pub is_long: bool,
    /// Set for a trace that is too dear to be screened and then run again. It goes straight to an
    /// investigator, and this is the allowance for its first laps.
    pub close_from_the_start: Option<Duration>,
    pub is_random: bool,
    pub activity: &'static str,
}

/// All that the scheduler knows of how the search is going.
pub(super) struct Situation<'a> {
    pub coverage: &'a Coverage<'a>,
    pub budget: &'a Budget<'a>,
    /// Whether there is a finding already.
    pub has_failed: bool,
}

impl Situation<'_> {
    /// The time that is left for the laps that a clean verdict needs.
    fn overtime(&self) -> Duration {
        self.budget.left_until(if self.has_failed { 1.0 } else { OVERTIME })
    }
}

/// How a phase shares out its time. A number is a share of the time for the whole search.
#[derive(Clone, Copy)]
enum Policy {
    /// To the horizon, with this share for the laps of each trace.
    Long(f64),
    /// The same, watched closely from the start.
    Close(f64),
    /// A first short run, which also finds out whether the subject is slow.
    Trial,
    /// These laps for each trace, until this share is gone.
    Short(u32, f64),
    /// The first laps of a slow operation, in overtime if need be.
    Owed,
    /// The same for another way to make a call, which says nothing yet of rare leaks.
    Variation,
    /// To the horizon, with fair shares of the time until this share is gone.
    Sweep(f64),
}

enum Traces<'a> {
    Listed(VecDeque<Trace>),
    /// Made as they are needed, since time may run out long before they do.
    Lazy(Box<dyn Iterator<Item = Trace> + 'a>),
    /// The random cases that are left.
    Random,
}

struct Phase<'a> {
    activity: &'static str,
    traces: Traces<'a>,
    policy: Policy,
}

impl Phase<'_> {
    fn new(
        activity: &'static str,
        traces: impl IntoIterator<Item = Trace>,
        policy: Policy,
    ) -> Self {
        Self { activity, traces: Traces::Listed(traces.into_iter().collect()), policy }
    }
}

enum Allotment {
    Laps(u32, Duration),
    /// This trace is too dear for the time that is left, though another may not be.
    Nothing,
}

pub(super) struct Scheduler<'a> {
    lab: &'a Lab<'a>,
    shard: Shard,
    phase: Phase<'a>,
    later_phases: std::slice::Iter<'static, phases::Step>,
    random_cases: Box<dyn Iterator<Item = Trace> + 'a>,
    seeds: Random,
    is_slow: bool,
    /// The share of the time that was gone once every operation had had its first laps.
    first_laps_took: Option<f64>,
}

impl<'a> Scheduler<'a> {
    /// A whole search, which begins with the saved traces.
    pub fn search(lab: &'a Lab<'a>, shard: Shard, saved: Vec<Trace>) -> Self {
        Self::new(
            lab,
            shard,
            Phase::new("saved traces", saved, Policy::Long(SAVED_TRACE)),
            phases::PHASES,
        )
    }

    pub fn replay(lab: &'a Lab<'a>, trace: Trace) -> Self {
        Self::new(lab, Shard::WHOLE, Phase::new("replaying", [trace], Policy::Long(1.0)), &[])
    }

    fn new(
        lab: &'a Lab<'a>,
        shard: Shard,
        phase: Phase<'a>,
        later: &'static [phases::Step],
    ) -> Self {
        lab.announce(phase.activity);
        Self {
            lab,
            shard,
            phase,
            later_phases: later.iter(),
            random_cases: phases::random_cases(lab, shard),
            seeds: Random::branch(lab.seed, 3),
            is_slow: false,
            first_laps_took: None,
        }
    }

    /// Moves on, once every task of the phase has been finished. Returns false after the last.
    pub fn next_phase(&mut self, situation: &Situation<'_>) -> bool {
        let Some(step) = self.later_phases.next() else { return false };
        self.phase = step(self, situation);
        self.lab.announce(self.phase.activity);
        true
    }

    /// Hears that a screen has ended, and whether it was stopped for want of time.
    pub fn observe(&mut self, task: &Task, was_stopped: bool) {
        self.is_slow |= was_stopped && matches!(self.phase.policy, Policy::Trial) && !task.is_long;
    }

    /// The next task of this phase.
    pub fn next(&mut self, situation: &Situation<'_>) -> Option<Task> {
        while self.has_time(situation) {
            let trace = match &mut self.phase.traces {
                Traces::Listed(traces) => traces.pop_front(),
                Traces::Lazy(traces) => traces.next(),
                Traces::Random => self.random_cases.next(),
            }?;
            let seed = self.seeds.word();
            if let Allotment::Laps(laps, allowance) = self.allot(&trace, situation) {
                let policy = self.phase.policy;
                return Some(Task {
                    trace,
                    seed,
                    laps,
                    allowance,
                    is_long: !matches!(
                        policy,
                        Policy::Trial | Policy::Short(..) | Policy::Variation
                    ),
                    close_from_the_start: matches!(policy, Policy::Close(_))
                        .then(|| situation.overtime()),
                    is_random: matches!(self.phase.traces, Traces::Random),
                    activity: self.phase.activity,
                });
            }
        }
        None
    }

    fn has_time(&self, situation: &Situation<'_>) -> bool {
        let Situation { coverage, budget, .. } = situation;
        if budget.is_past(HOPELESS) && coverage.has_a_dead_creator() {
            return false;
        }
        match self.phase.policy {
            Policy::Long(_) => coverage.cases == 0 || !budget.is_past(OVERTIME),
            Policy::Trial => !self.is_slow,
            Policy::Close(_) | Policy::Owed | Policy::Variation => !situation.overtime().is_zero(),
            Policy::Short(_, until) | Policy::Sweep(until) => !budget.is_past(until),
        }
    }

    fn allot(&mut self, trace: &Trace, situation: &Situation<'_>) -> Allotment {
        let Situation { coverage, budget, .. } = situation;
        let setup = coverage.estimate(trace, 0);
        let if_it_fits = |laps, allowance: Duration, fewest| match coverage.estimate(trace, fewest)
            <= allowance
        {
            true => Allotment::Laps(laps, allowance),
            false => Allotment::Nothing,
        };
        match self.phase.policy {
            Policy::Long(share) | Policy::Close(share) => {
                Allotment::Laps(self.lab.horizon(), setup + budget.share(share))
            }
            Policy::Trial => {
                self.is_slow = budget.is_past(FIRST_LAPS) && coverage.cases > 0;
                if_it_fits(SCREEN_LAPS, budget.share(QUICK).max(setup), 0)
            }
            Policy::Short(laps, until) => {
                if_it_fits(laps, (setup + budget.share(ONE_CASE)).min(budget.left_until(until)), 1)
            }
            Policy::Owed | Policy::Variation => {
                if_it_fits(SCREEN_LAPS, situation.overtime(), SCREEN_LAPS / 2)
            }
            Policy::Sweep(until) => {
                let laps = |trace: &Trace| self.laps_of_sweep(trace, situation);
                let Traces::Listed(later) = &self.phase.traces else { return Allotment::Nothing };
                let needs =
                    later.iter().map(|other| coverage.estimate(other, laps(other))).collect();
                let left = budget.left_until(until);
                let share = fair_share(left.saturating_mul(self.lab.settings.jobs as u32), needs);
                // A slow trace that cannot get through a screen would only use up the others' time.
                if_it_fits(laps(trace), share.min(left), SCREEN_LAPS / 2)
            }
        }
    }

    /// A rare leak in a dear operation shows in one long run, and not in five short ones. So of
    /// the dear traces of a slow subject, only those with a single call get more than a screen.
    fn laps_of_sweep(
        &self,
        trace: &Trace,
        Situation { coverage, budget, .. }: &Situation<'_>,
    ) -> u32 {
        let horizon = self.lab.horizon();
        let is_dear = self.is_slow && coverage.estimate(trace, horizon) > budget.share(DEAR_SWEEP);
        if is_dear && trace.lap_calls().count() > 1 { SCREEN_LAPS.min(horizon) } else { horizon }
    }

    /// The share of the whole time that is gone when `share` of what the first laps left is.
    fn until(&mut self, share: f64, situation: &Situation<'_>) -> f64 {
        let spent = *self.first_laps_took.get_or_insert_with(|| situation.budget.share_spent());
        spent + (1.0 - spent) * share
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
