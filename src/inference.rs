//! Checks for inference runtimes: implement [`Runtime`], and get the standard operations, valid
//! inputs made from the model's signature, and the error paths.
//!
//! ```
//! # #[cfg(feature = "tract")]
//! # fn main() {
//! use leakproof::Check;
//! use leakproof::inference::{Model, Tract};
//!
//! let model = Model::file(Tract, "models/mlp.onnx").dim("n", 1..=64);
//! Check::new().cases(16).laps(64).run_model(model).assert_clean();
//! # }
//! # #[cfg(not(feature = "tract"))]
//! # fn main() {}
//! # leakproof::install!();
//! ```

pub use crate::models::{
    Dim, Element, Format, Handles, HostTensor, Inputs, Model, Result, Runtime, TensorInfo,
};
#[cfg(feature = "litert")]
pub use crate::runtimes::LiteRt;
#[cfg(feature = "llama-cpp")]
pub use crate::runtimes::LlamaCpp;
#[cfg(feature = "onnxruntime")]
pub use crate::runtimes::OnnxRuntime;
#[cfg(feature = "openvino")]
pub use crate::runtimes::OpenVino;
#[cfg(feature = "tract")]
pub use crate::runtimes::Tract;
#[cfg(feature = "tvm")]
pub use crate::runtimes::Tvm;
