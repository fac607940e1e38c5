//! The way to a run: a core reads a model and compiles it, and a request runs the compiled model.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::{Arc, OnceLock};

use super::library::{Library, Object, Status, Text, copied};
use super::owned::Owned;
use super::tensor::Tensor;
use crate::models::repro::c::literal;
use crate::models::{Dim, Result, TensorInfo};

pub const EXTENSION: &str = "extension";
const CPU: Text = c"CPU".as_ptr();

/// With one thread, an allocation has the same stack in every run. Several workers run at once, and
/// with pinning each would put its thread on the same processor.
const DEFAULTS: [(&CStr, &CStr); 2] =
    [(c"INFERENCE_NUM_THREADS", c"1"), (c"ENABLE_CPU_PINNING", c"NO")];

/// Properties of the CPU device. OpenVINO judges them when a core is made.
#[derive(Clone, Debug, Default)]
pub struct Options {
    properties: Vec<(CString, CString)>,
    extensions: Vec<CString>,
    /// The core for `load` and `load_bytes`, as most programs have one for all their models.
    shared: OnceLock<Core>,
}

impl Options {
    /// With the defaults, which come first.
    fn all_properties(&self) -> impl Iterator<Item = (&CStr, &CStr)> {
        DEFAULTS.into_iter().chain(self.properties.iter().map(|(key, value)| (&**key, &**value)))
    }

    /// The same settings, as statements for a repro.
    pub fn in_c(&self) -> Vec<String> {
        let set = |(key, value): (&CStr, &CStr)| {
            let [key, value] = [key, value].map(|it| literal(it.to_bytes()));
            format!("CALL(ov_core_set_property(options, \"CPU\", {key}, {value}));")
        };
        let add = |path: &CString| {
            format!("CALL(NEWER(ov_core_add_extension)(options, {}));", literal(path.as_bytes()))
        };
        self.all_properties().map(set).chain(self.extensions.iter().map(add)).collect()
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        // The C API would take the text of this one property for a pair of functions.
        let is_text = key != "CACHE_ENCRYPTION_CALLBACKS";
        let (Ok(name), Ok(value), true) = (CString::new(key), CString::new(value), is_text) else {
            return Err(format!("the option `{key}` cannot be given as this text").into());
        };
        match key {
            EXTENSION => self.extensions.push(value),
            _ => self.properties.push((name, value)),
        }
        self.shared.take();
        Ok(())
    }
}

