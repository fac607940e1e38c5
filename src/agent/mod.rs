//! The agent: the part of the command that runs inside a watched program, or a server.
//!
//! `build.rs` makes a small shared library of it, with `library.rs` as its root. The command has
//! only the protocol.

#[cfg(all(c_hooks, feature = "ffi"))]
#[cfg_attr(not(feature = "agent"), allow(dead_code))]
mod inside;
#[cfg_attr(not(feature = "agent"), allow(dead_code))]
pub(crate) mod protocol;

#[cfg(feature = "agent")]
pub(crate) use inside::start;
