//! How to make a model's inputs: from its signature, or from data that the user has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Dim, Element, HostTensor, Result, TensorInfo};
use crate::report::Dimension;
use crate::schema::sanitise_name;

/// The argument that picks one of several sets of real inputs.
const DATA_SET: &str = "data_set";

/// Real inputs, each with the name of the input that it is for, or else in the model's order.
pub(super) type DataSet = Vec<(Option<String>, HostTensor)>;

/// One input, with each axis as a constant and multiples of the free dimensions, by index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Input {
    pub element: Element,
    pub axes: Vec<(i64, Vec<(usize, i64)>)>,
    /// Its position in each set of real inputs. Empty if it is made up.
    pub given: Vec<usize>,
}

/// How to make inputs that the model accepts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Feed {
    pub inputs: Vec<Input>,
    pub dimensions: Vec<Dimension>,
    /// Whether integer inputs hold 0, and not 1.
    pub zeros: bool,
    /// A model with weights in other files does not load from its bytes alone.
    pub loads_from_bytes: bool,
    /// The runtime's name and version.
    pub runtime: Option<String>,
    /// The bytes that a model and one session hold.
    pub footprint: u64,
}

impl Feed {
    /// A real input fixes the free dimensions that it has. Several sets must each be whole.
    pub fn of(signature: &[TensorInfo], sets: &[DataSet]) -> Result<Self> {
        let positions =
            sets.iter().map(|set| positions(signature, set)).collect::<Result<Vec<_>>>()?;
        let mut dimensions: Vec<Dimension> = Vec::new();
        if sets.len() > 1 {
            if positions.iter().flatten().any(Option::is_none) {
                return Err("a set of test data lacks an input".into());
            }
            dimensions.push(Dimension { name: DATA_SET.into(), low: 0, high: sets.len() - 1 });
        }
        let first = |index: usize| Some(&sets.first()?[positions[0][index]?].1);
        let mut fixed = BTreeMap::new();
        for (index, info) in signature.iter().enumerate() {
            let sizes = first(index).into_iter().flat_map(HostTensor::shape);
            for ((axis, dim), size) in info.shape.iter().enumerate().zip(sizes) {
                if let (constant, [(name, 1)]) = (dim.terms(axis).0, &dim.terms(axis).1[..]) {
                    fixed.entry(name.clone()).or_insert(*size as i64 - constant);
                }
            }
        }
        let mut inputs = Vec::new();
        for (index, info) in signature.iter().enumerate() {
            let mut axis = |(axis, dim): (usize, &Dim)| {
                let ((mut constant, terms), mut free) = (dim.terms(axis), Vec::new());
                for (name, times) in terms {
                    if let Some(size) = fixed.get(&name) {
                        constant = constant.saturating_add(size.saturating_mul(times));
                    } else if let Some(known) = dimensions.iter().position(|d| d.name == name) {
                        free.push((known, times));
                    } else {
                        free.push((dimensions.len(), times));
                        dimensions.push(Dimension { name, low: 1, high: 1 });
                    }
                }
                (constant, free)
            };
            let axes = match first(index) {
                Some(data) => data.shape().iter().map(|size| (*size as i64, Vec::new())).collect(),
                None => info.shape.iter().enumerate().map(&mut axis).collect(),
            };
            let given = positions.iter().filter_map(|set| set[index]).collect();
            inputs.push(Input { element: info.element, axes, given });
        }
        Ok(Self {
            inputs,
            dimensions,
            zeros: false,
            loads_from_bytes: true,
            runtime: None,
            footprint: 0,
        })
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
        !inner.any(|(_, terms)| terms.iter().any(|(index, _)| *index == dimension))
    }

    pub fn smallest(&self) -> Vec<usize> {
        self.dimensions.iter().map(|dimension| dimension.low).collect()
    }

    pub fn host_inputs(&self, sets: &[DataSet], sizes: &[usize]) -> Result<Vec<HostTensor>> {
        let set = if sets.len() > 1 { sizes[0].min(sets.len() - 1) } else { 0 };
        let make = |input: &Input| match input.given.get(set) {
            Some(position) => Ok(sets[set][*position].1.clone()),
            None => HostTensor::filled(input.element, &input.shape(sizes), self.zeros),
        };
        self.inputs.iter().map(make).collect()
    }

