//! A model's files, read and vetted.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use super::Format;
use super::data::Data;
use crate::worker;

/// A GGUF file is mapped by its runtime, and may be larger than memory. Up to this size it is also
/// read, to be loaded from memory and damaged.
const LARGEST_GGUF_READ: u64 = 256 << 20;

#[derive(Debug)]
pub(crate) enum Source {
    File(PathBuf),
    Bytes(Vec<u8>),
}

/// All that a check needs of a model's files.
#[derive(Debug, Default)]
pub(crate) struct Material {
    pub path: PathBuf,
    /// `None` for a model that is never loaded from memory.
    pub bytes: Option<Vec<u8>>,
    pub data: Data,
    /// Keeps the path of a model from memory alive.
    pub nameless: Option<File>,
}

/// An input as the model's file has it, with what a runtime may not tell of it.
#[cfg_attr(not(feature = "_onnx"), allow(dead_code))]
pub(crate) struct DeclaredInput {
    pub name: String,
    /// Whether it is a map, a sequence or optional.
    pub is_container: bool,
    /// Whether it has no shape, which a runtime may not tell from that of a scalar.
    pub is_unranked: bool,
}

impl Material {
    /// Also those that have a default. There are none unless the format is one that is read here.
    pub fn declared_inputs(&self, format: Format) -> Vec<DeclaredInput> {
        match (format.of_file(&self.path), &self.bytes) {
            #[cfg(feature = "_onnx")]
            (Format::Onnx, Some(bytes)) => super::onnx::inputs(bytes),
            _ => Vec::new(),
        }
    }

    /// The lengths of the weights' axes, where the format is one that is read here.
    pub fn weight_sizes(&self, format: Format) -> Vec<usize> {
        match (format.of_file(&self.path), &self.bytes) {
            #[cfg(feature = "_onnx")]
            (Format::Onnx, Some(bytes)) => super::onnx::weight_sizes(bytes),
            _ => Vec::new(),
        }
    }
}

impl Source {
    /// With `wants_test_data`, that beside an ONNX model takes the place of `data`.
    pub fn open(
        self,
        format: Format,
        data: Data,
        wants_test_data: bool,
    ) -> Result<Material, String> {
        let (path, bytes, nameless) = match self {
            Self::File(path) => (path.clone(), read(&path, format.of_file(&path))?, None),
            Self::Bytes(bytes) if bytes.is_empty() => return Err("it is empty".into()),
            Self::Bytes(bytes) => {
                let file =
                    tempfile::tempfile().and_then(|mut file| file.write_all(&bytes).map(|()| file));
                let file =
                    file.map_err(|error| format!("no temporary file can be written: {error}"))?;
                worker::os::keep_open_in_children(&file);
                let bytes = Some(bytes).filter(|_| format != Format::SharedLibrary);
                (format!("/dev/fd/{}", file.as_raw_fd()).into(), bytes, Some(file))
            }
        };
        let mut material = Material { path, bytes, data, nameless };
        if format.of_file(&material.path) == Format::Onnx && material.nameless.is_none() {
            read_onnx(&mut material, wants_test_data)?;
        }
        Ok(material)
    }
}

fn read(path: &Path, format: Format) -> Result<Option<Vec<u8>>, String> {
    let len = match fs::metadata(path) {
        Ok(found) if found.is_dir() => return Err("it is a folder, not a model".into()),
        Ok(found) if !found.is_file() => return Err("it is not a regular file".into()),
        found => found.map_or(0, |found| found.len()),
    };
    format.vet(path)?;
    if format == Format::SharedLibrary || format == Format::Gguf && len > LARGEST_GGUF_READ {
        return Ok(None);
    }
    fs::read(path).map(Some).map_err(|error| format!("it cannot be read: {error}"))
}

#[cfg(feature = "_onnx")]
fn read_onnx(material: &mut Material, wants_test_data: bool) -> Result<(), String> {
    let bytes = material.bytes.as_deref().unwrap_or_default();
    let folder = material.path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    super::onnx::vet(bytes, folder)?;
    let folders = if wants_test_data { super::test_data::folders(folder) } else { Vec::new() };
    // The test data of a sequence or a map is in a format of its own, so those are made up.
    if !folders.is_empty() && !super::onnx::inputs(bytes).iter().any(|input| input.is_container) {
        let sets = super::test_data::read(&folders, folder)?;
        material.data = Data { sets, origin: super::data::Origin::TestData };
    }
    Ok(())
}

#[cfg(not(feature = "_onnx"))]
fn read_onnx(_: &mut Material, _: bool) -> Result<(), String> {
    Ok(())
}
