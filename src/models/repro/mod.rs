//! Writes, for each finding and suspect, a project that shows it without leakproof.

// Only a built-in runtime reads a script, and only those features bring the templates.
#![cfg_attr(not(feature = "_built-in"), allow(dead_code))]

#[cfg(feature = "_native")]
pub(crate) mod c;
#[cfg(feature = "_built-in")]
mod draw;
#[cfg(feature = "_built-in")]
mod project;
#[cfg(feature = "tract")]
pub(crate) mod rust;
#[cfg(feature = "_built-in")]
mod sources;
#[cfg(feature = "_built-in")]
mod watch;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Runtime;
use super::feed::Feed;
use super::operations::Subject;
use super::source::Material;
use crate::schema::Schema;
use crate::trace::{Trace, TraceFile};
use crate::{Finding, Report};
#[cfg(feature = "_built-in")]
pub(crate) use {project::filled_in, watch::Watch};

/// All that a runtime needs to write the program.
#[derive(Debug)]
pub struct Script<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) trace: &'a Trace,
    pub(crate) finding: &'a Finding,
    pub(crate) is_suspect: bool,
    pub(crate) feed: &'a Feed,
    pub(crate) material: &'a Material,
    /// The model's file name in the project.
    pub(crate) model: &'a str,
    pub(crate) call_timeout: Duration,
}

/// A program, in the runtime's own terms.
#[derive(Debug)]
pub struct Project {
    pub(crate) build: Build,
    /// Each file's path in the project, and its contents.
    pub(crate) files: Vec<(String, Vec<u8>)>,
}

#[derive(Debug)]
#[allow(dead_code, reason = "a build may have only one kind of runtime")]
pub(crate) enum Build {
    /// With the line under `[dependencies]`.
    Cargo(String),
    C {
        /// Whether its laps differ in their values.
        draws_values: bool,
        /// A line for the README.
        advice: String,
    },
}

pub(crate) fn write_all<R: Runtime>(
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
    let findings = report.findings.iter_mut().map(|finding| (finding, false));
    for (finding, is_suspect) in findings.chain(report.suspects.iter_mut().map(|it| (it, true))) {
        let trace = TraceFile::read(&finding.trace).and_then(|file| file.trace(schema));
        let written = trace.ok().and_then(|trace| {
            let script = Script {
                schema,
                trace: &trace,
                finding,
                is_suspect,
                feed: &subject.feed,
                material: &subject.material,
                model: &model,
                call_timeout,
            };
            write_one(folder, &*subject.runtime, &script)
        });
        match written {
            Some(Ok(root)) => finding.repro = Some(root.display().to_string()),
            Some(Err(error)) => report
                .warnings
                .push(format!("no repro was written in {}: {error}", folder.display())),
            None => {
                report.warnings.push("no repro was written: this runtime cannot write one".into())
            }
        }
    }
}

/// Returns the project's folder, or `None` if the runtime cannot write this program.
#[cfg(feature = "_built-in")]
fn write_one(
    folder: &Path,
    runtime: &impl Runtime,
    script: &Script<'_>,
) -> Option<io::Result<PathBuf>> {
    runtime.project(script).map(|program| project::write(folder, &program, script))
}

#[cfg(not(feature = "_built-in"))]
fn write_one(_: &Path, _: &impl Runtime, _: &Script<'_>) -> Option<io::Result<PathBuf>> {
    None
}
