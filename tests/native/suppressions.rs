//! LeakSanitizer's suppressions, which see whole paths and know nothing of a closed library.

use std::ffi::CString;

use leakproof::Outcome;

use crate::{NOTHING, build, call, quick};

fn outcome(path: &CString, pattern: &str, closes: bool) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("leak:{pattern}\n")).unwrap();
    let path = path.clone();
    let report = quick().laps(64).allow_file(file.path()).run(|api| {
        // SAFETY: the path is a C string, and the library is not used after it is closed.
        api.call("plug_in", (), move |()| unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            call(library, c"engine_lose_one_of_each", NOTHING);
            if closes {
                libc::dlclose(library);
            }
        });
    });
    report.outcome()
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_suppression_matches_a_whole_path() {
    let library = build("suppressed", &["-O0", "-g"]);
    for (pattern, expected) in [
        (concat!("^", env!("CARGO_TARGET_TMPDIR"), "/libsuppressed.so$"), Outcome::Clean),
        (concat!("^", env!("CARGO_MANIFEST_DIR"), "/tests/native/*.cpp"), Outcome::Clean),
        ("/elsewhere/libsuppressed.so", Outcome::Findings),
    ] {
        assert_eq!(outcome(&library, pattern, false), expected, "{pattern}");
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn the_unknown_module_is_a_library_that_was_closed() {
    // With unique symbols, the loader would never unload the library.
    let library = build("unloaded", &["-O0", "-fvisibility-inlines-hidden"]);
    assert_eq!(outcome(&library, "<unknown module>", true), Outcome::Clean);
    assert_eq!(outcome(&library, "<unknown module>", false), Outcome::Findings);
}
