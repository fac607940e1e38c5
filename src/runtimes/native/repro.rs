//! A trace as a C program that opens a native runtime, and needs nothing but a compiler.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use askama::Template;

use super::locate::{Whereabouts, locate};
use crate::models::repro::c::{Calls, literal};
use crate::models::repro::{Build, Project, Script, Watch, filled_in};

const SHARED: [(&str, &str); 5] = [
    ("support.h", include_str!("c/support.h")),
    ("host.h", include_str!("c/host.h")),
    ("binding.h", include_str!("c/binding.h")),
    ("operations.h", include_str!("c/operations.h")),
    ("watch.h", include_str!("c/watch.h")),
];

pub(crate) struct Native<'a> {
    pub whereabouts: &'a Whereabouts,
    pub library: Option<&'a Path>,
    /// Its `runtime.h`, and any files that this includes, by name.
    pub binding: &'a [(&'a str, &'a str)],
    /// The statements of `configure`.
    pub settings: Vec<String>,
}

#[derive(Template)]
#[template(path = "native/templates/repro.c.in")]
struct Main<'a> {
    native: &'a Native<'a>,
    calls: &'a Calls,
    watch: Watch,
    new_thread: bool,
    /// These two are literals.
    model: String,
    library: String,
}

impl Native<'_> {
    pub fn project(&self, script: &Script<'_>) -> Option<Project> {
        let Whereabouts { name, file, variable, .. } = self.whereabouts;
        let library = std::path::absolute(locate(self.whereabouts, self.library).ok()?).ok()?;
        let calls = Calls::new(script)?;
        let main = filled_in(&Main {
            native: self,
            calls: &calls,
            watch: Watch::new(script),
            new_thread: script.trace.new_thread,
            model: literal(script.model),
            library: literal(library.as_os_str().as_bytes()),
        });
        let texts = SHARED.iter().chain(self.binding).copied().chain([("repro.c", &*main)]);
        let texts = texts.map(|(name, text)| (name.to_owned(), text.into()));
        Some(Project {
            files: texts.chain(calls.recorded).collect(),
            build: Build::C {
                draws_values: calls.counts_laps,
                advice: format!(
                    "To use another copy of {name}, set `{variable}` to the path of its `{file}`."
                ),
            },
        })
    }
}

/// The statement that points `variable` to these names, with a null pointer after them.
#[cfg(any(feature = "onnxruntime", feature = "litert"))]
pub(crate) fn list_of_names(variable: &str, names: &[&String]) -> Option<String> {
    let texts = String::from_iter(names.iter().map(|name| literal(name) + ", "));
    (!names.is_empty())
        .then(|| format!("static const Text names[] = {{{texts}NULL}};\n    {variable} = names;"))
}
