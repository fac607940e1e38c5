//! The little of ONNX's files that is read here: where a model's weights are and how large, which
//! of its inputs have no shape, and its test data.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use prost::Message;

use super::data::DataSet;
use super::{Element, HostTensor, Result};

// Each message has only the fields that are needed. The rest are passed over.

#[derive(Message)]
struct Model {
    #[prost(message, optional, tag = "7")]
    graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    operator_sets: Vec<()>,
}

#[derive(Message)]
struct Graph {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    weights: Vec<Weight>,
    #[prost(message, repeated, tag = "11")]
    inputs: Vec<Input>,
}

#[derive(Message)]
struct Input {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    of: Option<Type>,
}

#[derive(Message)]
struct Type {
    #[prost(message, optional, tag = "1")]
    tensor: Option<TensorType>,
    #[prost(message, optional, boxed, tag = "4")]
    sequence: Option<Box<Holder>>,
    #[prost(message, optional, boxed, tag = "9")]
    optional: Option<Box<Holder>>,
}

#[derive(Message)]
struct Holder {
    #[prost(message, optional, tag = "1")]
    of: Option<Type>,
}

impl Type {
    /// The tensor that it is, or that it holds.
    fn innermost(&self) -> Option<&TensorType> {
        let inner = || self.sequence.as_ref().or(self.optional.as_ref())?.of.as_ref()?.innermost();
        self.tensor.as_ref().or_else(inner)
    }
}

#[derive(Message)]
struct TensorType {
    #[prost(message, optional, tag = "2")]
    shape: Option<()>,
}

#[derive(Message)]
struct Node {
    #[prost(message, repeated, tag = "5")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct Attribute {
    #[prost(message, optional, tag = "5")]
    weight: Option<Weight>,
    #[prost(message, optional, tag = "6")]
    graph: Option<Graph>,
}

#[derive(Message)]
struct Weight {
    #[prost(uint64, repeated, tag = "1")]
    shape: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    external: Vec<Entry>,
    #[prost(int32, tag = "14")]
    data_location: i32,
}

/// Where in another file a tensor's data is.
struct Place<'a> {
    file: &'a Path,
    offset: u64,
    length: Option<u64>,
}

impl Weight {
    /// Its entries count only if it also says that its data is external.
    fn place(&self) -> Option<Place<'_>> {
        const EXTERNAL: i32 = 1;
        let value = |key: &str| self.external.iter().find(|e| e.key == key).map(|e| &e.value);
        let number = |key: &str| value(key)?.parse().ok();
        let file = value("location").filter(|_| self.data_location == EXTERNAL)?.as_ref();
        Some(Place { file, offset: number("offset").unwrap_or(0), length: number("length") })
    }
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Tensor {
    #[prost(uint64, repeated, tag = "1")]
    shape: Vec<u64>,
    #[prost(int32, tag = "2")]
    element: i32,
    #[prost(float, repeated, tag = "4")]
    floats: Vec<f32>,
    /// Also the smaller integers, booleans and the bits of half floats.
    #[prost(int32, repeated, tag = "5")]
    int32s: Vec<i32>,
    #[prost(bytes = "vec", repeated, tag = "6")]
    strings: Vec<Vec<u8>>,
    #[prost(int64, repeated, tag = "7")]
    int64s: Vec<i64>,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes = "vec", tag = "9")]
    little_endian: Vec<u8>,
    #[prost(double, repeated, tag = "10")]
    doubles: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    unsigned: Vec<u64>,
}

/// Whether the model is whole, with all its weights in `folder`.
pub(super) fn vet(bytes: &[u8], folder: &Path) -> std::result::Result<(), String> {
    const CUT_OFF: &str = "it is cut off or damaged: export or download the model again";
    // A model begins with its first field, the version of the format.
    let begins_well = bytes.first() == Some(&8);
    // From its third version on, a list of operator sets follows the graph.
    let is_early = begins_well && bytes.get(1).is_some_and(|version| *version < 3);
    match Model::decode(bytes) {
        Ok(Model { graph: Some(graph), operator_sets })
            if is_early || !operator_sets.is_empty() =>
        {
            find_weights(&graph, folder)
        }
        Err(error) if error.to_string().contains("recursion") => {
            Err("its graphs are nested over 30 deep, which is not supported".into())
        }
        _ if begins_well => Err(CUT_OFF.into()),
        _ => Ok(()),
    }
}

fn inputs(bytes: &[u8]) -> impl Iterator<Item = Input> {
    Model::decode(bytes).ok().and_then(|model| model.graph).into_iter().flat_map(|it| it.inputs)
}

pub(super) fn unranked_inputs(bytes: &[u8]) -> Vec<String> {
    let unranked = inputs(bytes).filter_map(|input| {
        let is_unranked = input.of?.innermost()?.shape.is_none();
        is_unranked.then(|| String::from_utf8_lossy(&input.name).into_owned())
    });
    unranked.collect()
}

/// The name of the first input that is a map, a sequence or optional.
pub(super) fn input_that_is_no_tensor(bytes: &[u8]) -> Option<String> {
    let found = inputs(bytes).find(|input| input.of.as_ref().is_some_and(|it| it.tensor.is_none()));
    Some(String::from_utf8_lossy(&found?.name).into_owned())
}

