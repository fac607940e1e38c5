//! The little of an ONNX model that is read here: where its weights are and how large, and what
//! kinds of input it has.

use std::fs;
use std::path::Path;

use prost::Message;

use super::source::DeclaredInput;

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
pub(super) struct Weight {
    #[prost(uint64, repeated, tag = "1")]
    shape: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    external: Vec<Entry>,
    #[prost(int32, tag = "14")]
    data_location: i32,
}

/// Where in another file a tensor's data is.
pub(super) struct Place<'a> {
    pub file: &'a Path,
    pub offset: u64,
    length: Option<u64>,
}

impl Weight {
    /// Its entries count only if it also says that its data is external.
    pub fn place(&self) -> Option<Place<'_>> {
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

/// Whether the model is whole, with all its weights in `folder`.
pub(super) fn vet(bytes: &[u8], folder: &Path) -> Result<(), String> {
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

fn declared(input: &Input) -> DeclaredInput {
    let of = input.of.as_ref();
    DeclaredInput {
        name: String::from_utf8_lossy(&input.name).into_owned(),
        is_container: of.is_some_and(|it| it.tensor.is_none()),
        is_unranked: of.and_then(Type::innermost).is_some_and(|it| it.shape.is_none()),
    }
}

pub(super) fn inputs(bytes: &[u8]) -> Vec<DeclaredInput> {
    let graph = Model::decode(bytes).ok().and_then(|model| model.graph);
    graph.iter().flat_map(|graph| &graph.inputs).map(declared).collect()
}

/// The length of each axis of each weight.
pub(super) fn weight_sizes(bytes: &[u8]) -> Vec<usize> {
    let Some(graph) = Model::decode(bytes).ok().and_then(|it| it.graph) else { return Vec::new() };
    let constants = graph.nodes.iter().flat_map(|node| &node.attributes).flat_map(|it| &it.weight);
    graph.weights.iter().chain(constants).flat_map(|it| &it.shape).map(|n| *n as usize).collect()
}

fn find_weights(graph: &Graph, folder: &Path) -> Result<(), String> {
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
