//! Runs a test again in a process of its own, and shares a folder with it and its workers.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

const VARIABLE: &str = "PROCESS_TEST_STAGE";

/// The shared folder, in the process that a [`Stage`] started and in its workers.
pub fn inside() -> Option<PathBuf> {
    std::env::var_os(VARIABLE).map(PathBuf::from)
}

/// Adds a line for [`Stage::notes`].
pub fn note(line: impl std::fmt::Display) {
    let path = inside().unwrap().join("notes");
    let mut notes = File::options().create(true).append(true).open(path).unwrap();
    notes.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// True for only one caller, of all the processes on a stage.
pub fn is_first() -> bool {
    File::create_new(inside().unwrap().join("first")).is_ok()
}

/// There is no time limit, so a busy machine cannot fail a test.
pub fn wait_until(mut has_happened: impl FnMut() -> bool) {
    while !has_happened() {
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub struct Stage(TempDir);

impl Stage {
    pub fn new() -> Self {
        // Programs are run from here, which the temporary folder may not allow.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Runs the calling test.
    pub fn command(&self) -> Command {
        self.completing(Command::new(std::env::current_exe().unwrap()))
    }

    /// `command` ends with the path of this test binary, or of a copy.
    pub fn completing(&self, mut command: Command) -> Command {
        command.args([std::thread::current().name().unwrap(), "--exact", "--include-ignored"]);
        command.env(VARIABLE, self.path()).env("TMPDIR", self.path().join("tmp"));
        command
    }

    #[track_caller]
    pub fn pass(&self, command: &mut Command) {
        let output = command.output().unwrap();
        let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.success() && out.contains("1 passed"), "{out}{errors}");
    }

    /// Runs the calling test on a new stage, and asserts that it passes there.
    #[track_caller]
    pub fn play() -> Self {
        let stage = Self::new();
        stage.pass(&mut stage.command());
        stage
    }

    pub fn notes(&self) -> Vec<String> {
        let notes = fs::read_to_string(self.path().join("notes")).unwrap_or_default();
        notes.lines().map(String::from).collect()
    }

    pub fn has_temporary_files(&self) -> bool {
        fs::read_dir(self.path().join("tmp")).unwrap().next().is_some()
    }
}