/// The length of each axis of each weight.
pub(super) fn weight_sizes(bytes: &[u8]) -> Vec<usize> {
    let Some(graph) = Model::decode(bytes).ok().and_then(|it| it.graph) else { return Vec::new() };
    let constants = graph.nodes.iter().flat_map(|node| &node.attributes).flat_map(|it| &it.weight);
    graph.weights.iter().chain(constants).flat_map(|it| &it.shape).map(|n| *n as usize).collect()
}

fn find_weights(graph: &Graph, folder: &Path) -> std::result::Result<(), String> {
    let attributes = || graph.nodes.iter().flat_map(|node| &node.attributes);
    for weight in graph.weights.iter().chain(attributes().flat_map(|a| &a.weight)) {
        let Some(Place { file, offset, length }) = weight.place() else { continue };
        let path = folder.join(file);
        let why = match fs::metadata(&path) {
            Ok(file) if file.len() >= offset.saturating_add(length.unwrap_or(0)) => continue,
            Ok(_) => "is cut off, or is a Git LFS pointer: download it again",
            Err(_) => "is missing: put it beside the model",
        };
        return Err(format!("its file of external weights, {}, {why}", path.display()));
    }
    attributes().flat_map(|a| &a.graph).try_for_each(|graph| find_weights(graph, folder))
}

/// The files named `PREFIX0SUFFIX`, `PREFIX1SUFFIX` and so on, in that order.
fn numbered(folder: &Path, prefix: &str, suffix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let number = |name: &str| name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse::<u32>().ok();
    let mut found: Vec<_> = entries
        .filter_map(|entry| Some((number(entry.file_name().to_str()?)?, entry.path())))
        .collect();
    found.sort();
    found.into_iter().map(|(_, path)| path).collect()
}

/// The inputs in each `test_data_set_N` in a folder, with the names that the tensors have.
pub(super) fn test_data(folder: &Path) -> std::result::Result<Vec<DataSet>, String> {
    let read = |path: PathBuf| {
        read_tensor(&path, folder)
            .map_err(|why| format!("its test data {} cannot be used: {why}", path.display()))
    };
    let sets = numbered(folder, "test_data_set_", "").into_iter();
    sets.map(|set| numbered(&set, "input_", ".pb").into_iter().map(read).collect()).collect()
}

fn read_tensor(path: &Path, models_folder: &Path) -> Result<(Option<String>, HostTensor)> {
    let bytes = fs::read(path)?;
    let tensor = Tensor::decode(&bytes[..]).ok().filter(|tensor| tensor.element != 0);
    let mut tensor = tensor.ok_or("it is not a tensor")?;
    if let Some(place) = Weight::decode(&bytes[..])?.place() {
        let shown = place.file.display();
        let data = read_external(&place, &[path.parent().unwrap_or(path), models_folder], &tensor);
        tensor.little_endian = data.map_err(|why| format!("its external file {shown} {why}"))?;
    }
    Ok((Some(tensor.name.clone()).filter(|name| !name.is_empty()), to_host(tensor)?))
}

/// From the first of the folders that has the file. As ONNX asks, it must lie within that folder,
/// or a model from a stranger could have any file of the user's copied into a repro.
fn read_external(place: &Place<'_>, folders: &[&Path], tensor: &Tensor) -> Result<Vec<u8>> {
    if !place.file.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir)) {
        return Err("is outside its folder".into());
    }
    let path = folders.iter().map(|folder| folder.join(place.file)).find(|path| path.is_file());
    let mut file = fs::File::open(path.ok_or("is missing")?)?;
    let size = Element::from_onnx(tensor.element)?.size().unwrap_or(0) as u64;
    let len = tensor.shape.iter().fold(size, |len, axis| len.saturating_mul(*axis));
    if file.metadata()?.len() < place.offset.saturating_add(len) {
        return Err("is cut off".into());
    }
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(place.offset))?;
    file.take(len).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn to_host(tensor: Tensor) -> Result<HostTensor> {
    let element = Element::from_onnx(tensor.element)?;
    let shape: Vec<usize> = tensor.shape.iter().map(|size| *size as usize).collect();
    let Some(size) = element.size() else {
        let strings = tensor.strings.iter().map(|text| String::from_utf8_lossy(text).into_owned());
        return HostTensor::from_strings(&shape, strings.collect());
    };
    let words = (tensor.floats.iter().map(|x| x.to_bits().into()))
        .chain(tensor.doubles.iter().map(|x| x.to_bits()))
        .chain(tensor.int32s.iter().map(|x| *x as u64))
        .chain(tensor.int64s.iter().map(|x| *x as u64))
        .chain(tensor.unsigned);
    let mut bytes = tensor.little_endian;
    bytes.extend(words.flat_map(|word| word.to_le_bytes().into_iter().take(size)));
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(size).for_each(<[u8]>::reverse);
    }
    Ok(HostTensor::from_bytes(element, &shape, bytes).map_err(|_| "it is not a whole tensor")?)
}
