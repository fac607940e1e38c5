//! From the flags to a model on one of the built-in runtimes.

use std::fmt::Write;
use std::path::Path;

use super::arguments::{Allocator, ModelOptions, RuntimeName};
use super::npy;
use crate::inference::{LiteRt, LlamaCpp, Model, OnnxRuntime, OpenVino, Runtime, Tract, Tvm};

const EMBEDDED_NAME: &str = "embedded-mlp.onnx";
const EMBEDDED_MODEL: &[u8] = include_bytes!("../../models/mlp.onnx");

/// Something to do with a model, whatever its runtime.
pub trait Task {
    type Output;

    fn run<R: Runtime>(self, model: Model<R>) -> Self::Output;
}

impl ModelOptions {
    /// Refuses a flag that the runtime would pass over.
    pub fn validate(&self) -> Result<(), String> {
        let (onnxruntime, tvm) =
            (self.runtime == RuntimeName::Onnxruntime, self.runtime == RuntimeName::Tvm);
        let misplaced = [
            (
                "--library",
                self.library.is_some() && self.runtime == RuntimeName::Tract,
                "onnxruntime or tvm",
            ),
            ("--threads", self.threads.is_some() && !onnxruntime, "onnxruntime"),
            ("--no-arena", self.no_arena && !onnxruntime, "onnxruntime"),
            ("--no-memory-pattern", self.no_memory_pattern && !onnxruntime, "onnxruntime"),
            ("--shape", !self.shapes.is_empty() && !tvm, "tvm"),
            ("--allocator", self.allocator.is_some() && !tvm, "tvm"),
        ];
        let first = misplaced.into_iter().find(|(_, is_misplaced, _)| *is_misplaced);
        first.map_or(Ok(()), |(flag, _, runtime)| Err(format!("{flag} needs --runtime {runtime}")))
    }

    /// With no path, the embedded model.
    pub fn with_model<T: Task>(&self, path: Option<&Path>, task: T) -> Result<T::Output, String> {
        self.validate()?;
        Ok(match self.runtime {
            RuntimeName::Tract => task.run(self.model(Tract, path)?),
            RuntimeName::Onnxruntime => {
                let runtime = OnnxRuntime::new()
                    .arena(!self.no_arena)
                    .memory_pattern(!self.no_memory_pattern);
                let runtime = self.threads.into_iter().fold(runtime, OnnxRuntime::threads);
                task.run(self.model(self.library.iter().fold(runtime, OnnxRuntime::library), path)?)
            }
            RuntimeName::Litert => task
                .run(self.model(self.library.iter().fold(LiteRt::new(), LiteRt::library), path)?),
            RuntimeName::Openvino => task.run(
                self.model(self.library.iter().fold(OpenVino::new(), OpenVino::library), path)?,
            ),
            RuntimeName::LlamaCpp => task.run(
                self.model(self.library.iter().fold(LlamaCpp::new(), LlamaCpp::library), path)?,
            ),
            RuntimeName::Tvm => {
                let path =
                    path.ok_or("TVM has no embedded model: give the path of a compiled module")?;
                let runtime = Tvm::new().pooled(self.allocator != Some(Allocator::Naive));
                let runtime =
                    self.shapes.iter().map(|(_, info)| info.clone()).fold(runtime, Tvm::input);
                task.run(self.model(self.library.iter().fold(runtime, Tvm::library), Some(path))?)
            }
        })
    }

    fn model<R: Runtime>(&self, mut runtime: R, path: Option<&Path>) -> Result<Model<R>, String> {
        for (key, value) in &self.options {
            runtime = runtime.with_option(key, value).map_err(|why| why.to_string())?;
        }
        let mut model = match path {
            Some(path) => Model::file(runtime, path),
            None => Model::bytes(runtime, EMBEDDED_NAME, EMBEDDED_MODEL),
        };
        for (name, path) in &self.inputs {
            let data = npy::read(path)
                .map_err(|why| format!("the input {} cannot be read: {why}", path.display()))?;
            model = model.input(name, data);
        }
        Ok(self.dims.iter().fold(model, |model, (name, sizes)| model.dim(name, sizes.clone())))
    }
}

/// What `--version` prints.
pub fn versions() -> String {
    let mut text = format!("leakproof {}\n", env!("CARGO_PKG_VERSION"));
    for version in [Tract.start(), OnnxRuntime::new().start(), Tvm::new().start()] {
        let line = version.map_or_else(|why| why.to_string(), Option::unwrap_or_default);
        _ = writeln!(text, "  {line}");
    }
    text
}
