//! A project outside the checkout gets the library through CMake and through pkg-config.
//!
//! With `BUILD_WITH_CMAKE` set, CMake has Cargo build the library as it does for a user.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{ROOT, expect, library};

fn cmake(folder: &Path, words: &[&str]) {
    expect(Command::new("cmake").args(words).current_dir(folder), 0);
}

fn built_library() -> String {
    match std::env::var_os("BUILD_WITH_CMAKE") {
        Some(_) => "-DLEAKPROOF_LIBRARY=".into(),
        None => format!("-DLEAKPROOF_LIBRARY={}", library().display()),
    }
}

/// Builds a copy of the project, and runs its tests side by side.
fn test_the_project(folder: &Path, definitions: &[&str]) {
    for file in fs::read_dir(Path::new(ROOT).join("tests/c/project")).unwrap().flatten() {
        fs::copy(file.path(), folder.join(file.file_name())).unwrap();
    }
    cmake(folder, &[&["-B", "build"], definitions].concat());
    cmake(folder, &["--build", "build"]);
    let mut ctest = Command::new("ctest");
    ctest.args(["-j4", "--output-on-failure"]).current_dir(folder.join("build"));
    let text = expect(&mut ctest, 0);
    assert!(text.contains("0 tests failed out of 4"), "{text}");
    let text = expect(ctest.env("FAULTY", "1"), 8);
    assert!(text.contains("1 tests failed out of 4") && text.contains("engine.hpp:17"), "{text}");
}

#[test]
#[ignore = "needs CMake and GoogleTest"]
fn as_a_subdirectory() {
    let folder = TempDir::with_prefix("a project ").unwrap();
    test_the_project(folder.path(), &[&format!("-DCHECKOUT={ROOT}"), &built_library()]);
}

#[test]
#[ignore = "needs CMake, GoogleTest and git"]
fn fetched() {
    let library = format!("-DLEAKPROOF_LIBRARY={}", library().display());
    test_the_project(TempDir::new().unwrap().path(), &[&format!("-DURL=file://{ROOT}"), &library]);
}

#[test]
#[ignore = "needs CMake, GoogleTest and pkg-config"]
fn after_an_install() {
    let temporary = TempDir::new().unwrap();
    let (folder, prefix) = (temporary.path(), temporary.path().join("moved"));
    cmake(folder, &["-S", &format!("{ROOT}/c"), "-B", "own", &built_library()]);
    cmake(folder, &["--build", "own"]);
    cmake(folder, &["--install", "own", "--prefix", "installed"]);
    fs::remove_dir_all(folder.join("own")).unwrap();
    fs::rename(folder.join("installed"), &prefix).unwrap();
    test_the_project(folder, &[&format!("-DCMAKE_PREFIX_PATH={}", prefix.display())]);

    let script = "cc \"$0\" $(pkg-config --cflags --libs leakproof) && ./a.out leak";
    let mut shell = Command::new("sh");
    shell.args(["-c", script, &format!("{ROOT}/tests/c/declared.c")]).current_dir(folder);
    let text = expect(shell.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")), 1);
    assert!(text.contains("leak: 300 B"), "{text}");
}
