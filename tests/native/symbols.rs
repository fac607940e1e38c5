//! Names and lines from stripped libraries, and from debug information in a separate file.

use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use leakproof::Report;

use crate::{Library, NOTHING, build, build_from, quick, run};

const SOURCE: &str = "tests/native/engine.cpp";

fn remember(path: CString) -> Report {
    let library = Library::new(path, 0);
    quick().run(|api| {
        api.call("remember", (), |()| _ = library.call(c"engine_remember", NOTHING));
    })
}

/// The function and the file of the innermost frame.
fn innermost(report: &Report) -> (Option<&str>, Option<&str>) {
    let frame = report.findings().first().and_then(|found| found.stack().first());
    frame.map(|frame| (frame.function(), frame.file())).unwrap_or_else(|| panic!("{report}"))
}

fn scratch(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

/// Moves a library's symbols and lines to `debug_file`.
fn split(library: &Path, debug_file: &Path, links: bool) {
    run(Command::new("objcopy").arg("--only-keep-debug").args([library, debug_file]));
    let link = links.then(|| format!("--add-gnu-debuglink={}", debug_file.display()));
    run(Command::new("objcopy").arg("--strip-all").args(link).arg(library));
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_stripped_library_names_only_what_a_symbol_covers() {
    let report = remember(build("nameless", &["-O0", "-s"]));
    assert_eq!(innermost(&report), (None, None), "{report}");
    assert_eq!(report.findings()[0].stack()[1].function(), Some("engine_remember"), "{report}");
    let text = report.to_string();
    assert!(text.contains("the static at libnameless.so+0x"), "{text}");
    assert!(!text.contains("in or after"), "{text}");
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_debug_link_is_followed() {
    for (name, build_id, debug_file) in [
        ("linked", "-Wl,--build-id", "liblinked.debug"),
        ("summed", "-Wl,--build-id=none", ".debug/libsummed.debug"),
    ] {
        let finish = |library: &Path| split(library, &scratch(debug_file), true);
        let report = remember(build_from(SOURCE, name, &["-O0", "-g", build_id], finish));
        assert_eq!(innermost(&report), (Some("engine::remember()"), Some(SOURCE)), "{report}");
        assert!(report.to_string().contains("the static engine::history"), "{report}");
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_debug_file_of_another_build_is_passed_over() {
    for (name, build_id) in [("stale", "-Wl,--build-id"), ("stale_sum", "-Wl,--build-id=none")] {
        let finish = |library: &Path| {
            let debug_file = scratch(&format!("lib{name}.debug"));
            split(library, &debug_file, true);
            let other = build(&format!("{name}_other"), &["-O1", "-g", build_id]);
            fs::copy(other.to_str().unwrap(), debug_file).unwrap();
        };
        let report = remember(build_from(SOURCE, name, &["-O0", "-g", build_id], finish));
        assert_eq!(innermost(&report), (None, None), "{report}");
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_debug_file_is_found_by_build_id() {
    const THIS: &str = "symbols::a_debug_file_is_found_by_build_id";
    const ID: &str = "0123456789abcdef0123456789abcdef";
    let cache = scratch("debuginfod");
    if std::env::var_os("DEBUGINFOD_CACHE_PATH").is_none_or(|set| set != cache) {
        let mut again = Command::new(std::env::current_exe().unwrap());
        return run(again.args([THIS, "--exact", "--ignored"]).env("DEBUGINFOD_CACHE_PATH", cache));
    }
    let finish =
        |library: &Path| split(library, &scratch(&format!("debuginfod/{ID}/debuginfo")), false);
    let flags = ["-O0", "-g", &format!("-Wl,--build-id=0x{ID}")];
    let report = remember(build_from(SOURCE, "identified", &flags, finish));
    assert_eq!(innermost(&report), (Some("engine::remember()"), Some(SOURCE)), "{report}");
}
