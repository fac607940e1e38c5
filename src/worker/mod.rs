//! The subject's side of the socket: this program, started again, in which alone the subject
//! runs. The parent's side is [`subject`](crate::subject).
//!
//! A worker goes through the user's code up to the check that it was started for, and serves
//! there. Each trace runs in a process that is fresh or as good as that, the *runner*. A runner is a fork
//! of the worker from before the subject's first call, or the worker itself where a fork would not be faithful.

mod calls;
pub(crate) mod closed;
mod counts;
pub(crate) mod crash;
pub(crate) mod effort;
pub(crate) mod enter;
mod execute;
pub(crate) mod family;
pub(crate) mod folder;
pub(crate) mod fork;
mod garbage;
pub mod hooks;
pub(crate) mod inherited;
pub(crate) mod invitation;
mod loaded;
pub(crate) mod os;
mod plain;
mod plan;
pub(crate) mod protocol;
pub(crate) mod pulse;
mod runner;
pub(crate) mod serve;
mod settle;
mod shared_memory;
mod tallies;
mod temporary;

pub use calls::Supply;
pub(crate) use calls::{Bundle, Call, Calls, Cross, Declaration, Event, Failure, Returned, Slot};
pub(crate) use enter::last_panic;
pub(crate) use plain::plain_loop;
pub(crate) use protocol::{Job, Purpose, Sample, Tally, Timing, Variant};
pub(crate) use tallies::Tallies;
#[cfg(feature = "cli")]
pub(crate) use {
    counts::{could_pass, newest_examples},
    runner::MOST_MAPPINGS,
};
