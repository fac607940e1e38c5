//! A profile as JSON, which is also the format of a baseline.

use serde::Deserialize;
use serde::de::Error;

use super::{Profile, Row};
use crate::report::{ProfileRecord, RowRecord, StackRecord};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Header {
    format: u32,
}

impl From<Row> for RowRecord {
    fn from(row: Row) -> Self {
        let stacks = row.stacks.iter().map(|busy| StackRecord {
            allocations: busy.allocations,
            bytes: busy.bytes,
            stack: busy.stack.clone(),
        });
        Self {
            allocations: row.both.allocations.median,
            bytes: row.both.bytes.median,
            peak_bytes: row.both.peak_bytes.median,
            retained_bytes: row.both.retained_bytes.median,
            first_call_allocations: row.both.allocations.first_call,
            samples: row.samples,
            stacks: stacks.collect(),
            name: row.name,
            trace: row.trace,
            both_heaps: row.both,
            rust_heap: row.rust,
            c_heap: row.c,
            breach: row.breach,
            along: row.along,
        }
    }
}

impl From<RowRecord> for Row {
    fn from(row: RowRecord) -> Self {
        let RowRecord {
            name,
            trace,
            samples,
            both_heaps: both,
            rust_heap: rust,
            c_heap: c,
            breach,
            along,
            ..
        } = row;
        Self { name, trace, samples, both, rust, c, breach, along, stacks: Vec::new() }
    }
}

impl Profile {
    /// The figures as JSON. Keep it in a file to [`compare`](Self::compare) later profiles with.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.record()).expect("a profile is plain data")
    }

    pub(crate) fn record(&self) -> ProfileRecord {
        let Self { subject, error, has_c_heap, along, rows } = self.clone();
        let operations = rows.into_iter().map(RowRecord::from).collect();
        ProfileRecord {
            format: FORMAT,
            subject,
            error,
            c_heap_metered: has_c_heap,
            along,
            operations,
        }
    }

    /// Reads what [`to_json`](Self::to_json) wrote, in this release or an earlier one. Stacks are
    /// left out.
    pub fn from_json(json: &str) -> Result<Self, impl std::error::Error + Send + Sync + use<>> {
        let json = json.trim_start_matches('\u{feff}');
        let format = serde_json::from_str::<Header>(json)?.format;
        if format != FORMAT {
            let why = format!(
                "it has format {format}, and this leakproof reads format {FORMAT}: upgrade leakproof"
            );
            return Err(serde_json::Error::custom(why));
        }
        let ProfileRecord { subject, error, c_heap_metered, along, operations, .. } =
            serde_json::from_str(json)?;
        if operations.is_empty() {
            return Err(serde_json::Error::custom("it holds no operation"));
        }
        let rows = operations.into_iter().map(Row::from).collect();
        Ok(Self { subject, error, has_c_heap: c_heap_metered, along, rows })
    }
}
