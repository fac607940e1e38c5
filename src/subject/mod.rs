//! The parent's side of the socket.

mod ending;
pub(crate) mod interrupts;
mod launch;
mod run;
mod turn;
mod watchdog;

pub(crate) use launch::Workers;
pub(crate) use run::{Halt, Run};
pub(crate) use turn::{ParentTurn, Turn, compute, take_turn};
pub(crate) use watchdog::Patience;
