//! From the flags to a model on one of the built-in runtimes.

use std::fmt::Write;
use std::path::Path;

use clap::ValueEnum;

use super::arguments::{Allocator, ModelOptions, RuntimeName};
use super::{copies, npy};
use crate::inference::{
    Format, LiteRt, LlamaCpp, Model, OnnxRuntime, OpenVino, Runtime, Tract, Tvm,
};
use crate::models::has_extension;

const EMBEDDED_NAME: &str = "embedded-mlp.onnx";
const EMBEDDED_MODEL: &[u8] = include_bytes!("../../models/mlp.onnx");

/// Something to do with a model, whatever its runtime.
pub trait Task {
    type Output;

    fn run<R: Runtime>(self, model: Model<R>) -> Self::Output;
}

/// Evaluates `$body` with `$runtime` as the runtime of this name, set up by the flags.
macro_rules! with_runtime {
    ($name:expr, $flags:expr, |$runtime:ident| $body:expr) => {{
        let flags: &ModelOptions = $flags;
        let library = flags.library.iter();
        match $name {
            RuntimeName::Tract => {
                let $runtime = Tract;
                $body
            }
            RuntimeName::Onnxruntime => {
                let $runtime = library.fold(flags.onnxruntime(), OnnxRuntime::library);
                $body
            }
            RuntimeName::Tvm => {
                let $runtime = library.fold(flags.tvm(), Tvm::library);
                $body
            }
            RuntimeName::Litert => {
                let $runtime = library.fold(LiteRt::new(), LiteRt::library);
                $body
            }
            RuntimeName::Openvino => {
                let extended = flags.extensions.iter().fold(OpenVino::new(), OpenVino::extension);
                let $runtime = library.fold(extended, OpenVino::library);
                $body
            }
            RuntimeName::LlamaCpp => {
                let $runtime = library.fold(LlamaCpp::new(), LlamaCpp::library);
                $body
            }
        }
    }};
}

impl RuntimeName {
    /// The extensions of the files that it reads, and how the name of its library begins.
    fn files(self) -> (&'static [&'static str], Option<&'static str>) {
        match self {
            Self::Tract => (&["onnx"], None),
            Self::Onnxruntime => (&["onnx", "ort"], Some("libonnxruntime")),
            Self::Tvm => (&["so"], Some("libtvm_runtime")),
            Self::Litert => (&["tflite"], Some("libLiteRt")),
            Self::Openvino => (&["onnx", "xml", "tflite"], Some("libopenvino")),
            Self::LlamaCpp => (&["gguf"], Some("libllama")),
        }
    }

    pub fn extensions(self) -> &'static [&'static str] {
        self.files().0
    }

    /// The one runtime whose library this is, or is in this folder.
    fn of_library(library: &Path) -> Option<Self> {
        let inside = std::fs::read_dir(library).into_iter().flatten().flatten();
        let names: Vec<_> = inside
            .map(|entry| entry.file_name())
            .chain(library.file_name().map(Into::into))
            .collect();
        let is_there =
            |start: &str| names.iter().any(|name| name.to_string_lossy().starts_with(start));
        let mut found =
            Self::value_variants().iter().filter(|it| it.files().1.is_some_and(is_there));
        found.next().copied().filter(|_| found.next().is_none())
    }

    /// The first runtime that reads files with this one's extension.
    fn of_model(path: &Path) -> Option<Self> {
        let reads = |runtime: &Self| {
            runtime.extensions().iter().any(|extension| has_extension(path, extension))
                && (*runtime != Self::Tvm || Format::SharedLibrary.vet(path).is_ok())
        };
        Self::value_variants().iter().copied().find(reads)
    }
}

impl ModelOptions {
    /// The runtime that the flags choose, whatever the model.
    pub fn chosen_runtime(&self) -> Option<RuntimeName> {
        self.runtime.or_else(|| RuntimeName::of_library(self.library.as_ref()?))
    }

