//! How a program finds out whether its laps show the fault, in any language.

use std::time::Duration;

use super::Script;
use crate::Kind;
use crate::readings::Resource;

const MOST_LAPS: u32 = 4096;

pub(crate) struct Watch {
    /// The function that runs the laps and judges them: `grows`, `keeps` or `repeat`.
    pub watcher: &'static str,
    pub laps: u32,
    pub limit_bytes: u64,
    pub call_limit: Duration,
    /// Whether the fault is that a call returns an error.
    pub is_exhausted: bool,
    /// Whether it is resident memory that grows, and not the heap.
    pub is_resident: bool,
}

impl Watch {
    pub fn new(&Script { finding, call_timeout, .. }: &Script<'_>) -> Self {
        let (watcher, laps) = match (&finding.growth, finding.retention) {
            (Some(growth), _) => ("grows", growth.laps.clamp(16, MOST_LAPS)),
            (_, Some(retention)) => ("keeps", retention.retained_laps),
            _ => {
                ("repeat", MOST_LAPS.max(finding.failing_from_lap().unwrap_or(0).saturating_mul(2)))
            }
        };
        Self {
            watcher,
            laps,
            limit_bytes: finding.retention.map_or(0, |retention| retention.limit_bytes),
            // Only a hang is about time.
            call_limit: match finding.kind {
                Kind::Hang => call_timeout,
                _ => Duration::from_secs(300),
            },
            is_exhausted: finding.kind == Kind::Exhausted,
            is_resident: finding.growth.iter().any(|it| it.resource.is(Resource::Resident)),
        }
    }

    pub fn shows(&self) -> &'static str {
        match self.watcher {
            "grows" => "growing memory",
            "keeps" => "memory that is kept between calls",
            _ => "a failure",
        }
    }

    /// What grows, in words.
    pub fn measured(&self) -> &'static str {
        if self.is_resident { "resident memory" } else { "the heap" }
    }
}
