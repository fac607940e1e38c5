//! Front ends in other languages. Python describes its check as a [`Spec`] in JSON, and C builds
//! one call by call. Each hands over the functions that call its operations. Verdicts, shrinking and
//! reports are the engine's.

#[cfg(all(c_hooks, feature = "ffi"))]
mod c;
#[cfg(feature = "ffi")]
mod callbacks;
#[cfg(feature = "ffi")]
mod exports;
mod repro;
mod spec;

#[cfg(feature = "cli")]
pub(crate) use spec::Spec;