    /// The files that these flags name, all of which are read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let inputs = self.inputs.iter().map(|(_, path)| path);
        let libraries = self.library.iter().chain(&self.extensions);
        inputs.chain(&self.requests).chain(&self.config).chain(libraries).map(AsRef::as_ref)
    }

    fn runtime_for(&self, path: Option<&Path>) -> RuntimeName {
        self.chosen_runtime().or_else(|| RuntimeName::of_model(path?)).unwrap_or(RuntimeName::Tract)
    }

    /// Refuses a flag that the model's runtime would pass over. The error has that flag's name and
    /// key, such as `option` and `enable_mem_pattern`, and a message.
    pub fn validate(
        &self,
        path: Option<&Path>,
    ) -> Result<(), ((&'static str, Option<&str>), String)> {
        let name = self.runtime_for(path);
        let (onnxruntime, tvm) = (name == RuntimeName::Onnxruntime, name == RuntimeName::Tvm);
        let misplaced = [
            (
                "library",
                self.library.is_some() && name == RuntimeName::Tract,
                "onnxruntime, or another that has a library",
            ),
            (
                "extension",
                !self.extensions.is_empty() && !onnxruntime && name != RuntimeName::Openvino,
                "onnxruntime or openvino",
            ),
            ("threads", self.threads.is_some() && !onnxruntime, "onnxruntime"),
            ("no-arena", self.no_arena && !onnxruntime, "onnxruntime"),
            ("no-memory-pattern", self.no_memory_pattern && !onnxruntime, "onnxruntime"),
            ("shape", !self.shapes.is_empty() && !tvm, "tvm"),
            ("allocator", self.allocator.is_some() && !tvm, "tvm"),
        ];
        if let Some((flag, _, runtime)) = misplaced.into_iter().find(|it| it.1) {
            return Err(((flag, None), format!("--{flag} needs --runtime {runtime}")));
        }
        if let Some(missing) = self.extensions.iter().find(|path| !path.is_file()) {
            return Err((
                ("extension", None),
                format!("there is no extension at {}", missing.display()),
            ));
        }
        self.options.iter().try_for_each(|(key, value)| {
            with_runtime!(name, self, |runtime| runtime.with_option(key, value).map(drop))
                .map_err(|why| (("option", Some(key.as_str())), why.to_string()))
        })
    }

    /// With no path, the embedded model.
    pub fn with_model<T: Task>(&self, path: Option<&Path>, task: T) -> Result<T::Output, String> {
        let name = self.runtime_for(path);
        if path.is_none() && !name.extensions().contains(&"onnx") {
            let name = if name == RuntimeName::Tvm { "TVM" } else { "this runtime" };
            return Err(format!("{name} has no embedded model: give the path of one"));
        }
        Ok(with_runtime!(name, self, |runtime| task.run(self.model(runtime, path)?)))
    }

    fn onnxruntime(&self) -> OnnxRuntime {
        let runtime = self.threads.into_iter().fold(OnnxRuntime::new(), OnnxRuntime::threads);
        let runtime = self.extensions.iter().fold(runtime, OnnxRuntime::extension);
        let runtime = if self.no_arena { runtime.arena(false) } else { runtime };
        if self.no_memory_pattern { runtime.memory_pattern(false) } else { runtime }
    }

    fn tvm(&self) -> Tvm {
        let runtime =
            self.allocator.iter().map(|it| *it == Allocator::Pooled).fold(Tvm::new(), Tvm::pooled);
        self.shapes.iter().map(|(_, info)| info.clone()).fold(runtime, Tvm::input)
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
        if let Some(path) = &self.requests {
            model = model.requests(copies::of_requests(path)?);
        }
        Ok(self.dims.iter().fold(model, |model, (name, sizes)| model.dim(name, sizes.clone())))
    }
}

/// What `--version` prints.
pub fn versions() -> String {
    let mut text = format!("leakproof {}\n", env!("CARGO_PKG_VERSION"));
    for name in RuntimeName::value_variants() {
        let version = with_runtime!(name, &ModelOptions::default(), |runtime| runtime.start());
        let line = version.map_or_else(|why| why.to_string(), Option::unwrap_or_default);
        _ = writeln!(text, "  {line}");
    }
    text
}
