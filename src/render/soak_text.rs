//! A soak, as text.

use std::fmt;
use std::time::Duration;

use super::memory_text::cures;
use super::units::{bytes, count, sparkline};
use crate::report::{Sample, Soak};

type Measure = fn(&Sample) -> i64;

fn time(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => count((seconds / 60.0).round(), "minute"),
        ..172_800.0 => count((seconds / 3600.0).round(), "hour"),
        _ => count((seconds / Duration::from_hours(24).as_secs_f64()).round(), "day"),
    }
}

impl fmt::Display for Soak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(last) = self.samples.last() else { return Ok(()) };
        write!(f, "soaked for {} and {}", time(last.seconds), count(self.laps, "lap"))?;
        self.ended_by.iter().try_for_each(|cause| write!(f, ", until {cause} ended it"))?;
        writeln!(f)?;
        self.write_curves(f)?;
        write!(f, "{}\n{}", self.verdict(), cures(&self.cures))
    }
}

impl Soak {
    /// A line each for live bytes and for resident memory.
    pub(super) fn write_curves(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Some(first), Some(last)) = (self.samples.first(), self.samples.last()) else {
            return Ok(());
        };
        let measures: [(&str, Measure, bool); 2] = [
            ("live    ", |sample| sample.live_bytes, self.live_grows),
            ("resident", |sample| sample.resident_bytes, self.resident_grows),
        ];
        for (name, measure, grows) in measures {
            let values: Vec<i64> = self.samples.iter().map(measure).collect();
            // A level line is drawn against its whole height, so that its swings stay small.
            let line = sparkline(&values, if grows { 0 } else { measure(last) });
            let [from, to] = [first, last].map(|sample| bytes(measure(sample) as f64));
            writeln!(f, "  {name}  {line}  {from} to {to}")?;
        }
        Ok(())
    }

    pub(crate) fn verdict(&self) -> String {
        let verdict = match (self.live_grows, self.resident_grows) {
            (true, _) => "live bytes keep growing",
            (false, true) => {
                "resident memory keeps growing and live bytes do not: the allocator keeps freed \
                 pages, or the memory is not metered"
            }
            (false, false) => "neither live bytes nor resident memory keep growing",
        };
        let projection = self.limit_bytes.zip(self.seconds_to_limit).map(|(limit, seconds)| {
            format!(
                "; at this rate the process reaches {} in {}",
                bytes(limit as f64),
                time(seconds)
            )
        });
        format!("{verdict}{}", projection.unwrap_or_default())
    }
}
