//! Time as the subject sees it, which a runner can move forward.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How far the wall clock may be ahead. Dates mean something outside the process: a subject that
/// thinks that hours have passed may delete files as old, or take a certificate for expired.
pub(crate) const MOST_WALL_CLOCK_OFFSET: Duration = Duration::from_secs(3 * 60);

/// A length of time on each of the subject's two kinds of clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub monotonic: Duration,
    pub wall: Duration,
}

/// How the subject's clocks are moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClockStep {
    pub per_lap: Span,
    /// How many times as gently as usual. The runner's other moves of the clock shrink with it.
    pub gentleness: u32,
}
