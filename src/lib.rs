//! Finds memory leaks in inference APIs, and shrinks each to a minimal trace of calls.
//!
//! You declare an API's create, copy, run and destroy operations. leakproof generates sequences
//! of them, repeats each in a process of its own while it counts the Rust heap, the C heap,
//! mappings, descriptors, threads and files, and reports whatever keeps growing: the shortest trace, the
//! allocating stack, and whether the memory is lost or who holds it.
//!
//! # A first check
//!
//! ```
//! # struct Model;
//! # struct Session;
//! # struct Tensor(Vec<f32>);
//! # impl Model {
//! #     fn load(_: &str) -> Result<Model, String> { Ok(Model) }
//! #     fn parse(_: &[u8]) -> Result<Model, String> { Err("not a model".into()) }
//! #     fn session(&self) -> Session { Session }
//! # }
//! # impl Session { fn run(&mut self, x: &Tensor) -> Tensor { Tensor(x.0.clone()) } }
//! # impl Tensor {
//! #     fn zeros(n: usize) -> Tensor { Tensor(vec![0.0; n]) }
//! #     fn copy_from(&mut self, from: &Tensor) { self.0.clone_from(&from.0) }
//! # }
//! use leakproof::arg;
//!
//! leakproof::install!(); // once per test binary
//!
//! # fn main() {
//! leakproof::check(|api| {
//!     let model = api.handle::<Model>("model");
//!     let session = api.handle::<Session>("session");
//!     let tensor = api.handle::<Tensor>("tensor");
//!
//!     api.create("load", model, (), |()| Model::load("mlp.onnx"));
//!     api.create("open", session, model.read(), |m| m.session());
//!     api.create("zeros", tensor, arg("batch", 1..=64usize), |n| Tensor::zeros(n));
//!     api.call("copy", (tensor.write(), tensor.read()), |(to, from)| to.copy_from(from));
//!     api.create("run", tensor, (session.write(), tensor.read()), |(s, x)| s.run(x));
//!     api.create("load_garbage", model, (), |()| Model::parse(b"junk")).may_fail();
//! });
//! # }
//! ```
//!
//! It works in a `#[test]`, under nextest, in a doctest and in `main`. The subject runs in
//! *workers*, which are this executable started again, so **the code before a check runs again in
//! each worker**.
//!
//! # Where to go next
//!
//! | To | See |
//! |---|---|
//! | declare handles, operations and gauges | [`Api`], [`Handle`], [`arg`] |
//! | check code that is already written | [`assert_no_leaks`] |
//! | change settings, or get a [`Report`] in place of a panic | [`Check`] |
//! | live with a leak that is not yours | [`Allowance`] |
//! | see what each call allocates, and keep it from creeping up | [`profile`](fn@profile), [`Operation`] |
//! | check a model, or a whole runtime | [`inference`] |
//! | use your own allocator, or a sanitizer | [`install!`] |
//!
//! # What it cannot see
//!
//! A leak inside memory that was all touched beforehand, until that runs out or asks the system
//! for more; device memory without a [gauge](Api::gauge); and a leak rarer than about one call in
//! 500. Outside Linux with glibc, only the Rust heap is metered.

#![deny(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations, clippy::undocumented_unsafe_blocks)]

#[cfg(not(unix))]
compile_error!(
    "leakproof needs a Unix system; depend on it under `[target.'cfg(unix)'.dev-dependencies]`"
);

#[cfg(any(feature = "cli", feature = "ffi"))]
mod agent;
mod allow;
mod api;
#[cfg(feature = "criterion")]
pub mod bench;
mod check;
#[cfg(feature = "cli")]
mod command;
mod explain;
#[cfg(any(feature = "cli", feature = "ffi"))]
mod ffi;
mod front_end;
mod identity;
pub mod inference;
mod install;
mod meter;
mod models;
mod plan;
mod profile;
#[cfg(feature = "cli")]
mod program;
mod random;
mod readings;
mod render;
mod report;
#[cfg(feature = "cli")]
mod requests;
mod runtimes;
mod schema;
mod search;
#[cfg(feature = "cli")]
mod server;
mod settings;
mod subject;
mod text_file;
mod trace;
mod verdict;
#[cfg(feature = "cli")]
mod watch;
mod wire;
mod worker;

pub use allow::Allowance;
pub use api::{Api, Handle, Operation, arg};
pub use check::{Check, assert_no_leaks, check};
pub use profile::{Comparison, Profile, profile};
pub use report::{Finding, Frame, Kind, Outcome, Reachability, Report};

/// The types and traits behind an operation's inputs and results. You seldom need to name them.
pub mod signature {
    pub use crate::api::{
        Arg, Called, Created, Inputs, Once, Read, Several, Take, TakeIfOk, Write,
    };
}

/// Compiles and runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/getting-started.md")]
#[doc = include_str!("../docs/declaring.md")]
#[doc = include_str!("../docs/reading-a-finding.md")]
#[doc = include_str!("../docs/profiles.md")]
struct Manual;

/// For the `leakproof` executable. No part of the public API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use command::main as __command;

/// For `install!` and the tests. No part of the public API.
#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
