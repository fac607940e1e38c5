//! LeakSanitizer's suppressions, which see whole paths and know nothing of a closed library.

use std::ffi::CString;
use std::hint::black_box;

use leakproof::Outcome;

use crate::{Library, NOTHING, build, call, quick};

fn suppression(pattern: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("leak:{pattern}\n")).unwrap();
    file
}

fn outcome(path: &CString, pattern: &str, closes: bool) -> Outcome {
    let file = suppression(pattern);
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

#[test]
#[ignore = "needs a C++ compiler"]
fn a_suppression_can_name_the_function_that_allocates() {
    let library = Library::new(build("allocators", &["-O0", "-g"]), 0);
    // The sizes are those in `lose_one_of_each`. `new` makes 14 and 192, and is no `malloc`.
    for (pattern, sizes) in [
        ("^malloc$", vec![13.0]),
        ("realloc", vec![17.0]),
        ("^aligned_alloc", vec![16.0]),
        ("posix_memalign", vec![11.0]),
        ("operator new", vec![192.0, 14.0]),
    ] {
        let file = suppression(pattern);
        let report = quick().laps(64).allow_file(file.path()).run(|api| {
            api.call("run", (), |()| _ = library.call(c"engine_lose_one_of_each", NOTHING));
        });
        let allowed: Vec<f64> = report.allowed().iter().filter_map(|it| it.per_lap()).collect();
        assert_eq!((report.findings().len(), allowed), (6 - sizes.len(), sizes), "{report}");
    }
}

#[test]
fn a_suppression_for_one_allocator_leaves_another_alone() {
    let file = suppression("calloc");
    let report = quick().laps(64).allow_file(file.path()).run(|api| {
        api.call("zeroed", (), |()| _ = black_box(unsafe { libc::calloc(5, 10) }));
        api.call("unset", (), |()| _ = black_box(unsafe { libc::malloc(70) }));
    });
    let ([found], [allowed]) = (report.findings(), report.allowed()) else { panic!("{report}") };
    assert_eq!((found.per_lap(), allowed.per_lap()), (Some(70.0), Some(50.0)));
}
