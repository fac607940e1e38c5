//! How to make a model's inputs: from its signature, or from data that the user has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::data::Data;
use super::expression::Expression;
use super::fill::{Fill, resized};
use super::operations::{borrowed, each};
use super::{Container, Dim, Element, HostTensor, Need, Result, Runtime, TensorInfo};
use crate::meter::as_harness;
use crate::schema::{SizeRange, sanitise_name};

/// An argument of `make_inputs`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dimension {
    pub name: String,
    pub sizes: SizeRange,
    /// Whether its range ends where it does only because larger runs cost too much.
    pub is_dear: bool,
}

impl Dimension {
    pub fn new(name: String, sizes: SizeRange) -> Self {
        Self { name, sizes, is_dear: false }
    }
}

/// One input. Its axes know the free dimensions by their positions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub name: String,
    pub element: Element,
    pub axes: Vec<Expression<usize>>,
    pub containers: Vec<Container>,
    pub need: Need,
    /// Its position in each set of real inputs that has it. Empty if it is made up.
    pub given: Vec<Option<usize>>,
    pub fill: Fill,
    /// The dimension that is the number in each of its elements, in place of the fill.
    pub argument: Option<usize>,
}

/// How to make inputs that the model accepts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Feed {
    pub inputs: Vec<Input>,
    pub dimensions: Vec<Dimension>,
    /// The axes of the test data that take no other length.
    pub fixed: Vec<Dimension>,
    pub cache: Option<Cache>,
    /// A model with weights in other files does not load from its bytes alone.
    pub loads_from_bytes: bool,
    /// The runtime's name and version.
    pub runtime: Option<String>,
    /// The bytes that a model and one session hold.
    pub footprint: u64,
    /// Why the model runs on none of these inputs, if that is so.
    pub failure: Option<String>,
}

/// The inputs of a decoder that are the outputs of its last run: its key-value cache.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cache {
    /// The dimension that is its length.
    pub past: usize,
    /// The dimension by which a run lengthens it. With none, it gains one entry.
    pub step: Option<usize>,
    /// Each such input, and its output.
    pub pairs: Vec<(usize, usize)>,
}

impl Cache {
    /// The runs that follow the first. Two show that a cache which was fed back can be again.
    pub const STEPS: usize = 2;

    /// Goes on from the `outputs` of a run at these sizes, with as few new tokens as it can, and
    /// with each argument at its least.
    pub fn generate<R: Runtime>(
        &self,
        (runtime, session): (&R, &mut R::Session),
        (feed, data): (&Feed, &Data),
        sizes: &[usize],
        mut outputs: Vec<R::Tensor>,
    ) -> Result<Vec<R::Tensor>> {
        let mut sizes = as_harness(|| sizes.to_vec());
        for argument in feed.inputs.iter().filter_map(|input| input.argument) {
            sizes[argument] = feed.dimensions[argument].sizes.low;
        }
        for _ in 0..Self::STEPS {
            let added =
                |step: usize| std::mem::replace(&mut sizes[step], feed.dimensions[step].sizes.low);
            let added = self.step.map_or(1, added);
            sizes[self.past] += added;
            let mut inputs = feed.tensors(runtime, data, &sizes)?;
            for &(input, output) in &self.pairs {
                std::mem::swap(
                    &mut inputs[input],
                    outputs.get_mut(output).ok_or("an output is missing")?,
                );
            }
            outputs = runtime.run(session, &borrowed(&inputs))?;
        }
        Ok(outputs)
    }
}

