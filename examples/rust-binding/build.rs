//! Compiles the shim and sets `cfg(runtime)`, if Flashlight Text's wheel and source package are
//! unpacked in `FLASHLIGHT_TEXT_DIR`.

use std::env;
use std::path::PathBuf;

fn main() {
    let downloaded = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/runtimes/flashlight-text");
    let root = PathBuf::from(env::var_os("FLASHLIGHT_TEXT_DIR").unwrap_or(downloaded.into()));
    let libraries = root.join("flashlight/lib/text");
    let header = libraries.join("decoder/LexiconDecoder.h");
    println!("cargo::rustc-check-cfg=cfg(runtime)");
    println!("cargo::rerun-if-env-changed=FLASHLIGHT_TEXT_DIR");
    println!("cargo::rerun-if-changed=src/shim.cpp");
    println!("cargo::rerun-if-changed={}", header.display());
    if !header.exists() {
        return;
    }

    // As system headers, the runtime's own raise no warnings.
    let headers = format!("-isystem{}", root.display());
    cc::Build::new().cpp(true).std("c++17").flag(headers).file("src/shim.cpp").compile("shim");
    println!("cargo::rustc-link-search={}", libraries.display());
    println!("cargo::rustc-link-lib=flashlight-text");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", libraries.display());
    println!("cargo::rustc-cfg=runtime");
}
