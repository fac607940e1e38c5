//! The root of the library that the command preloads into a watched program, or a server.
//!
//! It is the meter and the agent, without the rest of the engine. So it builds in a fraction of the
//! time, and adds little to each process that a program starts.

// These modules are shared with the main crate, which uses more of them, and is the one that is linted.
#![allow(dead_code, unused_imports, unexpected_cfgs)]

#[path = "mod.rs"]
mod agent;
#[path = "../install.rs"]
mod install;
#[path = "../meter/mod.rs"]
mod meter;
#[path = "../readings/mod.rs"]
mod readings;
#[path = "../wire.rs"]
mod wire;

mod __private {
    pub use crate::meter::{c_heap, interposed};
}

__heap_and_clock_hooks!();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = agent::start;
