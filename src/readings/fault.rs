//! Crashes, hangs and panics.

use serde::{Deserialize, Serialize};

use super::{Actor, Address};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub cause: Cause,
    /// What was running. `None` between calls.
    pub actor: Option<Actor>,
    pub lap: u32,
    pub message: String,
    /// Where it crashed, innermost first. Empty if that is not known.
    pub stack: Vec<Address>,
}

/// Equal for two occurrences of one fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    /// One corrupted heap can end in any signal, so crashes are not told apart by theirs.
    Crash,
    Hang,
    /// With the place in the source.
    Panic(String),
}
