//! Real inputs, and whether they fit a model.

use super::{Dim, HostTensor, Need, Result, TensorInfo};

/// Real inputs, each with the name of the input that it is for, or else in the model's order.
pub(crate) type DataSet = Vec<(Option<String>, HostTensor)>;

/// All the real inputs of a check.
#[derive(Debug, Default)]
pub(crate) struct Data {
    pub sets: Vec<DataSet>,
    pub origin: Origin,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) enum Origin {
    /// There is at most one set. Inputs that it lacks are made up.
    #[default]
    Given,
    /// The `test_data_set_*` folders beside an ONNX model.
    TestData,
    /// Recorded requests, with the file of each.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    Requests(Vec<String>),
}

impl Data {
    /// The smallest request comes first, as the search expects of any size.
    #[cfg(feature = "cli")]
    pub fn of_requests(mut requests: Vec<(String, DataSet)>) -> Self {
        let volume = |tensor: &HostTensor| tensor.shape().iter().product::<usize>();
        requests.sort_by_cached_key(|(_, set)| set.iter().map(|it| volume(&it.1)).sum::<usize>());
        let (files, sets) = requests.into_iter().unzip();
        Self { sets, origin: Origin::Requests(files) }
    }

    /// The name of the argument that picks one of several sets.
    pub fn argument(&self) -> Option<&'static str> {
        let name = if self.is_test_data() { "data_set" } else { "request" };
        (self.sets.len() > 1).then_some(name)
    }

    /// The set that these sizes pick.
    pub fn pick(&self, sizes: &[usize]) -> usize {
        self.argument().and(sizes.first()).map_or(0, |set| (*set).min(self.sets.len() - 1))
    }

    pub fn file(&self, set: usize) -> Option<&String> {
        if let Origin::Requests(files) = &self.origin { files.get(set) } else { None }
    }

    pub fn is_test_data(&self) -> bool {
        self.origin == Origin::TestData
    }

    /// Whether each set is all that a run is given, so that nothing is made up.
    pub fn is_whole(&self) -> bool {
        self.sets.len() > 1 || self.file(0).is_some()
    }

    /// The first name in the user's own data that is none of these inputs.
    pub fn unknown_name(&self, signature: &[TensorInfo]) -> Option<&String> {
        let sets = self.sets.iter().filter(|_| !self.is_test_data());
        let mut names = sets.flatten().flat_map(|(name, _)| name);
        names.find(|name| signature.iter().all(|info| info.name != **name))
    }

    /// For each set, the position in it of each of the model's inputs.
    pub fn positions(&self, signature: &[TensorInfo]) -> Result<Vec<Vec<Option<usize>>>> {
        let of_set = |(index, set): (usize, &DataSet)| {
            // The names in test data are often left over from other tools. Its order then counts.
            let is_known = |name: &String| signature.iter().any(|info| info.name == *name);
            let goes_by_order = self.is_test_data()
                && !set.iter().all(|(name, _)| name.as_ref().is_some_and(is_known));
            positions(signature, set, (goes_by_order, self.is_whole())).map_err(|why| {
                match self.file(index) {
                    Some(file) => format!("the request {file} does not fit it: {why}").into(),
                    None if self.is_test_data() => {
                        format!("the test_data_set_* beside it does not fit: {why}").into()
                    }
                    None => why,
                }
            })
        };
        self.sets.iter().enumerate().map(of_set).collect()
    }
}

fn positions(
    signature: &[TensorInfo],
    set: &DataSet,
    (goes_by_order, must_be_whole): (bool, bool),
) -> Result<Vec<Option<usize>>> {
    let mut positions = vec![None; signature.len()];
    for (position, (name, tensor)) in set.iter().enumerate() {
        let name = name.clone().filter(|_| !goes_by_order);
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
    let is_missing = |(info, position): &(&TensorInfo, &Option<usize>)| {
        position.is_none() && info.need == Need::Always
    };
    match signature.iter().zip(&positions).find(is_missing).filter(|_| must_be_whole) {
        Some((info, _)) => Err(format!("the input `{}` is missing", info.name).into()),
        None => Ok(positions),
    }
}

fn check_fit(
    TensorInfo { name, element, shape, is_of_any_rank, .. }: &TensorInfo,
    given: &HostTensor,
) -> Result<()> {
    if *element != given.element() {
        let (wanted, given) = (element, given.element());
        let types = format!("{wanted:?}, and the data is {given:?}").to_lowercase();
        return Err(format!("the input `{name}` takes {types}: convert it").into());
    }
    let fits = |(dim, size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != size);
    // A model that gives no shape for an input looks as if it took a scalar.
    if *is_of_any_rank
        || shape.is_empty()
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
