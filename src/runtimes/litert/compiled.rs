//! Compiled models, which run a model's signatures.

use std::ffi::{CStr, c_char, c_void};

use super::api::{Layout, TensorType, get};
use super::buffer::Buffer;
use super::model::Model;
use super::owned::Owned;
use crate::models::Result;

unsafe extern "C" {
    fn free(block: *mut c_void);
}

#[derive(Debug)]
pub struct Compiled {
    pub raw: Owned,
    /// It is dropped after `raw`.
    pub model: Model,
    /// One for each of the model's signatures.
    pub entries: Vec<Entry>,
}

/// What a run needs to know of a signature.
#[derive(Debug)]
pub struct Entry {
    pub signature: usize,
    /// How many there are.
    pub inputs: usize,
    pub outputs: Vec<TensorType>,
}

impl Compiled {
    /// `inputs` are those of all signatures. Each signature whose inputs are not absent is run.
    pub fn run(&mut self, inputs: &[&Buffer]) -> Result<Vec<Buffer>> {
        self.run_each(inputs, Self::resize_and_run)
    }

    /// Runs, and runs again into the same outputs, as a caller does who keeps its buffers.
    pub fn run_into(&mut self, inputs: &[&Buffer]) -> Result<Vec<Buffer>> {
        self.run_each(inputs, |compiled, entry, inputs| {
            let outputs = compiled.resize_and_run(entry, inputs)?;
            compiled.invoke(entry, inputs, &outputs).map(|()| outputs)
        })
    }

    fn run_each(
        &mut self,
        inputs: &[&Buffer],
        run: fn(&Self, &Entry, &[&Buffer]) -> Result<Vec<Buffer>>,
    ) -> Result<Vec<Buffer>> {
        let (mut rest, mut outputs) = (inputs, Vec::new());
        for (entry, (_, name)) in self.entries.iter().zip(&self.model.signatures) {
            let own;
            (own, rest) = rest.split_at(entry.inputs.min(rest.len()));
            // A signature with no inputs is run only together with all the others.
            let deciding = if entry.inputs == 0 { inputs } else { own };
            let made = match deciding.iter().filter(|buffer| buffer.is_absent()).count() {
                0 => self.with_messages(run(self, entry, own)),
                absent if absent >= own.len() => continue,
                _ => Err("it is given only some of its inputs".into()),
            };
            outputs.extend(made.map_err(|error| match self.entries.len() {
                1 => error,
                _ => format!("in its signature `{name}`, {error}").into(),
            })?);
        }
        Ok(outputs)
    }

    /// Asks what buffer each input and output needs. The compiled model keeps the answers.
    pub fn read_requirements(&mut self) -> Result<()> {
        let api = &self.model.library.api;
        for Entry { signature, inputs, outputs } in &self.entries {
            for (count, ask) in [
                (*inputs, api.GetCompiledModelInputBufferRequirements),
                (outputs.len(), api.GetCompiledModelOutputBufferRequirements),
            ] {
                for index in 0..count {
                    // SAFETY: the compiled model is live, and owns what it gives.
                    unsafe {
                        get("size a buffer", |out| ask(self.raw.raw(), *signature, index, out))?
                    };
                }
            }
        }
        Ok(())
    }

    /// LiteRT refuses to change a fixed axis, and does nothing if the shape is as it was.
    pub fn resize(&self, signature: usize, input: usize, axes: &[i32]) -> Result<()> {
        let resize = self.model.library.api.CompiledModelResizeInputTensor;
        // SAFETY: the compiled model is live, and the sizes are copied.
        unsafe { resize(self.raw.raw(), signature, input, axes.as_ptr(), axes.len()) }
            .check("resize an input")
    }

    /// Where an output's shape depends on the data, LiteRT learns it only in a run, which fails if
    /// the buffer is too small. So a run that changes a shape is done again, with new buffers.
    fn resize_and_run(&self, entry: &Entry, inputs: &[&Buffer]) -> Result<Vec<Buffer>> {
        let shapes = inputs.iter().map(|buffer| buffer.kind.1.axes()).enumerate();
        for (index, axes) in shapes.filter(|(_, axes)| !axes.is_empty()) {
            self.resize(entry.signature, index, axes)?;
        }
        let (library, mut layouts) = (self.model.library, self.output_layouts(entry)?);
        for _ in 0..=entry.outputs.len() {
            let kinds =
                entry.outputs.iter().zip(&layouts).map(|(kind, to)| TensorType(kind.0, *to));
            let outputs = kinds.map(|kind| library.buffer(kind)).collect::<Result<Vec<_>>>()?;
            let outcome = self.invoke(entry, inputs, &outputs);
            match self.output_layouts(entry) {
                Ok(learnt) if learnt != layouts => layouts = learnt,
                _ => return outcome.map(|()| outputs),
            }
        }
        Err("the shapes of its outputs change with every run of the same inputs".into())
    }

    fn output_layouts(&self, entry: &Entry) -> Result<Vec<Layout>> {
        let mut layouts = vec![Layout::default(); entry.outputs.len()];
        let find = self.model.library.api.GetCompiledModelOutputTensorLayouts;
        // SAFETY: there is room for this many layouts.
        unsafe {
            find(self.raw.raw(), entry.signature, layouts.len(), layouts.as_mut_ptr(), false)
        }
        .check("size the outputs")?;
        Ok(layouts)
    }

    fn invoke(&self, entry: &Entry, inputs: &[&Buffer], outputs: &[Buffer]) -> Result<()> {
        let from: Vec<_> = inputs.iter().map(|buffer| buffer.raw.raw()).collect();
        let to: Vec<_> = outputs.iter().map(|buffer| buffer.raw.raw()).collect();
        let run = self.model.library.api.RunCompiledModel;
        // SAFETY: every buffer is live. LiteRT checks their number, shapes and sizes.
        unsafe {
            run(self.raw.raw(), entry.signature, from.len(), from.as_ptr(), to.len(), to.as_ptr())
        }
        .check("run it")
    }

    /// Adds the compiled model's messages to an error. They are always cleared, or they would pile up.
    fn with_messages<T>(&self, result: Result<T>) -> Result<T> {
        let (api, raw) = (&self.model.library.api, self.raw.raw());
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
