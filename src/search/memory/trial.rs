//! One run of a trace for its figures, as it is or under a setting.

use std::time::Duration;

use crate::meter::Detail;
use crate::readings::Readings;
use crate::search::{Lab, Result};
use crate::subject::{Halt, Leg};
use crate::trace::Trace;
use crate::verdict::high_water_mark;
use crate::worker::{Job, Purpose, Variant};

/// How to run a trace. Trials with the same plan get the same values of `any`.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub laps: u32,
    pub seed: u64,
    /// `None` to run with the meter off.
    pub detail: Option<Detail>,
    pub variant: Option<Variant>,
}

impl Plan {
    pub fn new(laps: u32, seed: u64) -> Self {
        Self { laps, seed, detail: Some(Detail::PLAIN), variant: None }
    }
}

pub(super) struct Trial {
    pub plan: Plan,
    pub readings: Readings,
    /// The calls that failed, error paths aside.
    pub failures: u64,
    /// The CPU time of one lap in the second half of the run.
    pub lap_time: Duration,
    /// What the resident memory gained after the setup.
    pub resident_bytes: u64,
}

impl Trial {
    /// `None` if the run did not get through its laps by `until`, for whatever reason.
    pub fn run(lab: &Lab<'_>, trace: &Trace, plan: Plan, until: Duration) -> Result<Option<Self>> {
        if lab.timer.now() >= until {
            return Ok(None);
        }
        let job = Job {
            memory_limit: u64::MAX,
            purpose: if plan.detail.is_some() { Purpose::Readings } else { Purpose::Timing },
            variant: plan.variant,
            ..lab.job(trace, plan.detail.unwrap_or(Detail::PLAIN))
        };
        let mut run = lab.runs.start(&job, plan.seed, lab.patience())?;
        let mut measure = || {
            run.advance(Leg::to(0).until(until))?;
            let loaded = run.resident_bytes()?.unwrap_or(0);
            run.advance(Leg::to(plan.laps / 2).until(until))?;
            let halfway = run.effort.own;
            run.advance(Leg::to(plan.laps).until(until))?;
            let lap_time = (run.effort.own - halfway) / plan.laps.div_ceil(2);
            Ok((lap_time, run.resident_bytes()?.unwrap_or(0).saturating_sub(loaded)))
        };
        let (lap_time, resident_bytes) = match measure() {
            Ok(figures) => figures,
            Err(Halt::Error(error)) => return Err(error),
            Err(_) => return Ok(None),
        };
        let tallies = run.tallies.iter().zip(&lab.schema.operations);
        let failures =
            tallies.filter(|(_, it)| !it.may_fail).map(|(it, _)| it.calls - it.successes);
        let (failures, readings) = (failures.sum(), std::mem::take(&mut run.readings));
        Ok(Some(Self { plan, readings, failures, lap_time, resident_bytes }))
    }

    pub fn retained_bytes(&self) -> u64 {
        high_water_mark(&self.readings, |_| true).0
    }
}
