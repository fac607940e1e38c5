//! ONNX Runtime, opened at run time.
//!
//! `table`, `library`, `value` and `session` are the binding. They use nothing of this crate but
//! the host's tensors, since a repro is given a copy of them.

#![allow(unsafe_code)]

mod library;
mod program;
mod session;
mod table;
mod telemetry;
mod value;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::locate::{Lazy, Whereabouts};
use super::repro::{Project, Script};
use super::{Format, Handles, HostTensor, Result, Runtime, TensorInfo};
use crate::Api;
use library::Library;
use session::{Binding, Options, Session};
use value::Value;

const WHEREABOUTS: Whereabouts = Whereabouts {
    name: "ONNX Runtime",
    file: "libonnxruntime.so",
    variable: "ORT_DYLIB_PATH",
    package: ("onnxruntime", "capi"),
    pip_name: "onnxruntime",
};

/// [ONNX Runtime](https://onnxruntime.ai) 1.15 or later, on the CPU. Needs the `onnxruntime` feature.
///
/// The library is opened at run time, with its telemetry off. It is looked for at
/// [`library`](Self::library), then `ORT_DYLIB_PATH`, then in Python's `onnxruntime` package and
/// among the system's libraries.
///
/// To turn the telemetry off, a program with this feature sets `ORT_DISABLE_TELEMETRY=1` in its
/// own environment before `main`. The library is never opened without that.
#[derive(Clone, Debug)]
pub struct OnnxRuntime {
    library: Lazy<Library>,
    options: Options,
}

impl Default for OnnxRuntime {
    fn default() -> Self {
        let options = Options { threads: 1, arena: true, memory_pattern: true };
        Self { library: Lazy::default(), options }
    }
}

impl OnnxRuntime {
    /// With one thread, and otherwise the runtime's own defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The shared library, or the folder that holds it.
    #[must_use]
    pub fn library(self, path: impl Into<PathBuf>) -> Self {
        Self { library: Lazy::at(path.into()), ..self }
    }

    /// The threads that work on one operator. With 0 the runtime chooses.
    #[must_use]
    pub fn threads(mut self, threads: u16) -> Self {
        self.options.threads = threads;
        self
    }

    /// Whether a session keeps freed memory in an arena, which hides the size of a leaked tensor.
    #[must_use]
    pub fn arena(mut self, is_on: bool) -> Self {
        self.options.arena = is_on;
        self
    }

    /// Whether a session keeps a plan of its allocations for each shape of the inputs.
    #[must_use]
    pub fn memory_pattern(mut self, is_on: bool) -> Self {
        self.options.memory_pattern = is_on;
        self
    }

    fn opened(&self) -> Result<&'static Library> {
        self.library.get(&WHEREABOUTS, Library::open)
    }
}

impl Runtime for OnnxRuntime {
    type Model = Session;
    type Session = Session;
    type Tensor = Value;

    const FORMAT: Format = Format::Onnx;
    const MODEL_IS_SESSION: bool = true;

    fn start(&self) -> Result<Option<String>> {
        Ok(Some(format!("ONNX Runtime {}", self.opened()?.version)))
    }

    fn load(&self, path: &Path) -> Result<Session> {
        self.opened()?.load(path, self.options)
    }

    fn load_bytes(&self, bytes: &[u8]) -> Result<Session> {
        self.opened()?.load_bytes(bytes, self.options)
    }

    fn inputs(&self, session: &Session) -> Result<Vec<TensorInfo>> {
        session.inputs()
    }

    fn outputs(&self, session: &Session) -> Result<Vec<TensorInfo>> {
        session.outputs()
    }

    fn open(&self, session: &Session) -> Result<Session> {
        Ok(session.clone())
    }

    fn tensor(&self, host: &HostTensor) -> Result<Value> {
        self.opened()?.tensor(host)
    }

    fn copy_to_host(&self, tensor: &Value) -> Result<HostTensor> {
        tensor.to_host()
    }

    fn copy_from_host(&self, tensor: &mut Value, host: &HostTensor) -> Result<()> {
        tensor.fill(host)
    }

    fn run(&self, session: &mut Session, inputs: &[&Value]) -> Result<Vec<Value>> {
        session.run(inputs)
    }

    fn declare(self: &Arc<Self>, api: &mut Api, handles: &Handles<Self>) {
        let Handles { session, inputs, outputs, .. } = *handles;
        let binding = api.handle::<Binding>("binding");
        api.crosses_threads(session);

        api.try_call("read_metadata", session.read(), Session::read_metadata);
        let runtime = Arc::clone(self);
        api.try_create("borrow_inputs", inputs, inputs.read(), move |from| {
            from.try_map(|tensor| runtime.opened()?.borrowed_tensor(&tensor.to_host()?))
        });
        api.try_create(
            "run_into",
            outputs,
            (session.write(), inputs.read()),
            |(session, inputs)| session.run_into(&inputs.borrowed()),
        );
        api.try_create("new_binding", binding, session.parent(), Session::new_binding);
        api.try_call(
            "bind",
            (binding.write().then("bound"), inputs.read()),
            |(binding, inputs)| binding.bind(&inputs.borrowed()),
        );
        api.try_create("run_binding", outputs, binding.write().when(["bound"]), Binding::run);
        api.call("clear_binding", binding.write().then("new"), Binding::clear);
    }

    fn project(&self, script: &Script<'_>) -> Option<Project> {
        program::project(self, script)
    }
}
