//! Decides whether the C heap can be metered, and finds the version of tract that is being linked.
//! tract does not tell it at run time, and a repro must depend on exactly that one.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// Used if no lock file is found. It is the one in this crate's own.
const FALLBACK: &str = "0.23.10";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(c_hooks)");
    // The files that a repro is given copies of leave serde out under this feature of the repro's.
    println!("cargo::rustc-check-cfg=cfg(feature, values(\"repro\"))");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if ["OS", "ENV", "POINTER_WIDTH"].map(target) == ["linux", "gnu", "64"]
        && !target("FEATURE").contains("crt-static")
    {
        println!("cargo::rustc-cfg=c_hooks");
    }
    let folder = |name: &str| PathBuf::from(env::var_os(name).unwrap_or_default());
    // In another project's build, the lock file that counts is above the target folder.
    let (target, package) = (folder("OUT_DIR"), folder("CARGO_MANIFEST_DIR"));
    let version = target.ancestors().chain([package.as_path()]).find_map(locked_version);
    println!("cargo::rustc-env=LEAKPROOF_TRACT_VERSION={}", version.as_deref().unwrap_or(FALLBACK));
}

fn locked_version(folder: &Path) -> Option<String> {
    let path = folder.join("Cargo.lock");
    let lock = fs::read_to_string(&path).ok()?.replace('\r', "");
    let (_, patch) = lock.split_once("name = \"tract-onnx\"\nversion = \"0.23.")?;
    println!("cargo::rerun-if-changed={}", path.display());
    Some(format!("0.23.{}", patch.split('"').next()?))
}
