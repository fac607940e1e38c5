//! OpenVINO, opened at run time.
//!
//! `library`, `model` and `tensor` are the [binding](super::native).

#![allow(unsafe_code)]

mod library;
mod model;
mod tensor;

use std::sync::Arc;

use super::native::locate::Whereabouts;
use super::native::owned;
use super::native::repro::Native;
use super::native::{extension_path, forward_to_binding, runtime_type};
use crate::Api;
use crate::models::repro::{Project, Script};
use crate::models::{Format, Handles, MemorySetting, Result, Runtime};
use library::{Library, Options};
use model::{Compiled, Core, Model, Request};

const WHEREABOUTS: Whereabouts = Whereabouts {
    name: "OpenVINO",
    file: "libopenvino_c.so",
    variable: "OPENVINO_LIBRARY_PATH",
    package: ("openvino", "libs"),
    install: "pip install --no-deps openvino",
    upgrade: Some(
        "wheels before 2024.3 have no C library. Run `pip install --no-deps 'openvino>=2024.3'`, or \
         get an older release with `conda install -c conda-forge \
         libopenvino-{intel-cpu-plugin,ir-frontend,onnx-frontend}=2024.0`",
    ),
};

const MEMORY_SETTINGS: &[MemorySetting] = &[MemorySetting {
    option: ("CPU_RUNTIME_CACHE_CAPACITY", "0"),
    purpose: "turn off the cache of kernels for each shape",
    python: r#"core.set_property("CPU", {"CPU_RUNTIME_CACHE_CAPACITY": "0"})"#,
    c: r#"ov_core_set_property(core, "CPU", "CPU_RUNTIME_CACHE_CAPACITY", "0");"#,
}];

runtime_type! {
    /// [OpenVINO](https://docs.openvino.ai) 2023 to 2026, on the CPU. Needs the `openvino` feature.
    /// By default it uses one thread, which is not pinned, and otherwise has its own defaults.
    ///
    /// `libopenvino_c.so` is opened at run time. It is looked for at [`library`](Self::library),
    /// then `OPENVINO_LIBRARY_PATH`, then in Python's `openvino` package and among the system's
    /// libraries. [`Runtime::with_option`] takes the properties of OpenVINO's CPU device.
    OpenVino
}

impl OpenVino {
    /// A library of operators, which each core is given. Call this once for each. It needs
    /// OpenVINO 2025.2 or later.
    #[must_use]
    pub fn extension(self, library: impl AsRef<std::path::Path>) -> Self {
        let path = extension_path(library.as_ref());
        self.set(model::EXTENSION, &path).expect("the option takes every text without a null")
    }
}

impl Runtime for OpenVino {
    type Model = Model;
    type Session = Request;
    type Tensor = tensor::Tensor;

    const FORMAT: Format = Format::OpenVino;

    forward_to_binding!();

    fn memory_settings(&self) -> &'static [MemorySetting] {
        MEMORY_SETTINGS
    }

    fn declare(self: &Arc<Self>, api: &mut Api, handles: &Handles<Self>) {
        let Handles { model, session, inputs, outputs, .. } = *handles;
        let (core, compiled) = (api.handle::<Core>("core"), api.handle::<Compiled>("compiled"));
        api.crosses_threads(compiled);
        api.crosses_threads(session);

        api.try_create("compile", compiled, model.read(), Model::compile);
        api.try_create("open", session, compiled.parent(), Compiled::open);
        let runtime = Arc::clone(self);
        api.try_create("new_core", core, (), move |()| {
            runtime.opened()?.new_core(&runtime.options)
        });
        api.try_call("read_property", core.read(), Core::read_property);
        api.try_create("compile_on", compiled, (core.parent(), model.read()), |(core, model)| {
            core.compile(model)
        });
        let for_a_run = (session.write(), inputs.read());
        api.try_create("run_async", outputs, for_a_run, |(request, inputs)| {
            request.run_async(&inputs.borrowed())
        });
        api.try_call("load_missing", core.read(), Core::load_missing).may_fail();
        api.try_call("compile_wrong_option", model.read(), Model::compile_wrong_option).may_fail();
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
