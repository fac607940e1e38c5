//! Models and their signatures.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::api::{TensorType, get};
use super::buffer::Lent;
use super::compiled::{Compiled, Entry};
use super::library::{Library, Options};
use super::owned::Owned;
use crate::models::{Dim, Need, Result, TensorInfo};

const READ_SIGNATURE: &str = "read the model's signature";

#[derive(Clone, Debug)]
pub struct Model {
    /// The model, and the bytes that it borrows.
    loaded: Arc<(Owned, Option<Lent>)>,
    pub library: &'static Library,
    /// The index and the name of each that is run. LiteRT makes one up for a model that has none.
    pub signatures: Vec<(usize, String)>,
}

impl Library {
    pub fn load(&'static self, path: &Path, options: &Options) -> Result<Model> {
        let (path, load) =
            (CString::new(path.as_os_str().as_bytes())?, self.api.CreateModelFromFile);
        // SAFETY: the environment is live, and the path is a C string.
        let raw =
            unsafe { get("read it", |out| load(self.environment.raw(), path.as_ptr(), out))? };
        // SAFETY: the object is new, and this is the function that releases it.
        let raw = unsafe { Owned::new(raw, self.api.DestroyModel) };
        self.model(raw, None, options)
    }

    pub fn load_bytes(&'static self, bytes: &[u8], options: &Options) -> Result<Model> {
        let (mut lent, load) = (Lent::copy(bytes), self.api.CreateModelFromBuffer);
        // SAFETY: the copy has that many bytes, and is dropped after the model.
        let raw = unsafe {
            get("read it", |out| load(self.environment.raw(), lent.start(), bytes.len(), out))?
        };
        // SAFETY: the object is new, and this is the function that releases it.
        let raw = unsafe { Owned::new(raw, self.api.DestroyModel) };
        self.model(raw, Some(lent), options)
    }

    fn model(&'static self, raw: Owned, lent: Option<Lent>, options: &Options) -> Result<Model> {
        let (api, loaded) = (&self.api, Arc::new((raw, lent)));
        // SAFETY: each signature and its name belong to the model, which is live.
        let mut signatures = unsafe {
            let one = |index| {
                let signature =
                    get(READ_SIGNATURE, |out| (api.GetModelSignature)(loaded.0.raw(), index, out))?;
                let name = get(READ_SIGNATURE, |out| (api.GetSignatureKey)(signature, out))?;
                Ok((index, CStr::from_ptr(name).to_string_lossy().into_owned()))
            };
            let count =
                get(READ_SIGNATURE, |out| (api.GetNumModelSignatures)(loaded.0.raw(), out))?;
            (0..count).map(one).collect::<Result<Vec<_>>>()?
        };
        let names = || signatures.iter().map(|it| it.1.as_str());
        if let Some(name) = options.signatures.iter().find(|name| names().all(|it| it != *name)) {
            let all = names().collect::<Vec<_>>().join(", ");
            return Err(format!("it has no signature `{name}`; it has {all}").into());
        }
        signatures.retain(|it| options.signatures.is_empty() || options.signatures.contains(&it.1));
        Ok(Model { loaded, library: self, signatures })
    }
}

#[derive(Clone, Copy)]
enum Side {
    Inputs,
    Outputs,
}

impl Model {
    /// Those of all signatures. The inputs and axes of each but the first have its name in front.
    pub fn inputs(&self) -> Result<Vec<TensorInfo>> {
        let (mut all, mut compiled) = (Vec::new(), None);
        for (position, (signature, name)) in self.signatures.iter().enumerate() {
            let mut inputs = self.tensors(*signature, Side::Inputs, describe)?;
            if !inputs.iter().any(|input| input.shape.contains(&Dim::Unknown)) {
                self.try_axes(*signature, &mut inputs, &mut compiled)?;
            }
            for input in inputs.iter_mut().filter(|_| self.signatures.len() > 1) {
                input.need = Need::Signature(name.clone());
                if position > 0 {
                    input.name = format!("{name}.{}", input.name);
                    let free =
                        input.shape.iter_mut().enumerate().filter(|it| *it.1 == Dim::Unknown);
                    free.for_each(|(axis, dim)| *dim = Dim::Free(format!("{name}.axis{axis}")));
                }
            }
            all.extend(inputs);
        }
        Ok(all)
    }

