//! Models, and the compiled models that run them.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::api::{Layout, Owned, TensorType, get};
use super::buffer::{Buffer, Lent};
use super::library::{Library, Options};
use crate::inference::{Dim, Result, TensorInfo};

/// The index of the signature that is run. LiteRT makes one up for a model that has none.
const SIGNATURE: usize = 0;

unsafe extern "C" {
    fn free(block: *mut c_void);
}

#[derive(Clone, Debug)]
pub struct Model {
    /// The model, and the bytes that it borrows.
    loaded: Arc<(Owned, Option<Lent>)>,
    library: &'static Library,
}

impl Library {
    pub fn load(&'static self, path: &Path, _: &Options) -> Result<Model> {
        let (path, load) =
            (CString::new(path.as_os_str().as_bytes())?, self.api.CreateModelFromFile);
        // SAFETY: the environment is live, and the path is a C string.
        let raw = unsafe { get("read it", |out| load(self.environment.0, path.as_ptr(), out))? };
        Ok(Model { loaded: Arc::new((Owned(raw, self.api.DestroyModel), None)), library: self })
    }

    pub fn load_bytes(&'static self, bytes: &[u8], _: &Options) -> Result<Model> {
        let (mut lent, load) = (Lent::copy(bytes), self.api.CreateModelFromBuffer);
        // SAFETY: the copy has that many bytes, and is dropped after the model.
        let raw = unsafe {
            get("read it", |out| load(self.environment.0, lent.start(), bytes.len(), out))?
        };
        let loaded = Arc::new((Owned(raw, self.api.DestroyModel), Some(lent)));
        Ok(Model { loaded, library: self })
    }
}

#[derive(Clone, Copy)]
enum Side {
    Inputs,
    Outputs,
}

impl Model {
    /// LiteRT shows free axes only where the converter set `has_rank`, which older ones do not. It
    /// resizes them all the same. So if none shows, each axis of a compiled model is tried.
    pub fn inputs(&self) -> Result<Vec<TensorInfo>> {
        let mut inputs = self.tensors(Side::Inputs, describe)?;
        if inputs.iter().any(|input| input.shape.contains(&Dim::Unknown)) {
            return Ok(inputs);
        }
        // Without XNNPACK, compiling does not copy the weights.
        let mut options = Options::default();
        options.set("kernel_mode", "builtin")?;
        let mut compiled = self.open(&options)?;
        for (index, layout) in self.tensors(Side::Inputs, |_, kind| Ok(kind.1))?.iter().enumerate()
        {
            for axis in 0..layout.axes().len() {
                let mut larger = *layout;
                larger.sizes[axis] = larger.sizes[axis].saturating_add(1);
                if compiled.resize(index, larger.axes()).is_ok() {
                    inputs[index].shape[axis] = Dim::Unknown;
                }
            }
        }
        Ok(inputs)
    }

    pub fn outputs(&self) -> Result<Vec<TensorInfo>> {
        self.tensors(Side::Outputs, describe)
    }

    /// Something of each tensor on one side of the signature, from its name and its type.
    fn tensors<T>(&self, side: Side, take: fn(&str, TensorType) -> Result<T>) -> Result<Vec<T>> {
        const ACTION: &str = "read the model's signature";
        let (api, model) = (&self.library.api, self.loaded.0.0);
        let (count, name, tensor) = match side {
            Side::Inputs => (
                api.GetNumSignatureInputs,
                api.GetSignatureInputName,
                api.GetSignatureInputTensorByIndex,
            ),
            Side::Outputs => (
                api.GetNumSignatureOutputs,
                api.GetSignatureOutputName,
                api.GetSignatureOutputTensorByIndex,
            ),
        };
        // SAFETY: the signature, its names and its tensors belong to the model, which is live.
        unsafe {
            let signature = get(ACTION, |out| (api.GetModelSignature)(model, SIGNATURE, out))?;
            let one = |index| {
                let name = CStr::from_ptr(get(ACTION, |out| name(signature, index, out))?);
                let tensor = get(ACTION, |out| tensor(signature, index, out))?;
                let kind = get(ACTION, |out| (api.GetRankedTensorType)(tensor, out))?;
                take(&name.to_string_lossy(), kind)
            };
            (0..get(ACTION, |out| count(signature, out))?).map(one).collect()
        }
    }

    pub fn open(&self, options: &Options) -> Result<Compiled> {
        let Library { api, environment, .. } = self.library;
        let inputs = self.tensors(Side::Inputs, |_, _| Ok(()))?.len();
        let outputs =
            self.tensors(Side::Outputs, |name, kind| describe(name, kind).map(|_| kind))?;
        let (options, model) = (options.for_compiling(api)?, self.loaded.0.0);
        // SAFETY: all three are live. The result keeps the model, and the options stay ours.
        let raw = unsafe {
            get("compile it", |out| {
                (api.CreateCompiledModel)(environment.0, model, options.0, out)
            })?
        };
        Ok(Compiled {
            raw: Owned(raw, api.DestroyCompiledModel),
            model: self.clone(),
            inputs,
            outputs,
        })
    }
}

