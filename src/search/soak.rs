//! The soak: one process, one trace with every operation, for as long as the user likes.

use std::time::Duration;

use super::investigator::{Investigator, Lead};
use super::tuning::CURE_OF_A_SOAK;
use super::{Coverage, Findings, Lab, Result, memory};
use crate::meter::{Detail, process};
use crate::plan::News;
use crate::random::Random;
use crate::readings::{Level, Readings, Series};
use crate::render::bytes;
use crate::report::{Sample, Soak};
use crate::subject::{Halt, Leg, Run, interrupts};
use crate::trace::systematic;
use crate::verdict::{SCREEN_LAPS, Trend, live_bytes, rate, steadily_growing, trend};
use crate::worker::Timing;

/// Laps are asked for in batches of about this long, with a sample after each.
const BATCH_TIME: Duration = Duration::from_millis(100);
/// The readings and the samples are thinned to about this many spans, however long the soak.
const SPANS: u32 = 256;
/// Laps are numbered in 32 bits.
const MOST_LAPS: u32 = 1 << 31;

/// What a soak has seen, in a bounded space.
#[derive(Default)]
struct Record {
    /// How many laps one span of the readings is.
    width: u32,
    resident: Series,
    samples: Vec<Sample>,
    /// The least time between two samples.
    gap: f64,
}

impl Record {
    fn add(&mut self, run: &mut Run<'_>, seconds: f64) {
        let laps = run.readings.laps;
        let Ok(Some(resident_bytes)) = run.resident_bytes() else { return };
        let resident_bytes = resident_bytes as i64;
        self.resident.set(laps, Level { amount: resident_bytes, blocks: 0 });
        self.width = (laps / SPANS).next_power_of_two();
        self.resident.thin(self.width);
        run.readings.sites.values_mut().for_each(|(_, series)| series.thin(self.width));

        let live_bytes = live_bytes(&run.readings, laps) as i64;
        if let [.., before, last] = self.samples[..]
            && last.seconds - before.seconds < self.gap
        {
            self.samples.pop();
        }
        self.samples.push(Sample { seconds, live_bytes, resident_bytes });
        if self.samples.len() > SPANS as usize {
            self.samples = self.samples.iter().copied().step_by(2).collect();
            self.gap = seconds / self.samples.len() as f64;
        }
    }

    /// The last lap at which every window is made of whole spans.
    fn judged(&self, laps: u32) -> u32 {
        laps - laps % (self.width.max(1) * SCREEN_LAPS)
    }
}