    /// LiteRT shows free axes only where the converter set `has_rank`, which older ones do not. It
    /// resizes them all the same. So if none shows, each axis of a compiled model is tried.
    fn try_axes(
        &self,
        signature: usize,
        inputs: &mut [TensorInfo],
        compiled: &mut Option<Compiled>,
    ) -> Result<()> {
        let compiled = match compiled {
            Some(compiled) => compiled,
            None => {
                // Without XNNPACK, compiling does not copy the weights.
                let mut options = Options::default();
                options.set("kernel_mode", "builtin")?;
                compiled.insert(self.open(&options)?)
            }
        };
        let layouts = self.tensors(signature, Side::Inputs, |_, kind| Ok(kind.1))?;
        for (index, layout) in layouts.iter().enumerate() {
            for axis in 0..layout.axes().len() {
                let mut larger = *layout;
                larger.sizes[axis] = larger.sizes[axis].saturating_add(1);
                if compiled.resize(signature, index, larger.axes()).is_ok() {
                    inputs[index].shape[axis] = Dim::Unknown;
                }
            }
        }
        Ok(())
    }

    pub fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let each = self.signatures.iter().map(|it| self.tensors(it.0, Side::Outputs, describe));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Something of each tensor on one side of a signature, from its name and its type.
    fn tensors<T>(
        &self,
        signature: usize,
        side: Side,
        take: fn(&str, TensorType) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (api, model) = (&self.library.api, self.loaded.0.raw());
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
        let tensors: Result<_> = unsafe {
            let signature =
                get(READ_SIGNATURE, |out| (api.GetModelSignature)(model, signature, out))?;
            let one = |index| {
                let name = CStr::from_ptr(get(READ_SIGNATURE, |out| name(signature, index, out))?);
                let tensor = get(READ_SIGNATURE, |out| tensor(signature, index, out))?;
                let kind = get(READ_SIGNATURE, |out| (api.GetRankedTensorType)(tensor, out))?;
                take(&name.to_string_lossy(), kind)
            };
            (0..get(READ_SIGNATURE, |out| count(signature, out))?).map(one).collect()
        };
        tensors.map_err(|error| match &self.signatures[..] {
            [_] => error,
            _ => {
                format!("{error}; choose its other signatures with `--option signature=A,B`").into()
            }
        })
    }

    pub fn open(&self, options: &Options) -> Result<Compiled> {
        let Library { api, environment, .. } = self.library;
        let entry = |&(signature, _): &(usize, String)| {
            let inputs = self.tensors(signature, Side::Inputs, |_, _| Ok(()))?.len();
            let kind = |name: &str, kind| describe(name, kind).map(|_| kind);
            Ok(Entry { signature, inputs, outputs: self.tensors(signature, Side::Outputs, kind)? })
        };
        let entries = self.signatures.iter().map(entry).collect::<Result<_>>()?;
        let action = match options.wants_ynnpack() {
            true => "compile it with `enable_ynnpack`, which needs a build that has YNNPACK",
            false => "compile it",
        };
        let (options, model) = (options.for_compiling(api)?, self.loaded.0.raw());
        // SAFETY: all three are live. The result keeps the model, and the options stay ours.
        let raw = unsafe {
            get(action, |out| {
                (api.CreateCompiledModel)(environment.raw(), model, options.raw(), out)
            })?
        };
        // SAFETY: the object is new, and this is the function that releases it.
        let raw = unsafe { Owned::new(raw, api.DestroyCompiledModel) };
        Ok(Compiled { raw, model: self.clone(), entries })
    }
}

fn describe(name: &str, kind: TensorType) -> Result<TensorInfo> {
    let element = kind.element().map_err(|error| format!("`{name}`: {error}"))?;
    let axis = |size: &i32| usize::try_from(*size).map_or(Dim::Unknown, Dim::Fixed);
    Ok(TensorInfo::new(name, element, kind.1.axes().iter().map(axis).collect()))
}
