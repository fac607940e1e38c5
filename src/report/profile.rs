//! A profile, as it is laid out in JSON and in a baseline.

use serde::{Deserialize, Serialize};

use super::Frame;

#[derive(Serialize, Deserialize)]
pub(crate) struct ProfileRecord {
    pub format: u32,
    pub subject: String,
    pub error: Option<String>,
    pub c_heap_metered: bool,
    pub along: Option<String>,
    pub operations: Vec<RowRecord>,
}

/// The plain figures are the medians of `both_heaps`, and are not read back.
#[derive(Serialize, Deserialize)]
pub(crate) struct RowRecord {
    pub name: String,
    #[serde(skip_deserializing)]
    pub allocations: i64,
    #[serde(skip_deserializing)]
    pub bytes: i64,
    #[serde(skip_deserializing)]
    pub peak_bytes: i64,
    #[serde(skip_deserializing)]
    pub retained_bytes: i64,
    #[serde(skip_deserializing)]
    pub first_call_allocations: i64,
    pub samples: usize,
    pub trace: String,
    pub both_heaps: Statistics,
    pub rust_heap: Statistics,
    pub c_heap: Statistics,
    pub breach: Option<String>,
    #[serde(skip_deserializing)]
    pub stacks: Vec<StackRecord>,
    pub along: Vec<(u64, Statistics)>,
}

#[derive(Serialize)]
pub(crate) struct StackRecord {
    pub allocations: f64,
    pub bytes: f64,
    #[serde(serialize_with = "super::stacks::as_lines")]
    pub stack: Vec<Frame>,
}

/// One figure over the warm calls, and in the very first call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spread {
    pub median: i64,
    pub min: i64,
    pub max: i64,
    pub first_call: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Statistics {
    pub allocations: Spread,
    pub bytes: Spread,
    pub peak_bytes: Spread,
    pub retained_bytes: Spread,
}
