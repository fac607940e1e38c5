//! ONNX Runtime's sessions, and the ways to run one.

use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Arc;

use super::library::{Library, Options};
use super::owned::Owned;
use super::table::{Object, Status};
use super::value::{Buffer, Value};
use crate::models::{Need, Result, TensorInfo};

/// A clone is the same session.
#[derive(Clone, Debug)]
pub struct Session(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    library: &'static Library,
    object: Owned,
    run_options: Option<Owned>,
    /// Those that have no default, and then those with one for which there is data.
    inputs: Vec<CString>,
    outputs: Vec<CString>,
}

/// The inputs, those with a default or the outputs of a session: the functions for their count,
/// names and types.
type Side = (
    unsafe extern "C" fn(Object, *mut usize) -> Status,
    unsafe extern "C" fn(Object, usize, Object, *mut Object) -> Status,
    unsafe extern "C" fn(Object, usize, *mut Object) -> Status,
);

impl Library {
    pub fn load(&'static self, path: &Path, options: &Options) -> Result<Session> {
        let (path, create) = (CString::new(path.as_os_str().as_bytes())?, self.api.CreateSession());
        // SAFETY: the path is a C string, and the options are live.
        self.session(options, |with, out| unsafe {
            create(self.environment, path.as_ptr(), with, out)
        })
    }

    pub fn load_bytes(&'static self, bytes: &[u8], options: &Options) -> Result<Session> {
        let (data, len, create) = (bytes.as_ptr(), bytes.len(), self.api.CreateSessionFromArray());
        // SAFETY: by default the runtime copies what it needs of the bytes.
        self.session(options, |with, out| unsafe { create(self.environment, data, len, with, out) })
    }

    fn session(
        &'static self,
        options: &Options,
        create: impl FnOnce(Object, *mut Object) -> Status,
    ) -> Result<Session> {
        let api = self.api;
        let (with, run_options) = (options.for_session(self)?, options.for_run(self)?);
        // SAFETY: a session copies its options, so they may be released before it.
        let object =
            unsafe { api.get(|out| create(with.raw(), out)) }.map_err(|error| {
                match error.to_string().contains("is not a registered function/op") {
                    true => format!("{error}; give its library with `--extension LIBRARY`").into(),
                    false => error,
                }
            })?;
        // SAFETY: the object is new, and this is the function that releases it.
        let object = unsafe { Owned::new(object, api.ReleaseSession()) };
        let (mut inputs, outputs) =
            (self.names(&object, self.inputs())?, self.names(&object, self.outputs())?);
        if !options.with_data.is_empty() {
            let has_data = |name: &CString| options.with_data.contains(&*name.to_string_lossy());
            inputs.extend(self.names(&object, self.defaults())?.into_iter().filter(has_data));
        }
        Ok(Session(Arc::new(Shared { library: self, object, run_options, inputs, outputs })))
    }

    fn inputs(&self) -> Side {
        let api = self.api;
        (api.SessionGetInputCount(), api.SessionGetInputName(), api.SessionGetInputTypeInfo())
    }

    fn defaults(&self) -> Side {
        (
            self.api.SessionGetOverridableInitializerCount(),
            self.api.SessionGetOverridableInitializerName(),
            self.api.SessionGetOverridableInitializerTypeInfo(),
        )
    }

    fn outputs(&self) -> Side {
        let api = self.api;
        (api.SessionGetOutputCount(), api.SessionGetOutputName(), api.SessionGetOutputTypeInfo())
    }

    fn names(&self, session: &Owned, (count, name, _): Side) -> Result<Vec<CString>> {
        // SAFETY: the session is live, and each name is the caller's to free.
        unsafe {
            let name = |at| {
                self.take_text(self.api.get(|out| name(session.raw(), at, self.allocator, out))?)
            };
            (0..self.api.get(|out| count(session.raw(), out))?).map(name).collect()
        }
    }
}