impl Feed {
    /// A real input fixes the free dimensions that it has. Test data is only a sample of them.
    pub fn of(signature: &[TensorInfo], data: &Data) -> Result<Self> {
        let (positions, shapes) = (data.positions(signature)?, expressions(signature));
        let choices = || SizeRange { is_axis: false, ..(0..=data.sets.len() - 1).into() };
        let picker = data.argument().map(|name| Dimension::new(name.into(), choices()));
        let mut dimensions = Vec::from_iter(picker);
        let sets = || data.sets.iter().zip(&positions);
        let first = |index: usize| sets().find_map(|(set, at)| Some(&set[at[index]?].1));
        let mut fixed = BTreeMap::new();
        for (index, axes) in shapes.iter().enumerate() {
            for (axis, size) in
                axes.iter().zip(first(index).into_iter().flat_map(HostTensor::shape))
            {
                // Only a dimension plus a constant is solved for.
                let (at_zero, at_one) = (axis.value(&|_| 0), axis.value(&|_| 1));
                if let ([name], 1.0) = (&axis.dimensions()[..], at_one - at_zero) {
                    fixed.entry((*name).clone()).or_insert(*size as i64 - at_zero as i64);
                }
            }
        }
        let is_sample = data.is_test_data();
        let mut resolve = |name: &String| {
            let usual = fixed.get(name).map(|size| usize::try_from(*size).unwrap_or(0));
            if usual.is_some_and(|size| !is_sample || size == 0) {
                return Expression::Number(fixed[name]);
            }
            let index = dimensions.iter().position(|it| it.name == *name).unwrap_or_else(|| {
                let sizes = SizeRange { usual, ..(1..=1).into() }.at(usual.unwrap_or(1));
                dimensions.push(Dimension::new(name.clone(), sizes));
                dimensions.len() - 1
            });
            Expression::Dimension(index)
        };
        let describes = |axis: &&Expression<String>, size: usize| {
            axis.dimensions().iter().all(|name| fixed.contains_key(*name))
                && axis.value(&|name| fixed[name] as usize) == size as f64
        };
        let mut inputs = Vec::new();
        for (index, info) in signature.iter().enumerate() {
            let declared = &shapes[index];
            let is_real = data.is_whole() || first(index).is_some();
            let axes = match first(index).map(HostTensor::shape) {
                Some(real) => (0..real.len())
                    .map(|at| match declared.get(at).filter(|it| describes(it, real[at])) {
                        Some(axis) if declared.len() == real.len() => axis.replace(&mut resolve),
                        _ => Expression::Number(real[at] as i64),
                    })
                    .collect(),
                None if is_real => Vec::new(),
                None => declared.iter().map(|axis| axis.replace(&mut resolve)).collect(),
            };
            let given = positions.iter().filter(|_| is_real).map(|set| set[index]).collect();
            inputs.push(Input {
                name: info.name.clone(),
                element: info.element,
                axes,
                containers: info.containers.clone(),
                need: info.need.clone(),
                given,
                fill: Fill::Constant(1),
                argument: None,
            });
        }
        Ok(Self { inputs, dimensions, loads_from_bytes: true, ..Self::default() })
    }

    /// Replaces the dimension `sum` by the sum of two others.
    pub fn make_a_sum(&mut self, sum: usize, (a, b): (usize, usize)) {
        let [a, b] = [a, b].map(|index| Expression::Dimension(index - usize::from(index > sum)));
        self.replace(sum, &Expression::binary('+', a, b));
    }

    /// Takes a dimension out, and leaves its axes at its low end.
    pub fn fix(&mut self, dimension: usize) {
        self.fixed.insert(0, self.dimensions[dimension].clone());
        self.replace(dimension, &Expression::Number(self.dimensions[dimension].sizes.low as i64));
    }

    /// `with` knows the dimensions by the positions that they have afterwards.
    fn replace(&mut self, dimension: usize, with: &Expression<usize>) {
        let mut replace = |index: &usize| match *index == dimension {
            true => with.clone(),
            false => Expression::Dimension(index - usize::from(*index > dimension)),
        };
        for axis in self.inputs.iter_mut().flat_map(|input| &mut input.axes) {
            *axis = axis.replace(&mut replace);
        }
        for argument in self.inputs.iter_mut().flat_map(|input| &mut input.argument) {
            *argument -= usize::from(*argument > dimension);
        }
        self.dimensions.remove(dimension);
    }

