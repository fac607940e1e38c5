//! Finds a native runtime's shared library, and opens it once.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::{env, fs};

use crate::models::{self, explain};

/// Where a runtime may be.
#[derive(Debug)]
pub(crate) struct Whereabouts {
    pub name: &'static str,
    /// The library's file name, which a version may follow.
    pub file: &'static str,
    pub variable: &'static str,
    /// The Python package that holds it, and the folder in that.
    pub package: (&'static str, &'static str),
    /// The command that installs it.
    pub install: &'static str,
    /// What to do if the package is there without the library, as some of its releases are.
    pub upgrade: Option<&'static str>,
}

/// A library that is opened when it is first needed, and then stays open.
#[derive(Debug)]
pub(crate) struct Lazy<L: 'static> {
    /// Where the user says that it is.
    pub path: Option<PathBuf>,
    /// Clones share it.
    opened: Arc<OnceLock<Result<&'static L, String>>>,
}

impl<L> Lazy<L> {
    pub fn at(path: PathBuf) -> Self {
        Self { path: Some(path), ..Self::default() }
    }

    pub fn get(
        &self,
        runtime: &Whereabouts,
        open: fn(&Path) -> models::Result<&'static L>,
    ) -> models::Result<&'static L> {
        let open = || open(&locate(runtime, self.path.as_deref())?).map_err(|why| explain(&*why));
        Ok(self.opened.get_or_init(open).clone()?)
    }
}

// A derive would ask the same of `L`.
impl<L> Default for Lazy<L> {
    fn default() -> Self {
        Self { path: None, opened: Arc::default() }
    }
}

impl<L> Clone for Lazy<L> {
    fn clone(&self) -> Self {
        Self { path: self.path.clone(), opened: self.opened.clone() }
    }
}

/// `given`, or else the variable, or else Python's package, or else conda's or the system's library.
pub(super) fn locate(runtime: &Whereabouts, given: Option<&Path>) -> Result<PathBuf, String> {
    let Whereabouts { name, file, variable, package, install, upgrade } = runtime;
    let from_variable = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    let source = if given.is_some() { String::new() } else { format!(", from {variable}") };
    if let Some(path) = given.or(from_variable.as_deref()) {
        let found = if path.is_file() { Some(path.to_owned()) } else { find_in(path, file) };
        // A bare name is for the dynamic loader to find, as the `ort` crate has it do.
        let is_bare = path.parent() == Some(Path::new(""));
        let among_system =
            || system_folders().iter().map(|at| at.join(path)).find(|it| it.is_file());
        let found = found.or_else(|| is_bare.then(among_system).flatten());
        let found = found.and_then(|path| std::path::absolute(path).ok());
        let is_the_package = path.is_dir() && path.iter().any(|part| part == package.0);
        let advice = upgrade.filter(|_| is_the_package).map(|it| format!(": {it}"));
        return found.ok_or_else(|| {
            let (path, advice) = (path.display(), advice.unwrap_or_default());
            format!("there is no {name} library at {path}{source}{advice}")
        });
    }
    let installed = python_package(package.0);
    let in_package = installed.as_ref().and_then(|at| find_in(&at.join(package.1), file));
    let found = in_package.or_else(|| system_folders().iter().find_map(|at| find_in(at, file)));
    found.ok_or_else(|| match installed.and(*upgrade) {
        Some(upgrade) => format!("the Python package of {name} has no {file}: {upgrade}"),
        None => format!(
            "{name} was not found: give the path of {file} with --library or {variable}, or run \
             `{install}`"
        ),
    })
}

fn find_in(folder: &Path, file: &str) -> Option<PathBuf> {
    let entries = fs::read_dir(folder).ok()?.flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(file));
    matching.map(|entry| entry.path()).min()
}

/// pip puts the command beside the interpreter of the environment that it installs into.
pub(crate) fn python() -> PathBuf {
    let beside = crate::meter::process::executable::path().with_file_name("python3");
    if beside.exists() { beside } else { "python3".into() }
}

/// The package is not imported, so none of its code runs.
fn python_package(name: &str) -> Option<PathBuf> {
    let mut interpreters = vec!["python3".into(), python()];
    interpreters.dedup();
    interpreters.iter().find_map(|python| package_of(python, name))
}

fn package_of(python: &Path, name: &str) -> Option<PathBuf> {
    // The current folder is taken off the path, lest a file in it be run as a module.
    let script = "import sys; sys.path[:] = filter(None, sys.path); import importlib.util as u; \
                  print(u.find_spec(sys.argv[1]).submodule_search_locations[0])";
    let mut python = Command::new(python);
    let output = python.args(["-c", script, name]).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

fn system_folders() -> Vec<PathBuf> {
    let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let usual = ["/usr/local/lib", "/usr/local/lib64", &multiarch, "/usr/lib64", "/usr/lib"];
    let conda = env::var_os("CONDA_PREFIX").filter(|it| !it.is_empty());
    let conda = conda.map(|prefix| Path::new(&prefix).join("lib"));
    env::split_paths(&path).chain(conda).chain(usual.map(PathBuf::from)).collect()
}
