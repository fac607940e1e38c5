//! Explains what grows: where it was allocated, whether it is lost, and who holds it.

mod describe;
mod fold;
mod group;
mod symbols;

pub(crate) use describe::describe;
pub(crate) use fold::shorten_path;
pub(crate) use group::groups;
pub(crate) use symbols::Symbols;