    /// Each dimension and made-up input that never varies, as `name=value`.
    pub fn held(&self) -> Vec<String> {
        let dimensions =
            self.fixed.iter().chain(&self.dimensions).filter(|it| it.sizes.count() == 1);
        let dimensions = dimensions.map(|it| format!("{}={}", it.name, it.sizes.low));
        let made_up = self.inputs.iter().filter(|it| it.given.is_empty() && it.argument.is_none());
        let inputs = made_up.filter_map(|input| match input.fill {
            Fill::Constant(number) => Some(format!("{}={number}", sanitise_name(&input.name))),
            Fill::Varied(_) | Fill::Words => None,
        });
        dimensions.chain(inputs).collect()
    }

    /// How many loaded models a trace may hold, if they are so large that it matters.
    pub fn most_models(&self) -> Option<usize> {
        const ROOM: u64 = 1 << 30;
        (self.footprint > ROOM / 16).then(|| (ROOM / self.footprint).max(3) as usize)
    }

    /// How many traces fit side by side in half of this much memory.
    pub fn most_jobs(&self, memory: u64) -> usize {
        let each = self.most_models().map_or(1, |most| most as u64 * self.footprint);
        usize::try_from(memory / 2 / each).unwrap_or(usize::MAX).max(1)
    }

    /// Whether a dimension is only ever the first axis of an input, as a batch is.
    pub fn is_outermost(&self, dimension: usize) -> bool {
        let mut inner = self.inputs.iter().flat_map(|input| input.axes.iter().skip(1));
        !inner.any(|axis| axis.dimensions().contains(&&dimension))
    }

    /// Whether it is that, of an input that has further axes.
    pub fn is_a_batch(&self, dimension: usize) -> bool {
        let has_rows = |input: &Input| input.axes.len() > 1 && input.has_axis(dimension);
        self.is_outermost(dimension) && self.inputs.iter().any(has_rows)
    }

    /// An input, and an axis of it that is this dimension and nothing more.
    pub fn place_of(&self, dimension: usize) -> Option<(usize, usize)> {
        let is_it = |axis: &Expression<usize>| *axis == Expression::Dimension(dimension);
        self.inputs
            .iter()
            .enumerate()
            .find_map(|(index, input)| Some((index, input.axes.iter().position(is_it)?)))
    }

    pub fn smallest(&self) -> Vec<usize> {
        self.dimensions.iter().map(|dimension| dimension.sizes.low).collect()
    }

    pub fn host_inputs(&self, data: &Data, sizes: &[usize]) -> Result<Vec<HostTensor>> {
        let set = data.pick(sizes);
        let make = |input: &Input| match input.given.get(set) {
            Some(Some(position)) => {
                let (real, shape) = (&data.sets[set][*position].1, input.shape(sizes));
                let axes: Vec<_> = input.free_axes().map(|at| (at, shape[at])).collect();
                Ok(resized(real, &axes)?.within(&input.containers))
            }
            Some(None) => Ok(HostTensor::absent()),
            None => input.made_up(sizes, 0),
        };
        as_harness(|| self.inputs.iter().map(make).collect())
    }

    pub fn tensors<R: Runtime>(
        &self,
        runtime: &R,
        data: &Data,
        sizes: &[usize],
    ) -> Result<Vec<R::Tensor>> {
        each(&self.host_inputs(data, sizes)?, |host| runtime.tensor(host))
    }

    /// How many elements all the inputs have.
    pub fn volume(&self, sizes: &[usize]) -> f64 {
        let volume = |input: &Input| input.shape(sizes).iter().map(|n| *n as f64).product::<f64>();
        self.inputs.iter().map(volume).sum()
    }
}

