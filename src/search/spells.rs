//! *Dry spells*: runs in which an operation worked and then only failed, and what is known of them.

use std::collections::HashMap;

use crate::schema::Schema;
use crate::subject::Run;
use crate::trace::Trace;
use crate::verdict::Record;

pub(super) struct Spell {
    pub operation: usize,
    pub trace: Trace,
    /// Gave the run's draws.
    pub seed: u64,
    pub laps: u32,
    pub record: Record,
}

impl Spell {
    pub fn all_in(schema: &Schema, run: &Run<'_>, trace: &Trace) -> Vec<Self> {
        let must_work = (0..run.tallies.len()).filter(|it| !schema.operations[*it].may_fail);
        let spell = |operation| {
            let record = Some(record(run, operation)).filter(|it| it.looks_dry())?;
            let (trace, seed, laps) = (trace.clone(), run.seed, run.readings.laps);
            Some(Self { operation, trace, seed, laps, record })
        };
        must_work.filter_map(spell).collect()
    }
}

pub(super) fn record(run: &Run<'_>, operation: usize) -> Record {
    run.tallies.get(operation).map_or_else(Record::default, |tally| Record {
        good_laps: tally.good_laps,
        last_good_lap: tally.last_good_lap,
        bad_before: tally.laps_until_then - tally.good_laps,
        bad_since: tally.laps - tally.laps_until_then,
    })
}

/// Why an operation stops working.
#[derive(Clone)]
pub(super) enum Reason {
    /// It is reported, or depends on time. Its later spells are not followed.
    Settled,
    /// Its values did that. Later spells are tried with constants.
    Values,
    /// It is simply full, and these operations make room. Later spells are tried with them.
    Full(Vec<usize>),
}

/// The reasons that are known, by operation.
pub(super) type Reasons = HashMap<usize, Reason>;
