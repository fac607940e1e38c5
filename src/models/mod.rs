//! What the checks of all models share, whatever runs them: the [`Runtime`] trait, the standard
//! operations, the probe that finds valid inputs, and repros. Users see it as [`crate::inference`].

pub(crate) mod data;
mod expression;
pub(crate) mod feed;
pub(crate) mod fill;
mod format;
mod host;
mod model;
mod never_runs;
#[cfg(feature = "_onnx")]
mod onnx;
pub(crate) mod operations;
mod outline;
mod partial;
mod probe;
pub(crate) mod repro;
pub(crate) mod source;
#[cfg(feature = "_onnx")]
mod test_data;

use std::path::Path;
use std::sync::Arc;

#[cfg(feature = "cli")]
pub(crate) use data::DataSet;
pub use format::Format;
#[cfg(feature = "cli")]
pub(crate) use format::has_extension;
pub(crate) use host::{Container, Need};
pub use host::{Dim, Element, HostTensor, TensorInfo};
pub use model::Model;
#[cfg(feature = "cli")]
pub(crate) use model::leave_out_all_but;
pub(crate) use outline::Outline;

use crate::meter::as_harness;
use crate::{Api, Handle};

/// What a runtime's methods return.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An error and its causes, on one line.
pub(crate) fn explain(error: &dyn std::error::Error) -> String {
    const LONGEST: usize = 500;
    let chain = std::iter::successors(Some(error), |error| error.source()).map(|error| {
        let text = error.to_string();
        let line = text.lines().next().unwrap_or_default();
        line[..line.floor_char_boundary(LONGEST)].to_owned()
    });
    chain.collect::<Vec<_>>().join(": ")
}

/// An inference runtime. Its methods are called in workers only, and its handles are destroyed by
/// `Drop`.
pub trait Runtime: Sized + Send + Sync + 'static {
    /// A loaded model.
    type Model: 'static;
    /// What runs a model.
    type Session: 'static;
    /// A tensor that the runtime owns.
    type Tensor: 'static;

    /// What its model files are.
    const FORMAT: Format = Format::Other;

    /// Whether loading gives a session at once. `Model` and `Session` must then be one type. They
    /// are one kind of handle, and there is no operation `open`.
    const MODEL_IS_SESSION: bool = false;

    /// Whether an input may be a map, a sequence or optional. No part of the public API.
    #[doc(hidden)]
    const TAKES_CONTAINERS: bool = false;

    /// Opens the runtime's library, if it has one, and returns its name and version. A worker
    /// calls it before the first trace, so that what it does is not done again for each.
    fn start(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// The same runtime with one of its own settings changed. The key is the runtime's name for the
    /// setting. By default there are none.
    fn with_option(&self, key: &str, _value: &str) -> Result<Self> {
        Err(format!("there is no option `{key}`: this runtime has none").into())
    }

    /// The options that are worth trying when memory is kept. No part of the public API.
    #[doc(hidden)]
    fn memory_settings(&self) -> &'static [MemorySetting] {
        &[]
    }

    /// The same runtime under one of those, and the name of a setting that had to be off for that.
    /// No part of the public API.
    #[doc(hidden)]
    fn with_setting(&self, setting: &MemorySetting) -> Result<(Self, Option<String>)> {
        Ok((self.with_option(setting.option.0, setting.option.1)?, None))
    }

    /// Hears of an input whose data the user gave. That is for a runtime whose models have no
    /// signature, or have inputs with a default.
    fn assume_input(&mut self, _input: TensorInfo) {}

    /// Loads a model from a file.
    fn load(&self, path: &Path) -> Result<Self::Model>;

    /// Loads a model from memory. It is also given damaged bytes.
    fn load_bytes(&self, bytes: &[u8]) -> Result<Self::Model>;

    /// The inputs that a run needs, in order.
    fn inputs(&self, model: &Self::Model) -> Result<Vec<TensorInfo>>;

    /// The outputs, as far as they are known before a run.
    fn outputs(&self, model: &Self::Model) -> Result<Vec<TensorInfo>>;

    /// Makes a session. The model outlives it.
    fn open(&self, model: &Self::Model) -> Result<Self::Session>;

    /// Makes a tensor with a copy of the host's data.
    fn tensor(&self, host: &HostTensor) -> Result<Self::Tensor>;

    /// Copies a tensor to the host.
    fn copy_to_host(&self, tensor: &Self::Tensor) -> Result<HostTensor>;

    /// Overwrites a tensor with host data of the same type and shape.
    fn copy_from_host(&self, tensor: &mut Self::Tensor, host: &HostTensor) -> Result<()>;

    /// Makes a copy of a tensor. By default it goes through the host.
    fn clone_tensor(&self, tensor: &Self::Tensor) -> Result<Self::Tensor> {
        self.tensor(&self.copy_to_host(tensor)?)
    }

    /// Overwrites a tensor with another of the same type and shape. By default it goes through
    /// the host.
    fn copy(&self, to: &mut Self::Tensor, from: &Self::Tensor) -> Result<()> {
        self.copy_from_host(to, &self.copy_to_host(from)?)
    }

    /// Runs the model. It is also given wrong inputs, and must leave the session usable then.
    fn run(
        &self,
        session: &mut Self::Session,
        inputs: &[&Self::Tensor],
    ) -> Result<Vec<Self::Tensor>>;

    /// Declares the operations that lead from a model to a session: by default one, `open`.
    /// Override it to split that into the runtime's own stages, and to add other operations.
    fn declare(self: &Arc<Self>, api: &mut Api, handles: &Handles<Self>) {
        if Self::MODEL_IS_SESSION {
            return;
        }
        let runtime = Arc::clone(self);
        api.try_create("open", handles.session, handles.model.parent(), move |model| {
            runtime.open(model)
        });
    }

    /// How the built-in runtimes write a program that shows a finding. No part of the public API.
    #[doc(hidden)]
    fn project(&self, _: &repro::Script<'_>) -> Option<repro::Project> {
        None
    }
}

