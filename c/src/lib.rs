//! The engine as a shared library. Its functions are in the main crate's `src/ffi/`.
//!
//! A parent only opens the library, which then interposes nothing. A worker preloads it, so that
//! these hooks come before libc's functions.

leakproof::install!();