impl Session {
    /// The model is the session.
    pub fn open(&self, _: &Options) -> Result<Self> {
        Ok(self.clone())
    }

    fn run_options(&self) -> Object {
        self.0.run_options.as_ref().map_or(null_mut(), |options| options.raw())
    }

    pub fn inputs(&self) -> Result<Vec<TensorInfo>> {
        let Shared { library, inputs: names, .. } = &*self.0;
        let mut inputs = self.describe(library.inputs(), names)?;
        if inputs.len() < names.len() {
            let defaults = self.describe(library.defaults(), names)?.into_iter();
            inputs.extend(defaults.map(|it| Ok(TensorInfo { need: Need::Never, ..it? })));
        }
        inputs.into_iter().collect()
    }

    /// Those that are tensors.
    pub fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let outputs = self.describe(self.0.library.outputs(), &self.0.outputs)?;
        Ok(outputs.into_iter().flatten().filter(|info| info.containers.is_empty()).collect())
    }

    fn describe(&self, side: Side, wanted: &[CString]) -> Result<Vec<Result<TensorInfo>>> {
        let (library, api, session) = (self.0.library, self.0.library.api, &self.0.object);
        let info = |(index, name): (usize, CString)| {
            // SAFETY: the session is live, and the type is the caller's to release.
            let of = unsafe {
                Owned::new(api.get(|out| side.2(session.raw(), index, out))?, api.ReleaseTypeInfo())
            };
            library.describe(&name.to_string_lossy(), &of)
        };
        let names = library.names(session, side)?.into_iter().enumerate();
        Ok(names.filter(|(_, name)| wanted.contains(name)).map(info).collect())
    }

    /// The name and the value of each input that is not absent.
    fn present<'a>(
        &'a self,
        inputs: &'a [&Value],
    ) -> impl Iterator<Item = (*const c_char, Object)> + 'a {
        let all = self.0.inputs.iter().zip(inputs);
        all.map(|(name, input)| (name.as_ptr(), input.object.raw())).filter(|it| !it.1.is_null())
    }

    pub fn read_metadata(&self) -> Result<()> {
        let (library, api, allocator) =
            (self.0.library, self.0.library.api, self.0.library.allocator);
        // SAFETY: the metadata, every string and the list of keys are the caller's to free.
        unsafe {
            let data = api.get(|out| api.SessionGetModelMetadata()(self.0.object.raw(), out))?;
            let data = Owned::new(data, api.ReleaseModelMetadata());
            for field in [
                api.ModelMetadataGetProducerName(),
                api.ModelMetadataGetGraphName(),
                api.ModelMetadataGetDescription(),
            ] {
                library.take_text(api.get(|out| field(data.raw(), allocator, out))?)?;
            }
            let (mut keys, list) = (null_mut(), api.ModelMetadataGetCustomMetadataMapKeys());
            let count = api.get(|out| list(data.raw(), allocator, &mut keys, out))?;
            for key in library.take_list(keys, count as usize)? {
                let (key, look_up) =
                    (library.take_text(key)?, api.ModelMetadataLookupCustomMetadataMap());
                library
                    .take_text(api.get(|out| look_up(data.raw(), allocator, key.as_ptr(), out))?)?;
            }
        }
        Ok(())
    }

    pub fn run(&self, inputs: &[&Value]) -> Result<Vec<Value>> {
        self.run_with(inputs, self.0.outputs.iter().map(|_| None).collect())
    }

    /// Runs once to learn the shapes of the outputs, and again into tensors of the caller's.
    pub fn run_into(&self, inputs: &[&Value]) -> Result<Vec<Value>> {
        let like = |output: &Value| {
            let found = output.element_and_shape()?;
            found.map(|(element, shape)| self.0.library.empty_tensor(element, &shape)).transpose()
        };
        self.run_with(inputs, self.run(inputs)?.iter().map(like).collect::<Result<_>>()?)
    }

    fn run_with(&self, inputs: &[&Value], given: Vec<Option<Value>>) -> Result<Vec<Value>> {
        let Shared { library, object, .. } = &*self.0;
        // With room for all, neither list grows in steps, which a profile of a run would count.
        let mut present = (Vec::with_capacity(inputs.len()), Vec::with_capacity(inputs.len()));
        present.extend(self.present(inputs));
        let (names, inputs) = present;
        let wanted: Vec<_> = self.0.outputs.iter().map(|name| name.as_ptr()).collect();
        let mut outputs: Vec<Object> = given
            .iter()
            .map(|output| output.as_ref().map_or(null_mut(), |y| y.object.raw()))
            .collect();
        // SAFETY: each list is as long as is said. The runtime fills the outputs that were null,
        // and the caller owns those.
        unsafe {
            library.api.check(library.api.Run()(
                object.raw(),
                self.run_options(),
                names.as_ptr(),
                inputs.as_ptr(),
                inputs.len(),
                wanted.as_ptr(),
                wanted.len(),
                outputs.as_mut_ptr(),
            ))?;
            let own =
                |(given, made): (Option<Value>, _)| given.unwrap_or_else(|| library.adopt(made));
            Ok(given.into_iter().zip(outputs).map(own).collect())
        }
    }

    pub fn new_binding(&self) -> Result<Binding> {
        let api = self.0.library.api;
        // SAFETY: the session is live, and the binding keeps it so.
        let object = unsafe { api.get(|out| api.CreateIoBinding()(self.0.object.raw(), out)) }?;
        // SAFETY: the object is new, and this is the function that releases it.
        let object = unsafe { Owned::new(object, api.ReleaseIoBinding()) };
        Ok(Binding { object, buffers: Vec::new(), session: self.clone() })
    }
}

