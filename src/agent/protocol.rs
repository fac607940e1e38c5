//! What an agent and the command say to each other.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::meter::Detail;
use crate::readings::{Actor, Change, ClockStep, Clues, Site, SiteScan};

/// It has the name of the command's socket, a password and a [`Role`], with colons between. Any user can
/// reach that kind of socket, so an agent's first bytes are the password.
pub(crate) const VARIABLE: &str = "LEAKPROOF_WATCH";

/// The time between two readings. Each tick is a lap.
pub(crate) const TICK: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It sends a [`Tell`] at each tick, and takes an [`Ask`] in between.
    Watch,
    /// It waits for an [`Order`], and answers each one.
    Check,
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::Watch => "watch",
            Self::Check => "check",
        }
    }
}

/// An agent's first message.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub executable: OsString,
    /// The library or executable whose allocator keeps the meter from the heap, if one does.
    pub other_allocator: Option<String>,
    /// The version of Python that it runs, if the meter cannot read that one's frames.
    pub unknown_python: Option<String>,
    pub is_python: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Tell {
    Tick(Tick),
    /// The answer to [`Ask::Scan`].
    Scanned(Scanned),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tick {
    /// Counted from 1, since the process began or was forked. A late tick skips some.
    pub lap: u32,
    /// Whether the sites were read. In Python that happens only after a collection of garbage.
    pub is_reading: bool,
    /// The sites that appear in `changes` for the first time.
    pub sites: Vec<NewSite>,
    pub changes: Vec<Change>,
    /// The processor time that the program's own threads have used.
    pub work: Duration,
    pub live_bytes: i64,
    /// The size of the whole process, if it was looked up.
    pub resident_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NewSite {
    pub id: u32,
    pub site: Site,
    /// For a site with a stack, the one without that its blocks were drawn from.
    pub sampled_from: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Scanned {
    /// `None` if a thread could not be stopped, or memory could not be read.
    pub scans: Option<Vec<SiteScan>>,
    /// What the newest descriptors are open on.
    pub descriptors: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Ask {
    /// Sample the stacks of these sites, and of no others.
    Stacks(Vec<u32>),
    /// Take a reading, and scan for the blocks that these sites made in lap `since` or later.
    Scan { sites: Vec<u32>, since: u32, names_holders: bool },
}

/// Unless it says otherwise, an order is answered with `()`.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Begin an epoch.
    Begin(Detail),
    StopCounting,
    ActAs(Actor),
    MoveClock(ClockStep),
    Trim,
    /// Collect garbage, and answer with what is [`Live`].
    Collect,
    /// Answered by a [`Reading`]. `is_last` says that the run will be judged at this lap.
    Read {
        lap: u32,
        is_last: bool,
    },
    /// The rest are answered as a worker's requests of these names are.
    Scan {
        sites: Vec<u32>,
        since: u32,
    },
    Holders(Vec<Clues>),
    TidySites,
    BusySites,
    Reservation,
    /// Answered by the usage since the last such order.
    Usage,
    /// Answered by what each descriptor is open on.
    Descriptors,
}

/// What was made in this epoch, and is still there.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Live {
    pub bytes: i64,
    pub blocks: i64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reading {
    /// The sites that appear in `changes` for the first time.
    pub sites: Vec<(u32, Site)>,
    pub changes: Vec<Change>,
    /// The bytes of the pages that have been touched in large blocks, if they were looked at.
    pub touched: Option<i64>,
    pub mappings: usize,
    pub descriptors: usize,
    pub descriptor_limit: usize,
    pub uses_wall_clock: bool,
}
