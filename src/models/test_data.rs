//! The `test_data_set_*` folders beside an ONNX model.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use prost::Message;

use super::data::DataSet;
use super::onnx::{Place, Weight};
use super::{Element, HostTensor, Result};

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

pub(super) fn folders(models_folder: &Path) -> Vec<PathBuf> {
    numbered(models_folder, "test_data_set_", "")
}

/// The inputs in each of those folders, with the names that the tensors have.
pub(super) fn read(
    folders: &[PathBuf],
    models_folder: &Path,
) -> std::result::Result<Vec<DataSet>, String> {
    let read = |path: PathBuf| {
        read_tensor(&path, models_folder)
            .map_err(|why| format!("its test data {} cannot be used: {why}", path.display()))
    };
    folders
        .iter()
        .map(|set| numbered(set, "input_", ".pb").into_iter().map(read).collect())
        .collect()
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