/// A setting that may lower a runtime's use of memory. A report shows it only if it did.
#[doc(hidden)]
#[derive(Debug)]
pub struct MemorySetting {
    /// As [`Runtime::with_option`] takes it.
    pub(crate) option: (&'static str, &'static str),
    /// What it does, to follow "to": "turn the arena off".
    pub(crate) purpose: &'static str,
    /// The lines that do the same in the user's own code. They are empty if there is no such API.
    pub(crate) python: &'static str,
    pub(crate) c: &'static str,
}

/// The kinds of handle that the standard operations use.
#[derive(Debug)]
#[non_exhaustive]
pub struct Handles<R: Runtime> {
    /// A loaded model.
    pub model: Handle<R::Model>,
    /// A session.
    pub session: Handle<R::Session>,
    /// All that one run takes, with shared free dimensions equal.
    pub inputs: Handle<Inputs<R::Tensor>>,
    /// All that one run gives.
    pub outputs: Handle<Vec<R::Tensor>>,
}

/// One tensor for each of a model's inputs.
#[derive(Debug)]
pub struct Inputs<T> {
    tensors: Vec<T>,
    /// The size of each free dimension.
    sizes: Vec<usize>,
}

impl<T> Inputs<T> {
    /// The tensors, in the order of the model's inputs.
    pub fn tensors(&self) -> &[T] {
        &self.tensors
    }

    /// The tensors, as [`Runtime::run`] takes them.
    pub fn borrowed(&self) -> Vec<&T> {
        operations::borrowed(&self.tensors)
    }

    /// Inputs of the same shapes, with each tensor made from one of these.
    pub fn try_map(&self, make: impl Fn(&T) -> Result<T>) -> Result<Self> {
        let tensors = operations::each(&self.tensors, make)?;
        Ok(Self { tensors, sizes: as_harness(|| self.sizes.clone()) })
    }
}
