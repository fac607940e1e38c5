//! Screens traces side by side, with the results that one after another would give.
//!
//! Screens are finished in the order they were started. If pursuing one teaches the search
//! something, the later ones are run again with that knowledge.

use std::collections::VecDeque;
use std::time::Instant;

use super::screen::{Case, Screen, Stage};
use super::{Result, Search};
use crate::subject::Run;
use crate::trace::Trace;

/// How far each lane may get ahead of a slow screen, whose successors' readings are kept meanwhile.
const MOST_AHEAD: usize = 16;

/// What a trace is given.
pub(super) enum Allotment {
    /// These laps, by this deadline.
    Laps(u32, Instant),
    Nothing,
    /// Nor is any later trace given anything.
    TimeIsUp,
}

impl<'a> Search<'a> {
    /// Calls `finished` after each screen. Returns the traces that were drawn when time was up.
    pub(super) fn screen_all(
        &mut self,
        traces: &mut dyn Iterator<Item = Trace>,
        allot: &dyn Fn(&Self, &Trace) -> Allotment,
        finished: fn(&mut Self),
    ) -> Result<Vec<Trace>> {
        let (mut screens, mut again) = (VecDeque::<Screen<'a>>::new(), VecDeque::<Case>::new());
        let (jobs, mut has_time) = (self.settings.jobs, true);
        let is_running = |screen: &Screen<'_>| !matches!(screen.stage, Stage::Done(_));
        loop {
            if let Some(screen) = screens.pop_front_if(|screen| !is_running(screen)) {
                let (learnt, started) = (self.learnt(), Instant::now());
                self.finish_screen(screen)?;
                finished(self);
                screens.iter_mut().for_each(|screen| screen.extend(started.elapsed()));
                while let Some(mut screen) = screens.pop_back_if(|_| self.learnt() != learnt) {
                    self.end(&mut screen.run);
                    again.push_front(screen.case);
                }
            } else if has_time
                && screens.iter().filter(|screen| is_running(screen)).count() < jobs
                && screens.len() < jobs * MOST_AHEAD
                && let Some(case) = again.pop_front().or_else(|| self.next_case(traces))
            {
                match allot(self, &case.trace) {
                    Allotment::Laps(laps, by) => {
                        screens.push_back(self.start_screen(case, laps, by)?)
                    }
                    Allotment::Nothing => {}
                    Allotment::TimeIsUp => {
                        has_time = false;
                        again.push_front(case);
                    }
                }
            } else if screens.is_empty() {
                return Ok(again.into_iter().map(|case| case.trace).collect());
            } else {
                let mut running: Vec<_> = screens.iter_mut().filter(|s| is_running(s)).collect();
                let mut runs: Vec<_> = running.iter_mut().map(|screen| &mut screen.run).collect();
                let ready = Run::first_ready(&mut runs);
                self.step_screen(running[ready])?;
            }
        }
    }

    fn next_case(&mut self, traces: &mut dyn Iterator<Item = Trace>) -> Option<Case> {
        traces.next().map(|trace| Case { trace, seed: self.case_seeds.word() })
    }

    fn learnt(&self) -> usize {
        self.known.size() + self.found.len()
    }
}
