//! Runs one trace and watches for anything that rises.

use std::time::{Duration, Instant};

use super::pursue::Lead;
use super::{Result, Search, last_whole_window};
use crate::meter::{Detail, Stacks};
use crate::trace::Trace;
use crate::verdict::{FEWEST_LAPS, suspects};
use crate::worker::Halt;

/// Most suspects are a cache that is filling, and are cheapest to clear where they are. One that
/// takes longer than this goes to a fresh process, where a scan may end the matter early.
const BENEFIT_OF_THE_DOUBT: Duration = Duration::from_millis(250);

impl Search<'_> {
    /// Runs at least `laps`, if the deadline allows, and on from there while something rises.
    pub(super) fn screen(&mut self, trace: &Trace, laps: u32, deadline: Instant) -> Result<()> {
        // Stacks are what tells a leak that is already known from a new one.
        let stacks = if self.known.is_empty() { Stacks::None } else { Stacks::Survivors };
        let seed = self.draw_seeds.word();
        let job = self.job(trace, Detail { stacks, for_scan: false });
        let mut run = self.start_with(&job, seed, self.patience_in_search())?;
        let (mut suspected_since, mut lead, mut fault) = (None::<Instant>, None, None);
        for checkpoint in self.checkpoints() {
            let halt = run.advance(checkpoint, suspected_since.is_some(), deadline).err();
            let judged =
                if halt.is_some() { last_whole_window(run.readings.laps) } else { checkpoint };
            let is_open = self.known.filter(&run.readings);
            let is_suspect = !suspects(&run.readings, judged, is_open).is_empty();
            let is_last = halt.is_some() || checkpoint >= self.settings.laps;
            let is_unjudged = matches!(halt, Some(Halt::Limit(_))) && judged < FEWEST_LAPS;
            match halt {
                Some(Halt::Error(error)) => return Err(error),
                Some(Halt::Fault(found)) => fault = Some(found),
                _ if is_suspect || is_unjudged => {
                    let since = *suspected_since.get_or_insert_with(Instant::now);
                    if !is_last && since.elapsed() < BENEFIT_OF_THE_DOUBT {
                        continue;
                    }
                    lead = Some(Lead { seen_at: judged, wanted: (laps, deadline) });
                }
                _ if !is_last && checkpoint < laps => {
                    suspected_since = None;
                    continue;
                }
                // Time is up, and the teardown of a slow subject takes more of it.
                Some(Halt::Cut) => self.notes.record(&run, trace, &self.known),
                _ => {
                    self.notes.record(&run, trace, &self.known);
                    match run.teardown() {
                        Err(Halt::Error(error)) => return Err(error),
                        Err(Halt::Fault(found)) => fault = Some(found),
                        _ => {}
                    }
                }
            }
            break;
        }
        self.coverage.cases += 1;
        self.coverage.record(&run, trace);
        self.end(&mut run);
        match (fault, lead) {
            (Some(fault), _) => self.pursue_fault(trace, fault, seed),
            (_, Some(lead)) => self.pursue(trace, lead),
            _ => Ok(()),
        }
    }
}
