//! A profile as JSON, which is also the format of a baseline.

use serde::de::Error;
use serde::{Deserialize, Serialize};

use super::{Profile, Row, Statistics};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Header {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct JsonProfile {
    format: u32,
    subject: String,
    error: Option<String>,
    c_heap_metered: bool,
    along: Option<String>,
    operations: Vec<JsonRow>,
}

/// The plain figures are the medians of `both_heaps`, and are not read back.
#[derive(Serialize, Deserialize)]
struct JsonRow {
    name: String,
    #[serde(skip_deserializing)]
    allocations: i64,
    #[serde(skip_deserializing)]
    bytes: i64,
    #[serde(skip_deserializing)]
    peak_bytes: i64,
    #[serde(skip_deserializing)]
    retained_bytes: i64,
    #[serde(skip_deserializing)]
    first_call_allocations: i64,
    samples: usize,
    trace: String,
    both_heaps: Statistics,
    rust_heap: Statistics,
    c_heap: Statistics,
    breach: Option<String>,
    #[serde(skip_deserializing)]
    stacks: Vec<JsonStack>,
    along: Vec<(u64, Statistics)>,
}

#[derive(Serialize)]
struct JsonStack {
    allocations: f64,
    bytes: f64,
    stack: Vec<String>,
}

impl From<Row> for JsonRow {
    fn from(row: Row) -> Self {
        let stacks = row.stacks.iter().map(|busy| JsonStack {
            allocations: busy.allocations,
            bytes: busy.bytes,
            stack: busy.stack.iter().map(ToString::to_string).collect(),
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

impl From<JsonRow> for Row {
    fn from(row: JsonRow) -> Self {
        let JsonRow {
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
        let Self { subject, error, has_c_heap, along, rows } = self.clone();
        let operations = rows.into_iter().map(JsonRow::from).collect();
        let json = JsonProfile {
            format: FORMAT,
            subject,
            error,
            c_heap_metered: has_c_heap,
            along,
            operations,
        };
        serde_json::to_string_pretty(&json).expect("a profile is plain data")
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
        let JsonProfile { subject, error, c_heap_metered, along, operations, .. } =
            serde_json::from_str(json)?;
        if operations.is_empty() {
            return Err(serde_json::Error::custom("it holds no operation"));
        }
        let rows = operations.into_iter().map(Row::from).collect();
        Ok(Self { subject, error, has_c_heap: c_heap_metered, along, rows })
    }
}
