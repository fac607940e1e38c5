//! The forms of a report.

mod finding_text;
pub(crate) mod json;
mod names;
mod text;
mod units;

pub(crate) use finding_text::write_stack;
pub use text::printable;
pub(crate) use units::sparkline;
pub use units::{bytes, count, number};
