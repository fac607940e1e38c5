//! The parent's side of the socket: starting a subject, and driving one trace in it.
//!
//! The search knows a subject only through the trait [`Subject`]. [`Processes`] implements it with
//! workers, and the tests of the search implement it with a script.

mod ending;
pub(crate) mod interrupts;
mod launch;
mod processes;
mod run;
mod timer;
mod turn;
mod watchdog;

use std::time::Duration;

pub(crate) use launch::Workers;
#[cfg(feature = "cli")]
pub(crate) use launch::{kept::Kept, preload::preload};
pub(crate) use processes::Processes;
pub(crate) use run::{Leg, Run, Runs};
pub(crate) use timer::{Clock, FOREVER, SystemClock, Timer};
#[cfg(feature = "cli")]
pub(crate) use turn::in_parent_only;
#[cfg(any(feature = "cli", feature = "ffi"))]
pub(crate) use turn::is_worker;
pub(crate) use turn::{Caller, ParentTurn, Turn, compute_within, take_turn};
pub(crate) use watchdog::Patience;
#[cfg(feature = "cli")]
pub(crate) use watchdog::Spent;

use crate::readings::{Fault, Limit};
use crate::worker::Job;
use crate::worker::closed::EverClosed;
use crate::worker::protocol::{Ready, Reply, Request};

/// Names a run that a subject has started.
pub(crate) type RunId = usize;

/// A way to run traces. Each run but a screen starts from a subject that has made no call yet.
pub(crate) trait Subject {
    /// Starts a run, or fails if that takes longer than `within`.
    fn start(&mut self, job: &Job, patience: Patience, within: Duration) -> Result<RunId, String>;

    /// Each request gets one reply, which is received before the next request is sent.
    fn send(&mut self, run: RunId, request: &Request);

    /// Waits for a moment at most, and returns the position of a run whose reply has come, or
    /// will never come.
    fn poll(&mut self, runs: &[RunId]) -> Option<usize>;

    fn receive(&mut self, run: RunId) -> Result<Reply, Halt>;

    /// Asks a run to reply as soon as the call that it is in returns.
    fn cut(&mut self, run: RunId);

    /// Ends a run at once, whatever it is doing.
    fn end(&mut self, run: RunId);

    /// What its workers say of themselves. That is known once a run has started.
    fn ready(&self) -> Ready;

    /// The libraries that its runs open, allocate in, and close again.
    fn closed_libraries(&self) -> EverClosed {
        EverClosed::default()
    }
}

/// Why a run did not get as far as it was asked.
#[derive(Debug)]
pub(crate) enum Halt {
    /// It has used up its allowance of work. It stopped between two laps.
    Spent,
    /// The wall clock ended it. It may have stopped within a lap, so it can only be torn down.
    Cut,
    Limit(Limit),
    Fault(Fault),
    /// The tool's failure, not the subject's.
    Error(String),
}
