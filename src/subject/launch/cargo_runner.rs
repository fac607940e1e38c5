//! Cargo's `runner` setting: a program, such as an emulator, through which Cargo starts this one.
//!
//! A worker is the same program, so it may need the runner just as much.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::meter::WORKER_VARIABLE;

/// The runner's words, or none if there is no runner.
pub(super) fn find() -> Vec<OsString> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    // A program that a worker starts was not started by Cargo.
    if variable(&WORKER_VARIABLE.to_string_lossy()).is_some() {
        return Vec::new();
    }
    let library = if cfg!(target_env = "musl") { "musl" } else { "gnu" };
    let triple = format!("{}-unknown-linux-{library}", std::env::consts::ARCH);
    let name = format!("CARGO_TARGET_{}_RUNNER", triple.to_uppercase().replace('-', "_"));
    // Cargo sets this for the programs that it runs.
    let package = variable("CARGO_MANIFEST_DIR").map(PathBuf::from);
    if let Some(line) = variable(&name) {
        // A relative path is from where Cargo was run, but tests run in their package's folder.
        let here = std::env::current_dir().unwrap_or_default();
        let words: Vec<_> = line.to_string_lossy().split_whitespace().map(String::from).collect();
        let has_it = |folder: &&Path| words.first().is_some_and(|it| folder.join(it).exists());
        return anchored(&words, here.ancestors().find(has_it).unwrap_or(&here));
    }
    let Some(package) = package else { return Vec::new() };
    let home = variable("CARGO_HOME").map(PathBuf::from);
    let mut folders = package.ancestors().map(|folder| folder.join(".cargo")).chain(home);
    folders.find_map(|folder| configured(&folder, &triple)).unwrap_or_default()
}

/// The runner under `[target.TRIPLE]` in the configuration that a `.cargo` folder holds.
fn configured(folder: &Path, triple: &str) -> Option<Vec<OsString>> {
    let read = |name| std::fs::read_to_string(folder.join(name)).ok();
    let table: toml::Table =
        toml::from_str(&read("config").or_else(|| read("config.toml"))?).ok()?;
    let words: Vec<String> = match table.get("target")?.get(triple)?.get("runner")? {
        toml::Value::String(line) => line.split_whitespace().map(String::from).collect(),
        list => list.clone().try_into().ok()?,
    };
    Some(anchored(&words, folder.parent()?))
}

/// A program with a slash in its name is relative to `base`. Any other is looked for on the `PATH`.
fn anchored(words: &[String], base: &Path) -> Vec<OsString> {
    let mut anchored: Vec<OsString> = words.iter().map(OsString::from).collect();
    if let Some(program) = words.first().filter(|program| program.contains('/')) {
        anchored[0] = base.join(program).into();
    }
    anchored
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runner_is_read_as_cargo_reads_it() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join(".cargo");
        std::fs::create_dir(&folder).unwrap();
        let script = top.path().join("ci/run").display().to_string();
        for (text, expected) in [
            ("[target.ours]\nrunner = 'qemu  -L /usr'", Some(vec!["qemu", "-L", "/usr"])),
            ("[target.ours]\nrunner = ['ci/run', 'a b']", Some(vec![&script, "a b"])),
            ("[target.other]\nrunner = 'qemu'", None),
            ("[target.ours]\nrunner = 1", None),
            ("[target", None),
        ] {
            std::fs::write(folder.join("config.toml"), text).unwrap();
            let expected = expected.map(|words| words.into_iter().map(OsString::from).collect());
            assert_eq!(configured(&folder, "ours"), expected, "{text}");
        }
    }
}
