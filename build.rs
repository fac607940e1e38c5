//! Decides whether the C heap can be metered, builds the library that `leakproof watch` preloads, and
//! finds the version of tract that is being linked. tract does not tell it at run time, and a repro
//! must depend on exactly that one.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Used if no lock file is found. It is the one in this crate's own.
const FALLBACK: &str = "0.23.10";

const AGENT_SOURCES: [&str; 6] = [
    "src/agent",
    "src/meter",
    "src/readings",
    "src/install.rs",
    "src/wire.rs",
    "python/src/leakproof/_holders.py",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(c_hooks)");
    // The files that a repro is given copies of leave serde out under this feature of the repro's.
    println!("cargo::rustc-check-cfg=cfg(feature, values(\"repro\"))");
    // The library of `watch` is built from some of this crate's files, with this feature of its own.
    println!("cargo::rustc-check-cfg=cfg(feature, values(\"agent\"))");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let has_hooks = ["OS", "ENV", "POINTER_WIDTH"].map(target) == ["linux", "gnu", "64"]
        && !target("FEATURE").contains("crt-static");
    if has_hooks {
        println!("cargo::rustc-cfg=c_hooks");
    }
    if has_hooks && env::var("PROFILE").is_ok_and(|it| it == "release") {
        // Three quarters of the command is debug information, which is read only to explain a finding.
        println!("cargo::rustc-link-arg-bins=-Wl,-O2,--compress-debug-sections=zlib");
    }
    let folder = |name: &str| PathBuf::from(env::var_os(name).unwrap_or_default());
    // In another project's build, the lock file that counts is above the target folder.
    let (target, package) = (folder("OUT_DIR"), folder("CARGO_MANIFEST_DIR"));
    let version = target.ancestors().chain([package.as_path()]).find_map(locked_version);
    println!("cargo::rustc-env=LEAKPROOF_TRACT_VERSION={}", version.as_deref().unwrap_or(FALLBACK));
    if env::var_os("CARGO_FEATURE_CLI").is_some() {
        let library = if has_hooks { build_agent(&package, &target) } else { Vec::new() };
        fs::write(target.join("libleakproof.so"), library).expect("OUT_DIR is writable");
    }
}

/// `cargo install` delivers only executables, so the command carries this library inside it.
fn build_agent(package: &Path, out: &Path) -> Vec<u8> {
    for source in AGENT_SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
    // Cargo runs this script anew for each set of features, and for clippy. They share one build.
    let folder = out.ancestors().nth(2).unwrap_or(out).join("leakproof-agent");
    let root = package.join("src/agent/library.rs");
    let manifest = include_str!("src/agent/Cargo.toml.in").replace("ROOT", &format!("{root:?}"));
    fs::create_dir_all(&folder).expect("the target folder is writable");
    fs::write(folder.join("Cargo.toml"), manifest).expect("the target folder is writable");

    let target = env::var("TARGET").unwrap_or_default();
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_default());
    // The command needs the same crates, so they have been fetched already.
    cargo.args(["rustc", "--release", "--offline", "--target", &target, "--manifest-path"]);
    cargo.arg(folder.join("Cargo.toml")).arg("--target-dir").arg(&folder);
    // Flags for coverage or a sanitizer must not get into other people's programs.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "").env_remove("RUSTC_WORKSPACE_WRAPPER");
    let status = cargo.args(["--", "--cfg", "c_hooks"]).stdout(std::io::stderr()).status();
    assert!(status.is_ok_and(|it| it.success()), "the library of `watch` could not be built");
    fs::read(folder.join(target).join("release/libleakproof_agent.so")).expect("it was just built")
}

fn locked_version(folder: &Path) -> Option<String> {
    let path = folder.join("Cargo.lock");
    let lock = fs::read_to_string(&path).ok()?.replace('\r', "");
    let (_, patch) = lock.split_once("name = \"tract-onnx\"\nversion = \"0.23.")?;
    println!("cargo::rerun-if-changed={}", path.display());
    Some(format!("0.23.{}", patch.split('"').next()?))
}
