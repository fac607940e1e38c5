//! ONNX Runtime, opened at run time.
//!
//! `table`, `library`, `options`, `value`, `containers` and `session` are the [binding](super::native).

#![allow(unsafe_code)]

mod containers;
mod cures;
mod library;
mod options;
mod session;
mod table;
mod telemetry;
mod value;

use std::sync::Arc;

use super::native::locate::Whereabouts;
use super::native::owned;
use super::native::repro::Native;
use super::native::{extension_path, forward_to_binding, runtime_type};
use crate::Api;
use crate::models::repro::{Project, Script};
use crate::models::{Format, Handles, MemorySetting, Result, Runtime, TensorInfo};
use library::{Library, Options};
use session::{Binding, Session};
use value::Value;

const WHEREABOUTS: Whereabouts = Whereabouts {
    name: "ONNX Runtime",
    file: "libonnxruntime.so",
    variable: "ORT_DYLIB_PATH",
    package: ("onnxruntime", "capi"),
    install: "pip install onnxruntime",
    upgrade: Some(
        "wheels before 1.19 have no C library. Run `pip install 'onnxruntime>=1.19'`, or get an \
         older release with `conda install -c conda-forge onnxruntime-cpp=1.16`",
    ),
};

runtime_type! {
    /// [ONNX Runtime](https://onnxruntime.ai) 1.15 or later, on the CPU. Needs the `onnxruntime`
    /// feature. By default it uses one thread, and otherwise has its own defaults.
    ///
    /// The library is opened at run time, with its telemetry off. It is looked for at
    /// [`library`](Self::library), then `ORT_DYLIB_PATH`, then in Python's `onnxruntime` package and
    /// among the system's libraries.
    ///
    /// To turn the telemetry off, a program with this feature sets `ORT_DISABLE_TELEMETRY=1` in its
    /// own environment before `main`. The library is never opened without that.
    OnnxRuntime
}

impl OnnxRuntime {
    /// The threads that work on one operator. With 0 the runtime chooses.
    #[must_use]
    pub fn threads(self, threads: u16) -> Self {
        self.set_valid(options::THREADS, threads)
    }

    /// Whether a session keeps freed memory in an arena, which hides the size of a leaked tensor.
    #[must_use]
    pub fn arena(self, is_on: bool) -> Self {
        self.set_valid(options::ARENA, is_on)
    }

    /// Whether a session keeps a plan of its allocations for each shape of the inputs.
    #[must_use]
    pub fn memory_pattern(self, is_on: bool) -> Self {
        self.set_valid(options::MEMORY_PATTERN, is_on)
    }

    /// A library of custom operators, which each session is given. Call this once for each.
    #[must_use]
    pub fn extension(self, library: impl AsRef<std::path::Path>) -> Self {
        self.set_valid(options::EXTENSION, extension_path(library.as_ref()))
    }

    fn set_valid(self, key: &str, value: impl ToString) -> Self {
        self.set(key, &value.to_string()).expect("the option takes every value of this type")
    }
}

impl Runtime for OnnxRuntime {
    type Model = Session;
    type Session = Session;
    type Tensor = Value;

    const FORMAT: Format = Format::Onnx;
    const MODEL_IS_SESSION: bool = true;
    const TAKES_CONTAINERS: bool = true;

    forward_to_binding!(Options::vet);

    fn memory_settings(&self) -> &'static [MemorySetting] {
        cures::MEMORY_SETTINGS
    }

    fn with_setting(&self, setting: &MemorySetting) -> Result<(Self, Option<String>)> {
        let (key, value) = setting.option;
        let excluded = cures::excluded_by(key);
        let mut kept = self.given.iter().filter(|it| excluded.is_none_or(|(key, _)| it.0 != key));
        let mut bare = Self { library: self.library.clone(), ..Self::default() };
        bare.options.with_data.clone_from(&self.options.with_data);
        let runtime = kept.try_fold(bare, |runtime, (key, value)| runtime.set(key, value))?;
        Ok((runtime.set(key, value)?, excluded.map(|(key, value)| format!("{key}={value}"))))
    }

    fn assume_input(&mut self, input: TensorInfo) {
        self.options.with_data.insert(input.name);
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
        let native = Native {
            whereabouts: &WHEREABOUTS,
            library: self.library.path.as_deref(),
            binding: &[("runtime.h", include_str!("runtime.h"))],
            settings: self.options.in_c(),
        };
        native.project(script)
    }
}
