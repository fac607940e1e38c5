//! Front ends in other languages. Each describes its check as a [`Spec`] in JSON, and hands over
//! the functions that call its operations. Verdicts, shrinking and reports are the engine's.

#[cfg(feature = "ffi")]
mod callbacks;
#[cfg(feature = "ffi")]
mod exports;
mod repro;
mod spec;

#[cfg(feature = "cli")]
pub(crate) use spec::Spec;
