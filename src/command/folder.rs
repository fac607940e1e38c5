//! Finds the models in a folder.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::arguments::RuntimeName;
use crate::models::has_extension;

/// What is looked for without `--runtime`. A shared library is not among these, since checking one
/// runs it.
const FORMATS: &[&str] = &["onnx", "ort", "tflite", "gguf", "xml"];

/// A path that is no folder is a model. The order is the same on every machine, so that shards
/// agree on it.
pub fn find_models(path: &Path, runtime: Option<RuntimeName>) -> Result<Vec<PathBuf>, String> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let extensions = runtime.map_or(FORMATS, RuntimeName::extensions);
    let models = walk(path, extensions);
    match models.is_empty() {
        true => {
            Err(format!("there is no .{} file in {}", extensions.join(" or ."), path.display()))
        }
        false => Ok(models),
    }
}

fn walk(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let is_hidden = |entry: &DirEntry| {
        entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    // Of all XML files, OpenVINO's are those with weights beside them.
    let is_model = |path: &Path| {
        extensions.iter().any(|extension| has_extension(path, extension))
            && (!has_extension(path, "xml") || path.with_extension("bin").exists())
    };
    let mut models = Vec::new();
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| !is_hidden(entry)) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() || !is_model(entry.path()) => {}
            Ok(entry) => models.push(entry.into_path()),
            // A model or a folder that cannot be read gets a result that says so.
            Err(error) if error.loop_ancestor().is_none() => {
                models.extend(
                    error.path().filter(|at| is_model(at) || at.is_dir()).map(Path::to_owned),
                );
            }
            Err(_) => {}
        }
    }
    models
}
