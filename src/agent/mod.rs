//! The agent: the part of `leakproof watch` that runs inside the watched program.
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
