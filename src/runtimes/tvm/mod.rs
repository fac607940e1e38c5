//! Apache TVM's Relax virtual machine, opened at run time.
//!
//! `ffi` and `library` are the [binding](super::native).

#![allow(unsafe_code)]

mod ffi;
mod library;

use std::path::Path;
use std::sync::Arc;

use super::native::locate::Whereabouts;
use super::native::repro::Native;
use super::native::runtime_type;
use crate::Api;
use crate::models::repro::{Project, Script};
use crate::models::{Format, Handles, HostTensor, MemorySetting, Result, Runtime, TensorInfo};
use library::{ALLOCATOR, Library, Module, Options, Tensor, Vm};

const MISSING: &str = "/no/such/module.so";
const WHEREABOUTS: Whereabouts = Whereabouts {
    name: "TVM",
    file: "libtvm_runtime.so",
    variable: "TVM_LIBRARY_PATH",
    package: ("tvm", "lib"),
    install: "pip install apache-tvm",
    upgrade: None,
};

runtime_type! {
    /// [Apache TVM](https://tvm.apache.org), on the function `main` of a compiled Relax module, on the
    /// CPU. Needs the `tvm` feature. By default it uses the pooled allocator, as TVM does.
    ///
    /// `libtvm_runtime.so` is opened at run time. It is looked for at [`library`](Self::library), then
    /// `TVM_LIBRARY_PATH`, then in Python's `tvm` package and among the system's libraries.
    ///
    /// A module does not tell the types or shapes of its inputs. Give each with
    /// [`input`](Self::input), or give its data with
    /// [`Model::input`](crate::inference::Model::input).
    Tvm { inputs: Vec<TensorInfo> }
}

impl Tvm {
    /// Whether a virtual machine uses the pooled allocator, or else the naive one.
    #[must_use]
    pub fn pooled(self, is_pooled: bool) -> Self {
        let allocator = if is_pooled { "pooled" } else { "naive" };
        self.set(ALLOCATOR, allocator).expect("the option takes both values")
    }

    /// The type and shape of the parameter of `main` that has this name.
    #[must_use]
    pub fn input(mut self, input: TensorInfo) -> Self {
        self.inputs.push(input);
        self
    }
}

impl Runtime for Tvm {
    type Model = Module;
    type Session = Vm;
    type Tensor = Tensor;

    const FORMAT: Format = Format::SharedLibrary;

    fn start(&self) -> Result<Option<String>> {
        let [major, minor, patch] = self.opened()?.ffi.version;
        // PERF: the first error reads the program's debug information, which can take a second.
        _ = self.load(Path::new(MISSING));
        Ok(Some(format!("TVM with tvm-ffi {major}.{minor}.{patch}")))
    }

    fn with_option(&self, key: &str, value: &str) -> Result<Self> {
        self.clone().set(key, value)
    }

    fn memory_settings(&self) -> &'static [MemorySetting] {
        &[MemorySetting {
            option: (ALLOCATOR, "naive"),
            purpose: "free each buffer, and keep no pool",
            python: r#"vm = tvm.relax.VirtualMachine(module, tvm.cpu(), memory_cfg="naive")"#,
            c: r#"vm->GetFunction("vm_initialization").value()(kDLCPU, 0, /* kNaive */ 1); // C++"#,
        }]
    }

    fn assume_input(&mut self, input: TensorInfo) {
        self.inputs.push(input);
    }

    fn load(&self, path: &Path) -> Result<Module> {
        self.opened()?.load(path)
    }

    fn load_bytes(&self, _: &[u8]) -> Result<Module> {
        Err("TVM loads a module only from a file".into())
    }

    fn inputs(&self, module: &Module) -> Result<Vec<TensorInfo>> {
        let names = module.parameters()?;
        if let Some(TensorInfo { name, .. }) = self.inputs.iter().find(|i| !names.contains(&i.name))
        {
            return Err(format!("it has no input `{name}`; it has {}", names.join(", ")).into());
        }
        let find = |name: &String| {
            let given = self.inputs.iter().find(|input| input.name == *name).cloned();
            Ok(given.ok_or_else(|| {
                format!(
                    "a module does not tell the type or shape of `{name}`: give it as \
                     --shape '{name}=f32[n,16]', or as --input {name}=FILE.npy"
                )
            })?)
        };
        names.iter().map(find).collect()
    }

    fn outputs(&self, _: &Module) -> Result<Vec<TensorInfo>> {
        Ok(Vec::new())
    }

    fn open(&self, module: &Module) -> Result<Vm> {
        module.open(&self.options)
    }

    fn tensor(&self, host: &HostTensor) -> Result<Tensor> {
        self.opened()?.tensor(host)
    }

    fn copy_to_host(&self, tensor: &Tensor) -> Result<HostTensor> {
        tensor.to_host()
    }

    fn copy_from_host(&self, tensor: &mut Tensor, host: &HostTensor) -> Result<()> {
        tensor.fill(host)
    }

    fn copy(&self, to: &mut Tensor, from: &Tensor) -> Result<()> {
        to.copy_from(from)
    }

    fn run(&self, vm: &mut Vm, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        vm.run(inputs)
    }

    fn declare(self: &Arc<Self>, api: &mut Api, handles: &Handles<Self>) {
        let tvm = Arc::clone(self);
        api.try_create("open", handles.session, handles.model.parent(), move |m| tvm.open(m));
        let tvm = Arc::clone(self);
        let load_missing = move |()| tvm.load(Path::new(MISSING)).map(drop);
        api.try_call("load_missing", (), load_missing).may_fail();
        let find_missing = |module: &Module| module.function(c"no_such_function").map(drop);
        api.try_call("find_missing", handles.model.read(), find_missing).may_fail();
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