/// A clone is the same core.
#[derive(Clone, Debug)]
pub struct Core(&'static Library, Arc<Owned>);

// Fields are dropped in order, so each of these is freed before the object that made it.

#[derive(Debug)]
pub struct Model(Owned, Core);

/// A clone is the same compiled model.
#[derive(Clone, Debug)]
pub struct Compiled(Arc<Owned>, Core);

/// The flag says that it is for finding out which inputs the model takes.
#[derive(Debug)]
pub struct Request(Owned, Compiled, bool);

impl Library {
    pub fn new_core(&'static self, options: &Options) -> Result<Core> {
        // SAFETY: it only writes its result.
        let object = self.get(|out| unsafe { (self.ov.core_create)(out) })?;
        // SAFETY: the object is new, and this is the function that releases it.
        let core = Core(self, Arc::new(unsafe { Owned::new(object, self.ov.core_free) }));
        // This loads the device's plugin. Without one, a core would take any property unchecked.
        core.read_property().map_err(|why| format!("OpenVINO has no CPU device: {why}"))?;
        for (key, value) in options.all_properties() {
            let set = self.ov.core_set_property;
            // SAFETY: the core is live, and the function takes one key and its value, as strings.
            self.check(unsafe { set(object, CPU, key.as_ptr(), value.as_ptr()) })
                .map_err(|why| format!("OpenVINO refuses the option {key:?}={value:?}: {why}"))?;
        }
        for path in &options.extensions {
            let add = self.add_extension.ok_or("an extension needs OpenVINO 2025.2 or later")?;
            // SAFETY: the core is live, and the path is a C string.
            self.check(unsafe { add(object, path.as_ptr()) })
                .map_err(|why| format!("the extension cannot be loaded: {why}"))?;
        }
        Ok(core)
    }

    fn shared_core<'a>(&'static self, options: &'a Options) -> Result<&'a Core> {
        match options.shared.get() {
            Some(core) => Ok(core),
            None => self.new_core(options).map(|core| options.shared.get_or_init(|| core)),
        }
    }

    pub fn load(&'static self, path: &Path, options: &Options) -> Result<Model> {
        self.shared_core(options)?.read_model(path)
    }

    pub fn load_bytes(&'static self, bytes: &[u8], options: &Options) -> Result<Model> {
        let read = self.read_bytes.ok_or("this OpenVINO reads no binary model from memory")?;
        let core = self.shared_core(options)?;
        // SAFETY: the core is live, the bytes are copied, and the weights may be null.
        core.model(|out| unsafe {
            read(core.1.raw(), bytes.as_ptr(), bytes.len(), null_mut(), out)
        })
    }
}

impl Core {
    fn read_model(&self, path: &Path) -> Result<Model> {
        let (path, read) = (CString::new(path.as_os_str().as_bytes())?, self.0.ov.core_read_model);
        // SAFETY: the core is live. With no path for the weights, it looks beside the model.
        self.model(|out| unsafe { read(self.1.raw(), path.as_ptr(), null(), out) })
    }

    pub fn read_property(&self) -> Result<()> {
        let (Self(library, core), key) = (self, c"SUPPORTED_PROPERTIES".as_ptr());
        let get = library.ov.core_get_property;
        // SAFETY: the core is live, and the value is the caller's to free.
        unsafe { library.get(|out| get(core.raw(), CPU, key, out)).map(|it| (library.ov.free)(it)) }
    }

    pub fn load_missing(&self) -> Result<()> {
        self.read_model("/dev/null/missing.xml".as_ref()).map(drop)
    }

    /// The model may have been read by another core.
    pub fn compile(&self, model: &Model) -> Result<Compiled> {
        self.compile_with(model, &[])
    }

    /// `property` is empty, or a key and its value.
    fn compile_with(&self, model: &Model, property: &[&CStr]) -> Result<Compiled> {
        let (Self(library, core), ov) = (self, &self.0.ov);
        let [key, value] = [0, 1].map(|at| property.get(at).map_or(null(), |text| text.as_ptr()));
        // SAFETY: the core and the model are live, and it reads only as many strings as it is told.
        let compiled = library.get(|out| unsafe {
            (ov.core_compile_model)(core.raw(), model.0.raw(), CPU, property.len(), out, key, value)
        })?;
        // SAFETY: the object is new, and this is the function that releases it.
        let compiled = unsafe { Owned::new(compiled, ov.compiled_model_free) };
        Ok(Compiled(Arc::new(compiled), self.clone()))
    }

    fn model(&self, read: impl FnOnce(*mut Object) -> Status) -> Result<Model> {
        let model = self.0.get(read).map_err(|error| {
            // The first is of its own format, and the second of any other.
            let signs = ["unsupported opset", "No conversion rule found"];
            match signs.iter().any(|sign| error.to_string().contains(sign)) {
                true => format!("for an operator that OpenVINO lacks, give its library with `--extension LIBRARY`: {error}").into(),
                false => error,
            }
        })?;
        // SAFETY: the object is new, and this is the function that releases it.
        let model = unsafe { Owned::new(model, self.0.ov.model_free) };
        Ok(Model(model, self.clone()))
    }
}

impl Model {
    pub fn inputs(&self) -> Result<Vec<TensorInfo>> {
        let ov = &self.1.0.ov;
        self.ports("input", ov.model_inputs_size, ov.model_const_input_by_index)
    }

    pub fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let ov = &self.1.0.ov;
        self.ports("output", ov.model_outputs_size, ov.model_const_output_by_index)
    }

    fn ports(
        &self,
        side: &str,
        count: unsafe extern "C" fn(Object, *mut usize) -> Status,
        port: unsafe extern "C" fn(Object, usize, *mut Object) -> Status,
    ) -> Result<Vec<TensorInfo>> {
        let (Self(model, Core(library, _)), ov) = (self, &self.1.0.ov);
        // SAFETY: the model is live. The port, its name and its shape are the caller's to free.
        let describe = |index| unsafe {
            let port = Owned::new(
                library.get(|out| port(model.raw(), index, out))?,
                ov.output_const_port_free,
            );
            // A port need not have a name.
            let name = library.get(|out| (ov.port_get_any_name)(port.raw(), out));
            let name = name.map_or_else(|_| format!("{side}{index}"), |it| library.take_text(it));
            let number = library.get(|out| (ov.port_get_element_type)(port.raw(), out))?;
            let element = library.element(number).map_err(|why| format!("`{name}`: {why}"))?;
            let mut shape = library.get(|out| (ov.port_get_partial_shape)(port.raw(), out))?;
            let exact = |[low, high]: [i64; 2]| usize::try_from(low).ok().filter(|_| low == high);
            let axes = exact(shape.0).map(|rank| copied(shape.1, rank));
            (ov.partial_shape_free)(&mut shape);
            let Some(axes) = axes else { return Ok(TensorInfo::of_any_rank(name, element)) };
            let dims = axes.into_iter().map(|axis| exact(axis).map_or(Dim::Unknown, Dim::Fixed));
            Ok(TensorInfo::new(name, element, dims.collect()))
        };
        // SAFETY: the model is live.
        (0..library.get(|out| unsafe { count(model.raw(), out) })?).map(describe).collect()
    }

    pub fn compile(&self) -> Result<Compiled> {
        self.1.compile(self)
    }

    pub fn compile_wrong_option(&self) -> Result<()> {
        self.1.compile_with(self, &[c"NO_SUCH_PROPERTY", c"1"]).map(drop)
    }

    /// The request for finding out which sizes the model takes. It has two threads, since with one
    /// 2026.5.1 reports success for a run that failed on its shapes, and for every later run.
    pub fn open(&self, _: &Options) -> Result<Request> {
        let request = self.1.compile_with(self, &[c"INFERENCE_NUM_THREADS", c"2"])?.open()?;
        Ok(Request(request.0, request.1, true))
    }
}

