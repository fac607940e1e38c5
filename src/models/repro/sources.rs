//! Where a program gets the data of each input, in any language.

use super::Script;
use crate::models::feed::Input;
use crate::models::{Element, HostTensor};

pub(super) enum Source<'a> {
    MadeUp,
    Absent,
    /// Real strings, which are written into the code.
    Strings(&'a HostTensor),
    /// Real numbers, in the file `inputs.bin`.
    Recorded(Element),
}

impl<'a> Script<'a> {
    fn real(&self, set: usize, input: &Input) -> Option<&'a HostTensor> {
        input.given.get(set)?.map(|at| &self.material.data.sets[set][at].1)
    }

    /// One for each input. If one has strings or is left out, there is a list for each set of real
    /// inputs, and otherwise one serves them all.
    pub(super) fn sources(&self) -> Vec<Vec<Source<'a>>> {
        let (inputs, sets) = (&self.feed.inputs, self.material.data.sets.len());
        let source = |set, input| match self.real(set, input) {
            Some(real) if real.element() == Element::String => Source::Strings(real),
            Some(real) => Source::Recorded(real.element()),
            None if input.given.is_empty() => Source::MadeUp,
            None => Source::Absent,
        };
        let differs =
            |input: &Input| input.element == Element::String || input.given.contains(&None);
        (0..if inputs.iter().any(differs) { sets.max(1) } else { 1 })
            .map(|set| inputs.iter().map(|input| source(set, input)).collect())
            .collect()
    }

    /// An expression for an input's position in `inputs.bin`. `names` are those of the sizes.
    pub(super) fn position(&self, index: usize, names: &[String]) -> String {
        match self.material.data.argument() {
            Some(_) => format!("{} * {} + {index}", names[0], self.feed.inputs.len()),
            None => index.to_string(),
        }
    }

    /// The path and the contents of the file of real tensors, as a program's `recorded` reads it.
    pub(super) fn recorded(&self) -> Option<(String, Vec<u8>)> {
        let sets = 0..self.material.data.sets.len();
        let tensors =
            sets.flat_map(|set| self.feed.inputs.iter().map(move |it| self.real(set, it)));
        let (tensors, mut offsets, mut body) = (Vec::from_iter(tensors), Vec::new(), Vec::new());
        for tensor in &tensors {
            offsets.extend(((tensors.len() * 8 + body.len()) as u64).to_le_bytes());
            let Some(tensor) = tensor else { continue };
            let numbers = [&[tensor.shape().len()], tensor.shape(), &[tensor.bytes().len()]];
            body.extend(numbers.concat().into_iter().flat_map(|it| (it as u64).to_le_bytes()));
            body.extend(tensor.bytes());
        }
        (!offsets.is_empty()).then(|| ("inputs.bin".into(), [offsets, body].concat()))
    }
}
