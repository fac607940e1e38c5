//! What a soak measured over time.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Sample {
    pub seconds: f64,
    pub live_bytes: i64,
    pub resident_bytes: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Soak {
    pub laps: u32,
    pub samples: Vec<Sample>,
    /// The resident memory to project to, and the time from the end of the soak until then.
    pub limit_bytes: Option<u64>,
    pub seconds_to_limit: Option<f64>,
    /// Whether live bytes grow steadily, and whether resident memory does.
    pub live_grows: bool,
    pub resident_grows: bool,
    /// What ended it before its time, if something did.
    pub ended_by: Option<String>,
    /// For resident memory that grows while live bytes do not.
    pub cures: Vec<super::Cure>,
}
