//! The front ends for C and C++, as programs use them. These tests need `cc` and `c++`.
//!
//! Set `CC` and `CXX` for other compilers.

mod declaring;
mod frameworks;
mod installed;
mod manual;
mod reenacted;
#[path = "../../src/bin/leakproof/reenactments/mod.rs"]
#[expect(dead_code, reason = "the stories are not told here")]
mod reenactments;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::TempDir;

leakproof::install!();

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const WARNINGS: [&str; 4] = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"];

/// The exit status, and both outputs as one.
fn run(command: &mut Command) -> (Option<i32>, String) {
    // Under Cargo, traces would be saved in this crate, and not in each test's own folder.
    let output = command.env_remove("CARGO_MANIFEST_DIR").output();
    let output = output.unwrap_or_else(|why| panic!("{command:?}: {why}"));
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[track_caller]
fn expect(command: &mut Command, status: i32) -> String {
    let (code, text) = run(command);
    assert_eq!(code, Some(status), "{command:?}\n{text}");
    text
}

/// The shared library, under its installed name. It is the build that `tests/python.rs` uses.
fn library() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let own = ["opt-level=1", "debug=false"]
            .map(|it| format!("--config=profile.dev.package.leakproof.{it}"));
        let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let (target, library) = (scratch.parent().unwrap(), scratch.join("libleakproof.so"));
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--package", "leakproof-c", "--target-dir"]).arg(target).args(own);
        expect(&mut cargo, 0);
        _ = std::os::unix::fs::symlink(target.join("debug/libleakproof_c.so"), &library);
        library
    })
}

/// For the language of this file.
fn compiler(source: &Path) -> Command {
    let is_c = source.extension().is_some_and(|it| it == "c");
    let (variable, usual, standard) =
        if is_c { ("CC", "cc", "-std=c99") } else { ("CXX", "c++", "-std=c++17") };
    let mut compiler = Command::new(std::env::var_os(variable).unwrap_or(usual.into()));
    compiler.args([standard, "-g", &format!("-I{ROOT}/c/include")]).args(WARNINGS).arg(source);
    compiler
}

/// A program that is linked with the library, in a folder of its own.
struct Program(TempDir);

impl Program {
    /// `source` is in `tests/c`, unless its path is whole.
    fn of(source: impl AsRef<Path>, flags: &[&str]) -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut compiler = compiler(&Path::new(ROOT).join("tests/c").join(source));
        let found_in = format!("-Wl,-rpath,{}", library().parent().unwrap().display());
        compiler.args(flags).arg(library()).arg(found_in);
        expect(compiler.arg("-o").arg(folder.path().join("program")), 0);
        Self(folder)
    }

    fn of_text(name: &str, text: &str, flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join(name), text).unwrap();
        Self::of(folder.path().join(name), flags)
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(self.0.path().join("program"));
        command.args(words).current_dir(self.0.path());
        command
    }

    #[track_caller]
    fn text(&self, words: &[&str], status: i32) -> String {
        expect(&mut self.command(words), status)
    }

    /// The report that it prints first.
    #[track_caller]
    fn json(&self, words: &[&str], status: i32) -> Value {
        let text = self.text(words, status);
        let first = serde_json::Deserializer::from_str(&text).into_iter().next();
        first.and_then(Result::ok).unwrap_or_else(|| panic!("no report in\n{text}"))
    }
}

fn trace(finding: &Value) -> String {
    Vec::from_iter(finding["trace"].as_str().unwrap().split_whitespace()).join(" ")
}

#[test]
fn screens_share_a_runner_unless_they_change_what_is_on_the_stack() {
    let program = Program::of("sharing.c", &["-Wl,-z,lazy"]);
    let runners_for_each_case = |words: &[&str]| {
        let cases = program.json(words, 0)["coverage"]["cases"].as_f64().unwrap();
        let log = program.0.path().join("runners");
        let runners = fs::read_to_string(&log).unwrap();
        fs::remove_file(log).unwrap();
        std::collections::BTreeSet::from_iter(runners.lines()).len() as f64 / cases
    };
    assert!(runners_for_each_case(&[]) < 0.25);
    assert!(runners_for_each_case(&["count"]) >= 1.0);
}

#[test]
fn the_header_is_that_of_the_source() {
    let config = cbindgen::Config::from_file(format!("{ROOT}/c/cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let (mut made, path) = (Vec::new(), format!("{ROOT}/c/include/leakproof.h"));
    builder.with_src(format!("{ROOT}/src/ffi/c/mod.rs")).generate().unwrap().write(&mut made);
    if std::env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, &made).unwrap();
    }
    assert!(fs::read(path).unwrap() == made, "run this test with UPDATE_HEADER=1");
}
