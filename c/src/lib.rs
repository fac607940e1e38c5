//! The engine as a shared library. Its functions are in the main crate's `src/ffi/`.
//!
//! These hooks must come before libc's functions. So a C or C++ program is linked with the library,
//! and a worker of Python's preloads it. Python's parent only opens it, which interposes nothing.

leakproof::install!();
