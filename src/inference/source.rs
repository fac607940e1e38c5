//! A model's files, read and vetted.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use super::data::Data;
use super::{Format, TensorInfo};
use crate::worker;

/// A GGUF file is mapped by its runtime, and may be larger than memory. Up to this size it is also
/// read, to be loaded from memory and damaged.
const LARGEST_GGUF_READ: u64 = 256 << 20;

#[derive(Debug)]
pub(super) enum Source {
    File(PathBuf),
    Bytes(Vec<u8>),
}

/// All that a check needs of a model's files.
#[derive(Debug, Default)]
pub(super) struct Material {
    pub path: PathBuf,
    /// `None` for a model that is never loaded from memory.
    pub bytes: Option<Vec<u8>>,
    pub data: Data,
    /// Keeps the path of a model from memory alive.
    pub nameless: Option<File>,
}

impl Material {
    /// The inputs that the file gives no shape for. A runtime may not tell those from scalars.
    pub fn unranked_inputs(&self, format: Format) -> Vec<String> {
        match (format.of_file(&self.path), &self.bytes) {
            #[cfg(feature = "_onnx")]
            (Format::Onnx, Some(bytes)) => super::onnx::unranked_inputs(bytes),
            _ => Vec::new(),
        }
    }

    /// The first input that is a map, a sequence or optional. A runtime that has none of those may
    /// not tell.
    pub fn input_that_is_no_tensor(&self, format: Format) -> Option<String> {
        match (format.of_file(&self.path), &self.bytes) {
            #[cfg(feature = "_onnx")]
            (Format::Onnx, Some(bytes)) => super::onnx::input_that_is_no_tensor(bytes),
            _ => None,
        }
    }

    /// The first input that the user has data for, and that only the file has: one with a default.
    pub fn overridden_input(&self, format: Format, signature: &[TensorInfo]) -> Option<&String> {
        let names = self.data.sets.iter().flatten().flat_map(|(name, _)| name);
        let mut unknown = names.filter(|name| signature.iter().all(|info| info.name != **name));
        let name = unknown.next().filter(|_| !self.data.is_test_data())?;
        let in_the_file: Vec<String> = match (format.of_file(&self.path), &self.bytes) {
            #[cfg(feature = "_onnx")]
            (Format::Onnx, Some(bytes)) => super::onnx::input_names(bytes),
            _ => Vec::new(),
        };
        in_the_file.contains(name).then_some(name)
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
    // The test data of a sequence or a map is in a format of its own, so those are made up.
    if wants_test_data && super::onnx::input_that_is_no_tensor(bytes).is_none() {
        material.data =
            Data { sets: super::test_data::read(folder)?, origin: super::data::Origin::TestData };
    }
    Ok(())
}

#[cfg(not(feature = "_onnx"))]
fn read_onnx(_: &mut Material, _: bool) -> Result<(), String> {
    Ok(())
}