fn describe(name: &str, kind: TensorType) -> Result<TensorInfo> {
    let element = kind.element().map_err(|error| format!("`{name}`: {error}"))?;
    let axis = |size: &i32| usize::try_from(*size).map_or(Dim::Unknown, Dim::Fixed);
    Ok(TensorInfo::new(name, element, kind.1.axes().iter().map(axis).collect()))
}

#[derive(Debug)]
pub struct Compiled {
    raw: Owned,
    /// It is dropped after `raw`.
    model: Model,
    /// How many there are.
    inputs: usize,
    outputs: Vec<TensorType>,
}

impl Compiled {
    pub fn run(&mut self, inputs: &[&Buffer]) -> Result<Vec<Buffer>> {
        let outputs = self.resize_and_run(inputs);
        self.with_messages(outputs)
    }

    /// Runs, and runs again into the same outputs, as a caller does who keeps its buffers.
    pub fn run_into(&mut self, inputs: &[&Buffer]) -> Result<Vec<Buffer>> {
        let outputs = self.run(inputs)?;
        let again = self.invoke(inputs, &outputs);
        self.with_messages(again).map(|()| outputs)
    }

    /// Asks what buffer each input and output needs. The compiled model keeps the answers.
    pub fn read_requirements(&mut self) -> Result<()> {
        let api = &self.model.library.api;
        for (count, ask) in [
            (self.inputs, api.GetCompiledModelInputBufferRequirements),
            (self.outputs.len(), api.GetCompiledModelOutputBufferRequirements),
        ] {
            for index in 0..count {
                // SAFETY: the compiled model is live, and owns what it gives.
                unsafe { get("size a buffer", |out| ask(self.raw.0, SIGNATURE, index, out))? };
            }
        }
        Ok(())
    }

    /// LiteRT refuses to change a fixed axis, and does nothing if the shape is as it was.
    fn resize(&mut self, input: usize, axes: &[i32]) -> Result<()> {
        let resize = self.model.library.api.CompiledModelResizeInputTensor;
        // SAFETY: the compiled model is live, and the sizes are copied.
        unsafe { resize(self.raw.0, SIGNATURE, input, axes.as_ptr(), axes.len()) }
            .check("resize an input")
    }

    /// Where an output's shape depends on the data, LiteRT learns it only in a run, which fails if
    /// the buffer is too small. So a run that changes a shape is done again, with new buffers.
    fn resize_and_run(&mut self, inputs: &[&Buffer]) -> Result<Vec<Buffer>> {
        let shapes = inputs.iter().map(|buffer| buffer.kind.1.axes()).enumerate();
        for (index, axes) in shapes.filter(|(_, axes)| !axes.is_empty()) {
            self.resize(index, axes)?;
        }
        let (library, mut layouts) = (self.model.library, self.output_layouts()?);
        for _ in 0..=self.outputs.len() {
            let kinds = self.outputs.iter().zip(&layouts).map(|(kind, to)| TensorType(kind.0, *to));
            let outputs = kinds.map(|kind| library.buffer(kind)).collect::<Result<Vec<_>>>()?;
            let outcome = self.invoke(inputs, &outputs);
            match self.output_layouts() {
                Ok(learnt) if learnt != layouts => layouts = learnt,
                _ => return outcome.map(|()| outputs),
            }
        }
        Err("the shapes of its outputs change with every run of the same inputs".into())
    }

    fn output_layouts(&mut self) -> Result<Vec<Layout>> {
        let mut layouts = vec![Layout::default(); self.outputs.len()];
        let find = self.model.library.api.GetCompiledModelOutputTensorLayouts;
        // SAFETY: there is room for this many layouts.
        unsafe { find(self.raw.0, SIGNATURE, layouts.len(), layouts.as_mut_ptr(), false) }
            .check("size the outputs")?;
        Ok(layouts)
    }

    fn invoke(&mut self, inputs: &[&Buffer], outputs: &[Buffer]) -> Result<()> {
        let from: Vec<_> = inputs.iter().map(|buffer| buffer.raw.0).collect();
        let to: Vec<_> = outputs.iter().map(|buffer| buffer.raw.0).collect();
        let run = self.model.library.api.RunCompiledModel;
        // SAFETY: every buffer is live. LiteRT checks their number, shapes and sizes.
        unsafe { run(self.raw.0, SIGNATURE, from.len(), from.as_ptr(), to.len(), to.as_ptr()) }
            .check("run it")
    }

    /// Adds the compiled model's messages to an error. They are always cleared, or they would pile up.
    fn with_messages<T>(&mut self, result: Result<T>) -> Result<T> {
        let (api, raw) = (&self.model.library.api, self.raw.0);
        // SAFETY: the compiled model is live. The text is a C string from `malloc`, and is ours.
        unsafe {
            let result = result.map_err(|error| {
                let text =
                    get::<*mut c_char>("", |out| (api.CompiledModelGetErrorMessages)(raw, out));
                let Some(text) = text.ok().filter(|text| !text.is_null()) else { return error };
                let said = CStr::from_ptr(text).to_string_lossy().trim().replace('\n', "; ");
                free(text.cast());
                if said.is_empty() { error } else { format!("{error}: {said}").into() }
            });
            (api.CompiledModelClearErrors)(raw).check("clear its errors").and(result)
        }
    }
}
