//! tract-onnx, the built-in runtime.

mod axes;
mod convert;
mod program;

use std::path::Path;
use std::sync::Arc;

use tract_onnx::prelude::{
    Framework, InferenceModel, InferenceModelExt, IntoRunnable, TValue, TVec, Tensor, TypedModel,
    TypedRunnableModel, TypedSimpleState,
};

use crate::Api;
use crate::models::repro::{Project, Script};
use crate::models::{Format, Handles, HostTensor, Result, Runtime, TensorInfo};

const VERSION: &str = env!("LEAKPROOF_TRACT_VERSION");

/// [tract](https://docs.rs/tract-onnx), on ONNX models. Needs the `tract` feature.
///
/// A session is tract's state. The stages on the way to it are operations of their own:
/// `clone_model`, `optimise`, `plan` and `open`, with `clone_optimised`, `clone_session` and
/// `run_plan` beside them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tract;

fn values<'a>(tensors: impl IntoIterator<Item = &'a TValue>) -> TVec<TValue> {
    tensors.into_iter().cloned().collect()
}

/// tract needs no allocation for a few outputs, so a profile must not show this one.
fn listed(outputs: TVec<TValue>) -> Vec<TValue> {
    crate::meter::as_harness(|| outputs.into_vec())
}

/// Changes a tensor in place, unless a state or a model shares it.
fn write(value: &mut TValue, change: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<()> {
    let shared = std::mem::replace(value, Tensor::default().into());
    let mut tensor = tract_onnx::prelude::IntoTensor::into_tensor(shared);
    let result = change(&mut tensor);
    *value = tensor.into();
    result
}

impl Runtime for Tract {
    type Model = InferenceModel;
    type Session = TypedSimpleState;
    type Tensor = TValue;

    const FORMAT: Format = Format::Onnx;

    fn start(&self) -> Result<Option<String>> {
        Ok(Some(format!("tract-onnx {VERSION}")))
    }

    fn load(&self, path: &Path) -> Result<InferenceModel> {
        Ok(axes::named(tract_onnx::onnx().model_for_path(path)?)?)
    }

    fn load_bytes(&self, mut bytes: &[u8]) -> Result<InferenceModel> {
        Ok(axes::named(tract_onnx::onnx().model_for_read(&mut bytes)?)?)
    }

    fn inputs(&self, model: &InferenceModel) -> Result<Vec<TensorInfo>> {
        model.input_outlets()?.iter().map(|outlet| convert::info(model, *outlet)).collect()
    }

    fn outputs(&self, model: &InferenceModel) -> Result<Vec<TensorInfo>> {
        let outlets = model.output_outlets()?.iter();
        Ok(outlets.filter_map(|outlet| convert::info(model, *outlet).ok()).collect())
    }

    fn open(&self, model: &InferenceModel) -> Result<TypedSimpleState> {
        convert::refuse_unknown_operators(model)?;
        Ok(model.clone().into_optimized()?.into_runnable()?.spawn()?)
    }

    fn tensor(&self, host: &HostTensor) -> Result<TValue> {
        Ok(convert::from_host(host)?.into())
    }

    fn copy_to_host(&self, tensor: &TValue) -> Result<HostTensor> {
        convert::to_host(tensor)
    }

    fn copy_from_host(&self, tensor: &mut TValue, host: &HostTensor) -> Result<()> {
        write(tensor, |tensor| convert::fill(tensor, host))
    }

    fn clone_tensor(&self, tensor: &TValue) -> Result<TValue> {
        Ok(tensor.deep_clone().into())
    }

    fn copy(&self, to: &mut TValue, from: &TValue) -> Result<()> {
        write(to, |to| match from.rank() {
            0 => convert::fill(to, &convert::to_host(from)?),
            _ => Ok(to.assign_slice(.., from, .., 0)?),
        })
    }

    fn run(&self, state: &mut TypedSimpleState, inputs: &[&TValue]) -> Result<Vec<TValue>> {
        let outputs = state.run(values(inputs.iter().copied()));
        // A failed run leaves its sizes bound, and later valid runs would fail on them. Before a
        // state's first input is set there is nothing to reset, and `reset_turn` would panic.
        if outputs.is_err() && !state.turn_state.values.is_empty() {
            state.reset_turn()?;
        } else if outputs.is_err() {
            state.turn_state.resolved_symbols = Default::default();
        }
        Ok(listed(outputs?))
    }

    fn declare(self: &Arc<Self>, api: &mut Api, handles: &Handles<Self>) {
        let Handles { model, session, inputs, outputs } = *handles;
        let optimised = api.handle::<TypedModel>("optimised");
        let plan = api.handle::<Arc<TypedRunnableModel>>("plan");

        api.create("clone_model", model, model.read(), InferenceModel::clone);
        api.try_create("optimise", optimised, model.take(), |model| Ok(model.into_optimized()?));
        api.create("clone_optimised", optimised, optimised.read(), TypedModel::clone);
        // Planning a copy lets a kept model be planned lap after lap without optimising again.
        api.try_create("plan", plan, optimised.read(), |model| {
            Ok(model.clone().into_runnable()?)
        });
        api.try_create("open", session, plan.read(), |plan| Ok(plan.spawn()?));
        api.create("clone_session", session, session.read(), TypedSimpleState::clone);
        api.try_create("run_plan", outputs, (plan.read(), inputs.read()), |(plan, inputs)| {
            Ok(listed(plan.run(values(inputs.tensors()))?))
        });
    }

    fn project(&self, script: &Script<'_>) -> Option<Project> {
        program::project(script)
    }
}