    /// How many elements all the inputs have.
    pub fn volume(&self, sizes: &[usize]) -> f64 {
        let volume = |input: &Input| input.shape(sizes).iter().map(|n| *n as f64).product::<f64>();
        self.inputs.iter().map(volume).sum()
    }

    pub fn describe(&self, sizes: &[usize]) -> String {
        let each = self.dimensions.iter().zip(sizes).map(|(d, size)| format!("{}={size}", d.name));
        each.collect::<Vec<_>>().join(", ")
    }
}

impl Input {
    pub fn shape(&self, sizes: &[usize]) -> Vec<usize> {
        let size = |(constant, terms): &(i64, Vec<(usize, i64)>)| {
            let terms =
                terms.iter().map(|&(index, times)| sizes[index] as i128 * i128::from(times));
            usize::try_from(terms.fold(i128::from(*constant), i128::saturating_add).max(0))
                .unwrap_or(usize::MAX)
        };
        self.axes.iter().map(size).collect()
    }
}

impl Dim {
    /// As a constant and multiples of named dimensions.
    fn terms(&self, axis: usize) -> (i64, Vec<(String, i64)>) {
        let (constant, terms) = match self {
            Self::Fixed(size) => (*size as i64, Vec::new()),
            Self::Free(name) if !name.is_empty() => (0, vec![(name.clone(), 1)]),
            Self::Sum(constant, terms) => (*constant, terms.clone()),
            Self::Free(_) | Self::Unknown => (0, vec![(format!("axis{axis}"), 1)]),
        };
        (constant, terms.into_iter().map(|(name, times)| (sanitise_name(&name), times)).collect())
    }
}

/// For each of the model's inputs, its position in the set.
fn positions(signature: &[TensorInfo], set: &DataSet) -> Result<Vec<Option<usize>>> {
    let mut positions = vec![None; signature.len()];
    for (position, (name, tensor)) in set.iter().enumerate() {
        let is_it = |(index, info): &(usize, &TensorInfo)| {
            name.as_ref().map_or(*index == position, |name| *name == info.name)
        };
        let (index, info) = signature.iter().enumerate().find(is_it).ok_or_else(|| {
            let names: Vec<&str> = signature.iter().map(|info| info.name.as_str()).collect();
            let name = name.clone().unwrap_or_else(|| format!("number {position}"));
            format!("it has no input `{name}`; it has {}", names.join(", "))
        })?;
        check_fit(info, tensor)?;
        if positions[index].replace(position).is_some() {
            return Err(format!("the input `{}` is given twice", info.name).into());
        }
    }
    Ok(positions)
}

fn check_fit(
    TensorInfo { name, element, shape, .. }: &TensorInfo,
    given: &HostTensor,
) -> Result<()> {
    if *element != given.element() {
        let (wanted, given) = (element, given.element());
        let types = format!("{wanted:?}, and the data is {given:?}").to_lowercase();
        return Err(format!("the input `{name}` takes {types}: convert it").into());
    }
    let fits = |(dim, size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != size);
    // A model that gives no shape for an input looks as if it took a scalar.
    if shape.is_empty()
        || shape.len() == given.shape().len() && shape.iter().zip(given.shape()).all(fits)
    {
        return Ok(());
    }
    let axes = shape.iter().map(|dim| match dim {
        Dim::Fixed(size) => size.to_string(),
        Dim::Free(name) if !name.is_empty() => name.clone(),
        _ => "?".into(),
    });
    let (wanted, given) = (axes.collect::<Vec<_>>().join(", "), given.shape());
    Err(format!(
        "the input `{name}` takes the shape [{wanted}], and the data has {given:?}: reshape it"
    )
    .into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_models_get_fewer_handles_and_jobs() {
        for (mebibytes, models, jobs) in [(100, Some(10), 4), (600, Some(3), 2), (6000, Some(3), 1)]
        {
            let feed = Feed { footprint: mebibytes << 20, ..Feed::of(&[], &[]).unwrap() };
            assert_eq!((feed.most_models(), feed.most_jobs(8 << 30)), (models, jobs));
        }
        assert_eq!(Feed::of(&[], &[]).unwrap().most_models(), None);
    }
}