/// An `IoBinding`. It is released before what it points to.
#[derive(Debug)]
pub struct Binding {
    object: Owned,
    /// The runtime shares a bound tensor, but not the caller's memory behind one.
    buffers: Vec<Buffer>,
    session: Session,
}

impl Binding {
    pub fn bind(&mut self, inputs: &[&Value]) -> Result<()> {
        let (api, replaced) = (self.session.0.library.api, self.buffers.len());
        self.buffers.extend(inputs.iter().filter_map(|input| input.buffer.clone()));
        // SAFETY: the binding and the values are live, and each name is copied.
        unsafe {
            // An input that is absent now may have been bound before.
            if self.session.present(inputs).count() < inputs.len() {
                api.ClearBoundInputs()(self.object.raw());
            }
            for (name, input) in self.session.present(inputs) {
                api.check(api.BindInput()(self.object.raw(), name, input))?;
            }
        }
        self.buffers.drain(..replaced);
        Ok(())
    }

    pub fn clear(&mut self) {
        let api = self.session.0.library.api;
        // SAFETY: the binding is live.
        unsafe {
            api.ClearBoundInputs()(self.object.raw());
            api.ClearBoundOutputs()(self.object.raw());
        }
        self.buffers.clear();
    }

    /// The outputs are bound anew, or the last run's would be written over, whatever their shape.
    pub fn run(&mut self) -> Result<Vec<Value>> {
        let Shared { library, object: session, outputs, .. } = &*self.session.0;
        let (api, binding, mut values) = (library.api, self.object.raw(), null_mut());
        // SAFETY: all that is bound is live. The list and each value in it are the caller's.
        unsafe {
            for name in outputs {
                api.check(api.BindOutputToDevice()(binding, name.as_ptr(), library.cpu.raw()))?;
            }
            api.check(api.RunWithBinding()(session.raw(), self.session.run_options(), binding))?;
            let get = api.GetBoundOutputValues();
            let count = api.get(|out| get(binding, library.allocator, &mut values, out))?;
            Ok(library.take_list(values, count)?.into_iter().map(|y| library.adopt(y)).collect())
        }
    }
}
