//! Asks of other traces whether they show the same growth: to shrink, and to find a cure.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::target::Target;
use super::{Result, Search, last_whole_window};
use crate::meter::{Detail, Stacks};
use crate::subject::{Halt, Run};
use crate::trace::{Call, Trace, shrink};
use crate::verdict::outlives_teardown;

/// A candidate that shows nothing may only leak more rarely. It gets four times the laps that the
/// last one needed, and more while it has cost less than this.
const NEXT_TO_NOTHING: Duration = Duration::from_millis(20);
const CURE_SEARCH: Duration = Duration::from_secs(10);

enum Shown {
    /// With the laps that it took.
    Growth(u32),
    Nothing,
    /// The run ended in a way that says nothing either way.
    Unclear,
}

impl<'a> Search<'a> {
    pub(super) fn minimise(&mut self, trace: &Trace, target: &Target) -> Result<Trace> {
        self.announce("shrinking");
        let (deadline, mut shows_at, mut error) =
            (self.clock.shrink_deadline(), target.shows_at, None);
        let schema = self.schema;
        let mut still_grows = |candidate: &Trace| {
            if error.is_some() || Instant::now() > deadline || !target.is_within_reach(candidate) {
                return false;
            }
            match self.try_trace(candidate, target, shows_at, deadline) {
                Ok((Shown::Growth(laps), _)) => shows_at = laps,
                Ok(_) => return false,
                Err(why) => error = Some(why),
            }
            error.is_none()
        };
        // Most often the call that allocates is enough, and a short candidate is also a cheap one.
        let mut operations = HashSet::new();
        let allocating = (trace.setup_len..trace.steps.len()).filter(|at| {
            let call = trace.steps[*at].call().filter(|call| target.allocates_in(call.operation));
            call.is_some_and(|call| operations.insert(call.operation))
        });
        let mut guesses = allocating.filter_map(|position| trace.needed_for(schema, position));
        let start = guesses.find(|guess| guess != trace && still_grows(guess));
        let minimal = shrink(schema, start.unwrap_or_else(|| trace.clone()), &mut still_grows);
        error.map_or(Ok(minimal), Err)
    }

    /// The operations that stop the growth when they are added to the loop.
    pub(super) fn releasers(&mut self, trace: &Trace, mut target: Target) -> Result<Vec<usize>> {
        let (deadline, mut found) = (Instant::now() + CURE_SEARCH, Vec::new());
        target.is_leak = None;
        let schema = self.schema;
        let changes_state = |call: &&Call| {
            schema.operations[call.operation].terms.iter().any(|terms| terms.then.is_some())
        };
        for operation in self.systematic.recipes.callable() {
            let signature = &self.schema.operations[operation];
            if signature.may_fail || Instant::now() > deadline {
                continue;
            }
            let longer = self.systematic.followed_by(trace, operation);
            // The calls that lead to the state in which it is legal may be the real cure.
            let changes = |trace: &Trace| trace.lap_calls().filter(changes_state).count();
            if changes(&longer) > changes(trace) && signature.terms.iter().all(|t| t.then.is_none())
            {
                continue;
            }
            let (shown, run) = self.try_trace(&longer, &target, target.shows_at, deadline)?;
            // An operation that makes the others fail stops the growth too, but is no cure.
            let still_works = |operation: usize| {
                self.schema.operations[operation].may_fail
                    || run
                        .tallies
                        .get(operation)
                        .is_some_and(|t| t.good_laps * 2 > run.readings.laps)
            };
            // Nor is one that only takes the growth over, by sharing its container.
            let is_level =
                || crate::verdict::suspects(&run.readings, run.readings.laps, |_| true).is_empty();
            if matches!(shown, Shown::Nothing)
                && longer.lap_calls().all(|call| still_works(call.operation))
                && is_level()
            {
                found.push(operation);
            }
        }
        Ok(found)
    }

    fn try_trace(
        &mut self,
        trace: &Trace,
        target: &Target,
        shows_at: u32,
        deadline: Instant,
    ) -> Result<(Shown, Run<'a>)> {
        let job = self.job(trace, Detail { stacks: Stacks::Survivors, for_scan: false });
        let seed = self.draw_seeds.word();
        let mut run = self.start_with(&job, seed, self.patience_in_search())?;
        let mut shown = Ok(Shown::Nothing);
        for checkpoint in self.checkpoints().filter(|checkpoint| *checkpoint >= shows_at) {
            let (laps, is_last) = match run.advance(checkpoint, false, deadline) {
                Ok(()) => (checkpoint, checkpoint >= target.confirmed_at.max(self.settings.laps)),
                Err(Halt::Limit(_)) => (last_whole_window(run.readings.laps), true),
                Err(halt) => {
                    shown = Err(halt);
                    break;
                }
            };
            if let Some(sites) = target.shown_in(&run.readings, laps) {
                shown = run.teardown().map(|()| {
                    let is_leak = outlives_teardown(&run.readings.sum(&sites), laps);
                    let is_same = target.is_leak.is_none_or(|was| was == is_leak);
                    if is_same { Shown::Growth(laps) } else { Shown::Unclear }
                });
                break;
            }
            if is_last || laps / 4 >= shows_at && run.started.elapsed() > NEXT_TO_NOTHING {
                break;
            }
        }
        self.end(&mut run);
        match shown {
            Err(Halt::Error(error)) => Err(error),
            shown => Ok((shown.unwrap_or(Shown::Unclear), run)),
        }
    }
}
