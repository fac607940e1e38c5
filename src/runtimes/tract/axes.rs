//! Gives a name to each axis of an input that a model leaves open, since tract cannot optimise a
//! model until they have one. A repro is given a copy of this file.

use tract_onnx::prelude::{InferenceModel, InferenceModelExt, TDim, TractResult};
use tract_onnx::tract_hir::infer::{Factoid, InferenceFact, ShapeFactoid};

const MOST_AXES: usize = 5;

/// An input with no rank gets the lowest one that the model can be typed with.
pub fn named(model: InferenceModel) -> TractResult<InferenceModel> {
    let facts = || (0..model.inputs.len()).filter_map(|input| model.input_fact(input).ok());
    if facts().any(|fact| fact.shape.is_open()) {
        let mut ranked = (1..=MOST_AXES).filter_map(|rank| with_rank(model.clone(), rank).ok());
        if let Some(ranked) = ranked.find(|ranked| ranked.clone().into_typed().is_ok()) {
            return Ok(ranked);
        }
    }
    with_rank(model, 0)
}

fn with_rank(mut model: InferenceModel, rank: usize) -> TractResult<InferenceModel> {
    for input in 0..model.inputs.len() {
        let fact = model.input_fact(input)?;
        if fact.shape.is_concrete() {
            continue;
        }
        let known: Vec<Option<TDim>> = fact.shape.dims().map(Factoid::concretize).collect();
        let axis = |axis: usize| {
            let known = known.get(axis).cloned().flatten();
            known.unwrap_or_else(|| model.symbols.sym(&format!("axis{axis}")).into())
        };
        let rank = if fact.shape.is_open() { rank } else { known.len() };
        let shape = ShapeFactoid::from((0..rank).map(axis).collect::<Vec<TDim>>());
        let fact = InferenceFact { shape, ..fact.clone() };
        model.set_input_fact(input, fact)?;
    }
    Ok(model)
}
