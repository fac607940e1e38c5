//! One run of a trace for its figures, as it is or under a setting.

use std::time::Duration;

use crate::meter::Detail;
use crate::readings::Readings;
use crate::search::tuning::CHEAP_RUNS;
use crate::search::{Lab, Result};
use crate::subject::{Halt, Leg, Run};
use crate::trace::Trace;
use crate::verdict::{FEWEST_RUNS, MOST_RUNS, has_settled, high_water_mark, kept_after};
use crate::worker::{Job, Purpose, Variant};

/// How to run a trace. Trials with the same conditions get the same values of `any`.
#[derive(Clone, Copy)]
pub(super) struct Conditions {
    pub laps: u32,
    /// Whether it goes on after those laps until what it keeps has settled.
    pub settles: bool,
    pub seed: u64,
    /// `None` to run with the meter off.
    pub detail: Option<Detail>,
    pub variant: Option<Variant>,
}

impl Conditions {
    pub fn new(laps: u32, seed: u64) -> Self {
        Self { laps, settles: false, seed, detail: Some(Detail::PLAIN), variant: None }
    }

    /// For a trace with the same values in every lap.
    pub fn until_settled(seed: u64) -> Self {
        Self { settles: true, ..Self::new(FEWEST_RUNS, seed) }
    }
}

/// Calls `one_more` for further laps, until those from `first` on have settled.
pub(super) fn settle<'a>(
    run: &mut Run<'a>,
    first: u32,
    one_more: impl Fn(&mut Run<'a>, Leg) -> std::result::Result<(), Halt>,
) -> std::result::Result<(), Halt> {
    let began = run.effort.own;
    loop {
        let kept = kept_after(&run.readings, first..=run.readings.laps);
        let is_cheap = run.effort.own - began < CHEAP_RUNS && kept.len() < MOST_RUNS as usize / 2;
        if has_settled(&kept) && !is_cheap {
            return Ok(());
        }
        one_more(run, Leg::to(run.readings.laps + 1))?;
    }
}

pub(super) struct Trial {
    pub conditions: Conditions,
    pub readings: Readings,
    /// The calls that failed in each lap, error paths aside.
    pub failures: f64,
    /// The CPU time of one lap in the second half of the run.
    pub lap_time: Duration,
    /// What the resident memory gained after the setup.
    pub resident_bytes: u64,
    /// The same without the pages of files, such as a library's code.
    pub private_bytes: u64,
}

impl Trial {
    /// `None` if the run did not get through its laps by `until`, for whatever reason.
    pub fn run(
        lab: &Lab<'_>,
        trace: &Trace,
        conditions: Conditions,
        until: Duration,
    ) -> Result<Option<Self>> {
        if lab.timer.now() >= until {
            return Ok(None);
        }
        let job = Job {
            memory_limit: u64::MAX,
            purpose: if conditions.detail.is_some() { Purpose::Readings } else { Purpose::Timing },
            variant: conditions.variant,
            ..lab.job(trace, conditions.detail.unwrap_or(Detail::PLAIN))
        };
        let mut run = lab.runs.start(&job, conditions.seed, lab.patience())?;
        let mut measure = || {
            run.advance(Leg::to(0).until(until))?;
            let loaded = run.resident()?.unwrap_or_default();
            run.advance(Leg::to(conditions.laps / 2).until(until))?;
            let halfway = run.effort.own;
            run.advance(Leg::to(conditions.laps).until(until))?;
            let lap_time = (run.effort.own - halfway) / conditions.laps.div_ceil(2);
            if conditions.settles && conditions.detail.is_some() {
                settle(&mut run, 1, |run, leg| run.advance(leg.until(until)))?;
            }
            Ok((lap_time, loaded, run.resident()?.unwrap_or_default()))
        };
        let (lap_time, loaded, last) = match measure() {
            Ok(figures) => figures,
            Err(Halt::Error(error)) => return Err(error),
            Err(_) => return Ok(None),
        };
        let tallies = run.tallies.iter().zip(&lab.schema.operations);
        let failures =
            tallies.filter(|(_, it)| !it.may_fail).map(|(it, _)| it.calls - it.successes);
        let failures = failures.sum::<u64>() as f64 / f64::from(run.readings.laps.max(1));
        let readings = std::mem::take(&mut run.readings);
        let resident_bytes = last.all.saturating_sub(loaded.all);
        let private_bytes = last.private.saturating_sub(loaded.private);
        Ok(Some(Self { conditions, readings, failures, lap_time, resident_bytes, private_bytes }))
    }

    pub fn retained_bytes(&self) -> u64 {
        high_water_mark(&self.readings, |_| true).0
    }

    /// What a process that goes on like this keeps. The first runs of a shape may differ.
    pub fn lasting_bytes(&self) -> u64 {
        let laps = self.readings.laps;
        match self.conditions.settles {
            true => kept_after(&self.readings, laps / 2 + 1..=laps).into_iter().fold(0, u64::max),
            false => self.retained_bytes(),
        }
    }
}
