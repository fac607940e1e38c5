//! Writes, for each finding, a project that shows it without leakproof.

// Only a built-in runtime reads a script.
#![cfg_attr(
    not(any(feature = "onnxruntime", feature = "tract", feature = "tvm")),
    allow(dead_code)
)]

#[cfg(any(feature = "onnxruntime", feature = "tvm"))]
pub(super) mod native;
#[cfg(all(test, feature = "cli"))]
mod tests;
pub(super) mod writer;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::Runtime;
use super::feed::{DataSet, Feed};
use super::operations::Subject;
use crate::schema::Schema;
use crate::trace::{Trace, TraceFile};
use crate::{Finding, Report};

/// All that a runtime needs to write the program.
#[derive(Debug)]
pub struct Script<'a> {
    pub(super) schema: &'a Schema,
    pub(super) trace: &'a Trace,
    pub(super) finding: &'a Finding,
    pub(super) feed: &'a Feed,
    pub(super) sets: &'a [DataSet],
    /// The model's file name in the project.
    pub(super) model: &'a str,
    pub(super) call_timeout: Duration,
}

/// A program, in the runtime's own terms.
#[derive(Debug)]
pub struct Project {
    /// The lines under `[dependencies]`.
    pub(super) dependencies: String,
    /// Each file's path in the project, and its contents.
    pub(super) files: Vec<(String, Vec<u8>)>,
    /// Lines for the README.
    pub(super) advice: String,
}

pub(super) fn write_all<R: Runtime>(
    folder: &Path,
    name: &str,
    subject: &Subject<R>,
    schema: &Schema,
    call_timeout: Duration,
    report: &mut Report,
) {
    // The name goes into source code and a manifest.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let model = name.rsplit('/').next().unwrap_or_default().replace(|c| !is_plain(c), "_");
    let stem = Path::new(&model).file_stem().unwrap_or_default().to_string_lossy();
    for finding in &mut report.findings {
        let trace = TraceFile::read(&finding.trace).and_then(|file| file.trace(schema));
        let project = trace.ok().and_then(|trace| {
            subject.runtime.project(&Script {
                schema,
                trace: &trace,
                finding,
                feed: &subject.feed,
                sets: &subject.sets,
                model: &model,
                call_timeout,
            })
        });
        let Some(project) = project else {
            report.warnings.push("no repro was written: this runtime cannot write one".into());
            continue;
        };
        let written = new_folder(folder, &format!("{stem}-{}", finding.kind)).and_then(|root| {
            fs::create_dir(root.join("src"))?;
            fs::write(root.join(&model), &subject.bytes)?;
            fs::write(root.join("Cargo.toml"), manifest(&project))?;
            fs::write(root.join("README.md"), readme(&project, finding, &model, &subject.feed))?;
            project.files.iter().try_for_each(|(path, text)| fs::write(root.join(path), text))?;
            Ok(root)
        });
        match written {
            Ok(root) => finding.repro = Some(root.display().to_string()),
            Err(error) => report
                .warnings
                .push(format!("no repro was written in {}: {error}", folder.display())),
        }
    }
}

/// Never an existing folder: someone may have edited the program in it.
fn new_folder(parent: &Path, name: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let mut folder = parent.join(name);
    for number in 2.. {
        match fs::create_dir(&folder) {
            Err(taken) if taken.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| folder),
        }
        folder = parent.join(format!("{name}-{number}"));
    }
    Err(io::ErrorKind::StorageFull.into())
}

/// In a shared target folder, Cargo would take two projects of one name for one, and run the
/// program that it built first. So the name follows from the files.
fn manifest(project: &Project) -> String {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&project.files) as u32;
    format!(
        "[package]\nname = \"repro-{hash:08x}\"\nversion = \"0.0.0\"\nedition = \"2021\"\n\
         publish = false\n\n[[bin]]\nname = \"repro\"\npath = \"src/main.rs\"\n\n\
         [dependencies]\n{}\n# Keeps it out of any workspace above this folder.\n[workspace]\n",
        project.dependencies
    )
}

fn readme(project: &Project, finding: &Finding, model: &str, feed: &Feed) -> String {
    let bare =
        Finding { saved: None, shrunk_from: 0, allowance: None, ..finding.clone() }.to_string();
    let details: String =
        bare.lines().map(|line| format!("{}\n", format!("    {line}").trim_end())).collect();
    let (runtime, kind) = (feed.runtime.as_deref().unwrap_or_default(), finding.kind);
    let advice = &project.advice;
    let behaviour = match finding.growth {
        Some(_) => {
            "It prints the growth that it measures, and exits 1 while that is there, else 0."
        }
        None => "It exits 1 while the fault is there, else 0.",
    };
    let weights = if feed.loads_from_bytes {
        ""
    } else {
        "Copy the model's external weights next to it first.\n"
    };
    format!(
        "# {runtime}: {kind} with `{model}`\n\n\
         ## What happens\n\n{details}\n\
         One pass through `repeat` is a lap. All that a lap makes is dropped when it ends.\n\n\
         ## To reproduce\n\n    cargo run --release\n\n{behaviour}\n\
         To try another model, give its path as the argument.\n{advice}{weights}\n\
         ## Versions\n\n- {runtime}\n- {} on {}\n- found by leakproof {}\n",
        std::env::consts::OS,
        std::env::consts::ARCH,
        env!("CARGO_PKG_VERSION"),
    )
}
