//! Counts what each operation does in a run.

use std::time::Duration;

use super::Tally;

/// For each operation, its tally, the last lap in which it was called, and whether that failed.
pub(crate) struct Tallies(Vec<(Tally, u32, bool)>);

impl Tallies {
    pub fn new(operations: usize) -> Self {
        Self(vec![Default::default(); operations])
    }

    pub fn all(&self) -> Vec<Tally> {
        self.0.iter().map(|(tally, ..)| tally.clone()).collect()
    }

    pub fn count(
        &mut self,
        operation: usize,
        lap: u32,
        is_good: bool,
        time: Duration,
        error: Option<String>,
    ) {
        let (tally, last_lap, has_failed) = &mut self.0[operation];
        tally.calls += 1;
        tally.laps += u32::from(std::mem::replace(last_lap, lap) != lap);
        if is_good {
            tally.successes += 1;
            tally.good_laps += u32::from(std::mem::replace(&mut tally.last_good_lap, lap) != lap);
            tally.laps_until_then = tally.laps;
        }
        tally.time += time;
        tally.slowest = tally.slowest.max(time);
        if !std::mem::replace(has_failed, !is_good) && !is_good {
            tally.error = error;
        }
    }
}
