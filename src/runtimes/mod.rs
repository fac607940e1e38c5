//! The built-in runtimes, with a folder for each. tract is linked in. The others are opened at run
//! time, and `native` has what they share. Users see them in [`crate::inference`].

#[cfg(all(test, feature = "cli"))]
mod cure_tests;
#[cfg(feature = "litert")]
mod litert;
#[cfg(feature = "llama-cpp")]
mod llama_cpp;
#[cfg(feature = "_native")]
mod native;
#[cfg(feature = "onnxruntime")]
mod onnxruntime;
#[cfg(feature = "openvino")]
mod openvino;
#[cfg(all(test, feature = "cli"))]
mod repro_tests;
#[cfg(feature = "tract")]
mod tract;
#[cfg(feature = "tvm")]
mod tvm;

#[cfg(feature = "litert")]
pub use litert::LiteRt;
#[cfg(feature = "llama-cpp")]
pub use llama_cpp::LlamaCpp;
#[cfg(feature = "cli")]
pub(crate) use native::locate::python;
#[cfg(feature = "onnxruntime")]
pub use onnxruntime::OnnxRuntime;
#[cfg(feature = "openvino")]
pub use openvino::OpenVino;
#[cfg(feature = "tract")]
pub use tract::Tract;
#[cfg(feature = "tvm")]
pub use tvm::Tvm;
