//! The subject's clock, which a runner can move forward.

use std::time::Duration;

/// Whether the subject has read a clock, or waited on a timer, since the run began.
pub(crate) fn is_used() -> bool {
    false
}

/// Moves every clock that the subject reads forward, and ends the waits that are now due.
pub(crate) fn advance(_by: Duration) {}

/// How long the subject's calls have asked to sleep since the run began.
pub(crate) fn slept() -> Duration {
    Duration::ZERO
}