/// `limit_bytes` is the resident memory to project to. What was measured goes into `soaked`, also
/// if the investigation that follows fails.
pub(super) fn soak(
    lab: &Lab<'_>,
    limit_bytes: Option<u64>,
    coverage: &mut Coverage<'_>,
    findings: &mut Findings,
    soaked: &mut Option<Soak>,
) -> Result<()> {
    interrupts::catch();
    let (trace, seed) = (systematic::traffic(lab.systematic()), Random::branch(lab.seed, 3).word());
    let mut run =
        lab.runs.start(&lab.job_with_all_the_room(&trace, Detail::PLAIN), seed, lab.patience())?;
    let (began, horizon, time) = (lab.timer.now(), lab.horizon(), lab.settings.search_time());
    let until = began.saturating_add(time);
    let (mut record, mut batch, mut grew_at_horizon) = (Record::default(), 1u32, false);
    let halt = loop {
        let (done, batch_began) = (run.readings.laps, lab.timer.now());
        let to = done.saturating_add(batch).min(if done < horizon { horizon } else { MOST_LAPS });
        let timing = Timing { step: None, is_paced: true };
        let halt = run.advance(Leg { timing, ..Leg::to(to).until(until) }).err();
        // Growth that is fed by `any` stops when that runs out of values, soon after this.
        if done < horizon && run.readings.laps == horizon {
            grew_at_horizon =
                steadily_growing(&run.readings, record.judged(horizon)).next().is_some();
        }
        let now = lab.timer.now();
        record.add(&mut run, (now - began).as_secs_f64());
        if let Some(last) = record.samples.last() {
            let live = format!("{} live", bytes(last.live_bytes as f64));
            let steps = (last.seconds as u32, time.as_secs() as u32);
            lab.plan.tell(News::Doing { activity: &live, steps });
        }
        if halt.is_some() || to == MOST_LAPS || now >= until || interrupts::has_come() {
            break halt;
        }
        batch = if now - batch_began < BATCH_TIME { batch * 2 } else { batch.div_ceil(2) };
    };
    coverage.cases += 1;
    coverage.record(&run, &trace);
    run.end();

    let laps = record.judged(run.readings.laps);
    let sites: Vec<u32> = steadily_growing(&run.readings, laps).flatten().collect();
    let ended_by = match halt {
        Some(Halt::Limit(limit)) => Some(lab.describe_limit(limit, lab.memory_limit.whole)),
        _ => interrupts::has_come().then(|| "an interrupt".to_owned()),
    };
    let limit_bytes = limit_bytes.or_else(process::available_memory);
    let soaked =
        soaked.insert(Soak { ended_by, ..summarise(record, &run.readings, &sites, limit_bytes) });
    if soaked.resident_grows && !soaked.live_grows {
        let share = (CURE_OF_A_SOAK.div_duration_f64(lab.timer.now() - began)).min(1.0 / 8.0);
        let laps = (f64::from(run.readings.laps) * share) as u32;
        soaked.cures = memory::for_resident(lab, &trace, laps.max(SCREEN_LAPS));
    }

    let is_lead = grew_at_horizon || !sites.is_empty() || matches!(halt, Some(Halt::Limit(_)));
    let lead = Lead { seen_at: laps.clamp(1, horizon), allowance: time, ..Lead::default() };
    let mut investigator = Investigator { lab, coverage, findings };
    let followed = match halt {
        Some(Halt::Error(error)) => return Err(error),
        Some(Halt::Fault(fault)) => investigator.follow_fault(&trace, fault, seed),
        _ if is_lead => investigator.follow(&trace, lead),
        _ => Ok(()),
    };
    match followed.and_then(|()| investigator.follow_spells()) {
        Err(_) if interrupts::has_come() => {
            findings.doubt("an interrupt came before what the soak saw could be shrunk".into());
        }
        Ok(()) if findings.found().is_empty() && !sites.is_empty() => findings.doubt(format!(
            "memory was still growing after {laps} laps of the soak, though not at the horizon \
             in a fresh process; raise `time`, or `laps`"
        )),
        Ok(()) if findings.found().is_empty() => findings.record_cleared(lab, &run, &trace, false),
        other => other?,
    }
    let resident = soaked.samples.last().map_or(0.0, |sample| sample.resident_bytes as f64);
    if most_growth(findings)
        .zip(limit_bytes)
        .is_some_and(|(most, limit)| resident + most < limit as f64)
    {
        soaked.seconds_to_limit = None;
    }
    Ok(())
}

/// The bytes that the findings can come to, if each grows only for new values.
fn most_growth(findings: &Findings) -> Option<f64> {
    let growths = findings.found().iter().filter_map(|found| found.finding.growth.as_ref());
    growths.map(|it| Some(it.per_lap * it.values? as f64)).reduce(|a, b| Some(a? + b?))?
}

fn summarise(
    record: Record,
    readings: &Readings,
    growing: &[u32],
    limit_bytes: Option<u64>,
) -> Soak {
    let (laps, last) =
        (record.judged(readings.laps), record.samples.last().copied().unwrap_or_default());
    let memory: Vec<u32> =
        growing.iter().copied().filter(|id| readings.site(*id).resource.is_memory()).collect();
    let resident_grows = trend(&record.resident, laps) == Trend::Steady;
    // Resident memory follows a slow leak only once the allocator's free pages are used up.
    let resident_rate = if resident_grows { rate(&record.resident, laps).amount } else { 0.0 };
    let per_lap = rate(&readings.sum(&memory), laps).amount.max(resident_rate);
    let per_second = per_lap * f64::from(readings.laps) / last.seconds;
    let room = limit_bytes.map(|limit| (limit as f64 - last.resident_bytes as f64).max(0.0));
    Soak {
        laps: readings.laps,
        samples: record.samples,
        limit_bytes,
        seconds_to_limit: room.filter(|_| per_lap > 0.0).map(|room| room / per_second),
        live_grows: !memory.is_empty(),
        resident_grows,
        ..Soak::default()
    }
}
