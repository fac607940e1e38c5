//! The soak: one process, one trace with every operation, for as long as the user likes.

use std::time::{Duration, Instant};

use super::pursue::Lead;
use super::{Result, SCREEN_LAPS, Search};
use crate::meter::{Detail, process};
use crate::readings::{Level, Readings, Series};
use crate::report::{Sample, Soak};
use crate::subject::{Halt, Run, interrupts};
use crate::verdict::{Trend, rate, steadily_growing, trend};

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
    fn add(&mut self, run: &mut Run<'_>) {
        let (laps, seconds) = (run.readings.laps, run.started.elapsed().as_secs_f64());
        let Some(resident_bytes) = run.resident_bytes().map(|bytes| bytes as i64) else { return };
        self.resident.set(laps, Level { amount: resident_bytes, blocks: 0 });
        self.width = (laps / SPANS).next_power_of_two();
        self.resident.thin(self.width);
        run.readings.sites.values_mut().for_each(|(_, series)| series.thin(self.width));

        let memory = run.readings.sites.values().filter(|(site, _)| site.resource.is_memory());
        let live_bytes = memory.map(|(_, series)| series.at(laps).amount).sum();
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

impl Search<'_> {
    pub(super) fn soak(&mut self, limit_bytes: Option<u64>) -> Result<()> {
        interrupts::catch();
        let (trace, seed) = (self.systematic.traffic(), self.case_seeds.word());
        let mut run = self.start_with(&self.job(&trace, Detail::PLAIN), seed, self.patience())?;
        let (mut record, mut batch, mut grew_at_horizon) = (Record::default(), 1u32, false);
        let halt = loop {
            let (done, horizon, started) = (run.readings.laps, self.settings.laps, Instant::now());
            let to =
                done.saturating_add(batch).min(if done < horizon { horizon } else { MOST_LAPS });
            let halt = run.advance(to, true, self.clock.at(1.0)).err();
            // Growth that is fed by `any` stops when that runs out of values, soon after this.
            if done < horizon && run.readings.laps == horizon {
                grew_at_horizon =
                    steadily_growing(&run.readings, record.judged(horizon)).next().is_some();
            }
            record.add(&mut run);
            run.forget_output();
            self.show_soak(&record);
            if halt.is_some()
                || to == MOST_LAPS
                || self.clock.is_past(1.0)
                || interrupts::has_come()
            {
                break halt;
            }
            batch = if started.elapsed() < BATCH_TIME { batch * 2 } else { batch.div_ceil(2) };
        };
        self.coverage.cases += 1;
        self.coverage.record(&run, &trace);
        self.end(&mut run);

        let laps = record.judged(run.readings.laps);
        let sites: Vec<u32> = steadily_growing(&run.readings, laps).flatten().collect();
        let ended_by = match halt {
            Some(Halt::Limit(limit)) => Some(self.describe_limit(limit)),
            _ => interrupts::has_come().then(|| "an interrupt".to_owned()),
        };
        let limit_bytes = limit_bytes.or_else(process::available_memory);
        self.soak =
            Some(Soak { ended_by, ..summarise(record, &run.readings, &sites, limit_bytes) });

        let is_suspect =
            grew_at_horizon || !sites.is_empty() || matches!(halt, Some(Halt::Limit(_)));
        let lead = Lead { seen_at: laps.min(self.settings.laps), wanted: (0, Instant::now()) };
        let pursued = match halt {
            Some(Halt::Error(error)) => return Err(error),
            Some(Halt::Fault(fault)) => self.pursue_fault(&trace, fault, seed),
            _ if is_suspect => self.pursue(&trace, lead),
            _ => Ok(()),
        };
        match pursued {
            Err(_) if interrupts::has_come() => {
                self.doubt("an interrupt came before what the soak saw could be shrunk".into());
            }
            Ok(()) if self.found.is_empty() && !sites.is_empty() => self.doubt(format!(
                "memory was still growing after {laps} laps of the soak, though not at the horizon \
                 in a fresh process; raise `time`, or `laps`"
            )),
            Ok(()) if self.found.is_empty() => self.notes.record(&run, &trace, &self.known),
            other => other?,
        }
        Ok(())
    }

    fn show_soak(&self, record: &Record) {
        if let (Some(progress), Some(last)) = (&self.settings.progress, record.samples.last()) {
            let live = format!("{} live", crate::render::bytes(last.live_bytes as f64));
            progress(&live, last.seconds as u32, self.settings.time.as_secs() as u32);
        }
    }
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
        ended_by: None,
    }
}