impl Compiled {
    pub fn open(&self) -> Result<Request> {
        let (Self(compiled, Core(library, _)), ov) = (self, &self.1.0.ov);
        // SAFETY: the compiled model is live.
        let request = library
            .get(|out| unsafe { (ov.compiled_model_create_infer_request)(compiled.raw(), out) })?;
        // SAFETY: the object is new, and this is the function that releases it.
        let request = unsafe { Owned::new(request, ov.infer_request_free) };
        Ok(Request(request, self.clone(), false))
    }
}

impl Request {
    pub fn run(&mut self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        // An index into the model's state, such as that of a beam, is checked only once there is one.
        let runs = if self.2 && inputs.len() > 1 { 2 } else { 1 };
        self.run_with(inputs, &[self.1.1.0.ov.infer_request_infer; 2][..runs])
    }

    /// Runs on one of the runtime's own threads, and waits for it.
    pub fn run_async(&mut self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let ov = &self.1.1.0.ov;
        self.run_with(inputs, &[ov.infer_request_start_async, ov.infer_request_wait])
    }

    fn run_with(
        &mut self,
        inputs: &[&Tensor],
        steps: &[unsafe extern "C" fn(Object) -> Status],
    ) -> Result<Vec<Tensor>> {
        let Self(request, Compiled(compiled, Core(library, _)), _) = &*self;
        let request = &request.raw();
        let (ov, request) = (&library.ov, *request);
        // SAFETY: the request is live and idle. It takes a share of each input, so an input may be
        // freed before it. Each output is the caller's to free. The C API's request is a
        // `shared_ptr`, whose first word points to that of C++.
        unsafe {
            // Each run is a request of its own, and a server resets a model's state between those.
            if let Some(reset) = library.reset_state {
                reset(*request.cast::<Object>());
            }
            for (index, Tensor(_, input)) in inputs.iter().enumerate() {
                library.check((ov.infer_request_set_input_tensor_by_index)(
                    request,
                    index,
                    input.raw(),
                ))?;
            }
            steps.iter().try_for_each(|step| library.check(step(request)))?;
            // An output is a view of the request's memory, which the next run overwrites or moves.
            let copy = |index| {
                let get = ov.infer_request_get_output_tensor_by_index;
                let view = Owned::new(library.get(|out| get(request, index, out))?, ov.tensor_free);
                library.tensor(&Tensor(library, view).to_host()?)
            };
            (0..library.get(|out| (ov.compiled_model_outputs_size)(compiled.raw(), out))?)
                .map(copy)
                .collect()
        }
    }
}
