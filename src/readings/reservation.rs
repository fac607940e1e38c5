//! Address space whose pages are being touched, one after another.

use serde::{Deserialize, Serialize};

use super::Site;

/// A block, a mapping, or the statics of one library.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reservation {
    pub bytes: u64,
    pub by: Reserver,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Reserver {
    /// With its number in the run.
    Site(u32, Site),
    /// The code before the check.
    Older,
    /// A page that was touched lately, as in [`Address::Native`](super::Address::Native).
    Static { module: String, offset: u64 },
}
