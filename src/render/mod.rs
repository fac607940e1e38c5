//! The forms of a report. Each takes the typed values of `crate::report`.
//!
//! Names and messages come from models and libraries, so each form escapes every one.

#[cfg(feature = "cli")]
mod containers;
mod finding_text;
#[cfg(feature = "cli")]
mod html;
mod json;
#[cfg(feature = "cli")]
mod json_results;
#[cfg(feature = "cli")]
mod junit;
#[cfg(feature = "cli")]
mod markdown;
#[cfg(feature = "cli")]
mod memory_html;
mod memory_text;
mod names;
mod note_text;
#[cfg(feature = "cli")]
mod page;
#[cfg(feature = "cli")]
mod plot;
#[cfg(feature = "cli")]
mod profile_html;
mod replay_test;
#[cfg(all(test, feature = "cli"))]
mod schema;
mod soak_text;
mod stack_text;
#[cfg(feature = "cli")]
mod summary;
#[cfg(all(test, feature = "cli"))]
mod tests;
mod text;
mod toned;
mod units;
mod watch_text;
mod words;

pub(crate) use finding_text::why_undecided;
#[cfg(feature = "cli")]
pub(crate) use profile_html::{is_profile_page, profile_html};
pub(crate) use stack_text::write_stack;
#[cfg(feature = "cli")]
pub(crate) use toned::{Tone, Toned};
#[cfg(feature = "cli")]
pub(crate) use units::{amount, duration};
pub(crate) use units::{bytes, count, number};
#[cfg(feature = "cli")]
pub(crate) use watch_text::process_name;
pub(crate) use words::{printable, shell_word};

/// A kind of file that the command can write its results to.
#[cfg(feature = "cli")]
pub(crate) struct Renderer<T = crate::report::Results> {
    /// The command's flag, without its dashes.
    pub flag: &'static str,
    pub help: &'static str,
    /// What a message calls such a file, as in "a JSON report".
    pub name: &'static str,
    pub render: fn(&T) -> String,
    /// Whether a file's text is of this kind, from any release. No other file is overwritten.
    pub recognises: fn(&str) -> bool,
}

/// Each of these gets a flag in every subcommand that writes reports.
#[cfg(feature = "cli")]
pub(crate) const RENDERERS: &[Renderer] =
    &[json_results::RENDERER, html::RENDERER, junit::RENDERER, markdown::RENDERER];