impl Input {
    pub fn shape(&self, sizes: &[usize]) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.value(&|index| sizes[*index]) as usize).collect()
    }

    pub fn fill_at(&self, sizes: &[usize]) -> Fill {
        self.argument.map_or(self.fill, |dimension| Fill::Constant(sizes[dimension]))
    }

    pub fn made_up(&self, sizes: &[usize], seed: usize) -> Result<HostTensor> {
        let tensor = self.fill_at(sizes).tensor(self.element, &self.shape(sizes), seed)?;
        Ok(tensor.within(&self.containers))
    }

    /// The positions of the axes that depend on a dimension.
    pub fn free_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.axes.len()).filter(|at| !self.axes[*at].dimensions().is_empty())
    }

    /// Whether one of its axes is this dimension and nothing more.
    pub fn has_axis(&self, dimension: usize) -> bool {
        self.axes.contains(&Expression::Dimension(dimension))
    }

    pub fn is_varied(&self) -> bool {
        !matches!(self.fill, Fill::Constant(_))
    }
}

/// The axes of each input, over the names that the dimensions have in a trace.
fn expressions(signature: &[TensorInfo]) -> Vec<Vec<Expression<String>>> {
    let all = || signature.iter().flat_map(|info| &info.shape);
    let is_an_axis = |name: &&String| all().any(|dim| *dim == Dim::Free((*name).clone()));
    let named = |name: &str| Expression::Dimension(sanitise_name(name));
    let expression = |(axis, dim): (usize, &Dim)| match dim {
        Dim::Fixed(size) => Expression::Number(*size as i64),
        // A name such as `batch-size` is no subtraction, unless `batch` or `size` is an axis too.
        Dim::Free(name) if !["", "?"].contains(&name.as_str()) => Expression::parse(name)
            .filter(|it| name.contains(['+', '*']) || it.dimensions().iter().any(is_an_axis))
            .map_or_else(|| named(name), |it| it.replace(&mut |name| named(name))),
        Dim::Sum(constant, terms) => {
            let terms = terms.iter().map(|(name, times)| match times {
                1 => named(name),
                _ => Expression::binary('*', Expression::Number(*times), named(name)),
            });
            let terms = terms.chain((*constant != 0).then_some(Expression::Number(*constant)));
            terms
                .reduce(|sum, term| Expression::binary('+', sum, term))
                .unwrap_or(Expression::Number(0))
        }
        Dim::Free(_) | Dim::Unknown => named(&format!("axis{axis}")),
    };
    signature.iter().map(|info| info.shape.iter().enumerate().map(expression).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_models_get_fewer_handles_and_jobs() {
        for (mebibytes, models, jobs) in [(100, Some(10), 4), (600, Some(3), 2), (6000, Some(3), 1)]
        {
            let feed = Feed { footprint: mebibytes << 20, ..Feed::default() };
            assert_eq!((feed.most_models(), feed.most_jobs(8 << 30)), (models, jobs));
        }
        assert_eq!(Feed::default().most_models(), None);
    }

    #[test]
    fn names_are_solved_where_they_are_arithmetic() {
        for (axes, names, shape) in [
            (vec!["past", "seq", "past + seq"], "past seq", vec![2, 3, 5]),
            (vec!["h", "h//2", "h-1"], "h", vec![2, 1, 1]),
            (vec!["batch-size", "a/b", "2*n"], "batch-size a/b n", vec![2, 3, 8]),
            (vec!["?", "?", "batch size"], "axis0 axis1 batch_size", vec![2, 3, 4]),
        ] {
            let axes = axes.into_iter().map(|name| Dim::Free(name.into())).collect();
            let feed =
                Feed::of(&[TensorInfo::new("x", Element::F32, axes)], &Data::default()).unwrap();
            let found: Vec<&str> = feed.dimensions.iter().map(|it| it.name.as_str()).collect();
            assert_eq!((found.join(" "), feed.inputs[0].shape(&[2, 3, 4])), (names.into(), shape));
        }
    }
}
