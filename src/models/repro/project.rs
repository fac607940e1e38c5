//! Puts a runtime's program into a folder, with the model, a README and any manifest.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

use askama::Template;

use super::{Build, Project, Script};
use crate::Finding;
use crate::models::feed::Feed;
use crate::text_file::new_folder;

#[derive(Template)]
#[template(path = "repro/templates/Cargo.toml.in")]
struct Manifest<'a> {
    dependency: &'a str,
    hash: u32,
}

#[derive(Template)]
#[template(path = "repro/templates/README.md.in")]
struct Readme<'a> {
    project: &'a Project,
    finding: Finding,
    is_suspect: bool,
    model: &'a str,
    feed: &'a Feed,
}

/// A template's text, as a file that ends with a line break.
pub(crate) fn filled_in(template: &impl Template) -> String {
    template.render().expect("a string takes every write") + "\n"
}

/// Returns the project's folder, which is a new one in `parent`.
pub(super) fn write(parent: &Path, project: &Project, script: &Script<'_>) -> io::Result<PathBuf> {
    let Script { finding, is_suspect, feed, model, material, .. } = *script;
    // The README is for a bug report, where the paths and allowances of this check mean nothing.
    let finding = Finding { saved: None, shrunk_from: 0, allowance: None, ..finding.clone() };
    let stem = Path::new(model).file_stem().unwrap_or_default().to_string_lossy();
    let root = new_folder(parent, &format!("{stem}-{}", finding.kind))?;
    match &material.bytes {
        Some(bytes) => fs::write(root.join(model), bytes)?,
        None => drop(fs::copy(&material.path, root.join(model))?),
    }
    // OpenVINO's own format keeps its weights in a file of the same stem.
    let weights = material.path.with_extension("bin");
    if model.ends_with(".xml") && weights.is_file() {
        fs::copy(weights, root.join(model).with_extension("bin"))?;
    }
    if let Build::Cargo(dependency) = &project.build {
        fs::create_dir(root.join("src"))?;
        fs::write(root.join("Cargo.toml"), manifest(dependency, &project.files))?;
    }
    let readme = Readme { project, finding, is_suspect, model, feed };
    fs::write(root.join("README.md"), filled_in(&readme))?;
    project.files.iter().try_for_each(|(path, text)| fs::write(root.join(path), text))?;
    Ok(root)
}

/// In a shared target folder, Cargo would take two projects of one name for one, and run the
/// program that it built first. So the name follows from the files.
fn manifest(dependency: &str, files: &[(String, Vec<u8>)]) -> String {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(files) as u32;
    filled_in(&Manifest { dependency, hash })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn two_projects_can_share_a_target_folder() {
        let folder = tempfile::tempdir().unwrap();
        let projects = [3, 4].map(|status| {
            let main = format!("fn main() {{ std::process::exit({status}) }}");
            let files = [("src/main.rs".to_owned(), main.clone().into_bytes())];
            let root = new_folder(folder.path(), "model-crash").unwrap();
            fs::create_dir(root.join("src")).unwrap();
            fs::write(root.join("src/main.rs"), main).unwrap();
            fs::write(root.join("Cargo.toml"), manifest("", &files)).unwrap();
            root
        });
        let statuses = projects.map(|root| {
            let mut cargo = Command::new(env!("CARGO"));
            cargo.args(["run", "--quiet", "--target-dir", "../target"]).current_dir(root);
            cargo.status().unwrap().code()
        });
        assert_eq!(statuses, [Some(3), Some(4)]);
    }
}
