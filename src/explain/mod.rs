//! Explains what grows: where it was allocated, whether it is lost, and who holds it.

mod debug_file;
mod describe;
mod fold;
mod group;
mod module;
mod symbols;

pub(crate) use describe::{describe, name_reservation};
pub(crate) use group::groups;
pub(crate) use symbols::Symbols;
