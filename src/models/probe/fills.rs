//! Finds out which made-up inputs can hold varied data, and how large their whole numbers may be.

use super::trials::Trials;
use crate::models::feed::Input;
use crate::models::fill::Fill;
use crate::models::{Element, Runtime, TensorInfo};

/// The bounds to try for whole numbers: a token, a class, a type.
const BOUNDS: [u8; 4] = [99, 15, 3, 1];

/// An input of a fixed size up to this is taken for settings, such as scales, pads or a shape.
const MOST_SETTINGS: usize = 8;

/// Inputs with one of these words in their names describe other inputs. A runtime may trust them
/// to agree with those, and read past the end of a buffer if they do not.
const DESCRIPTIONS: [&str; 6] = ["mask", "len", "position", "size", "shape", "offset"];

pub(super) fn is_description(name: &str) -> bool {
    DESCRIPTIONS.iter().any(|word| name.to_lowercase().contains(word))
}

fn holds_data(input: &Input, name: &str, sizes: &[usize]) -> bool {
    // One string is a whole text, and no setting.
    let is_free = input.free_axes().next().is_some() || input.element == Element::String;
    input.given.is_empty()
        && input.argument.is_none()
        && !is_description(name)
        && (is_free || input.shape(sizes).iter().product::<usize>() > MOST_SETTINGS)
}

/// An input keeps its constant unless the model is seen to take varied data there.
pub(super) fn vary<R: Runtime>(
    trials: &mut Trials<'_, R>,
    signature: &[TensorInfo],
    checks_indices: bool,
) {
    let sizes = trials.feed.smallest();
    let mut fills: Vec<Fill> = trials.feed.inputs.iter().map(|input| input.fill).collect();
    let constants = fills.clone();
    for (index, info) in signature.iter().enumerate() {
        if !holds_data(&trials.feed.inputs[index], &info.name, &sizes) {
            continue;
        }
        let mut accepts = |fill: Fill| {
            trials.feed.inputs[index].fill = fill;
            trials.run(&sizes).is_ok()
        };
        fills[index] = match info.element {
            Element::String if accepts(Fill::Words) => Fill::Words,
            // Such a model may read its strings as numbers.
            Element::String => Fill::Varied(BOUNDS[0]),
            element if element.is_integer() => {
                // The largest number is tried alone, since chance might not draw it.
                let mut bounds = BOUNDS.into_iter().filter(|_| checks_indices);
                let most = bounds.find(|most| accepts(Fill::Constant((*most).into())));
                most.map_or(constants[index], Fill::Varied)
            }
            _ => Fill::Varied(1),
        };
        trials.feed.inputs[index].fill = constants[index];
    }
    let mut runs_with = |fills: &[Fill]| {
        trials.feed.inputs.iter_mut().zip(fills).for_each(|(input, fill)| input.fill = *fill);
        fills == constants || trials.run(&sizes).is_ok()
    };
    if !runs_with(&fills) {
        runs_with(&constants);
    }
}
