//! Another C allocator in the process is an error that names it, and never a clean result.

use std::ffi::{CStr, CString, c_void};
use std::process::Command;

use leakproof::{Outcome, Report};

use crate::{only_finding, repeat};

const ALLOCATORS: [&str; 3] = ["libtcmalloc_minimal.so.4", "libjemalloc.so.2", "libmimalloc.so.2"];

fn function<F>(library: *mut c_void, name: &CStr) -> F {
    let address = unsafe { libc::dlsym(library, name.as_ptr()) };
    assert!(!address.is_null(), "{name:?} is missing");
    unsafe { std::mem::transmute_copy(&address) }
}

fn lose_with_new(library: *mut c_void) {
    function::<extern "C" fn(usize) -> *mut c_void>(library, c"_Znwm")(200);
}

/// In the test's own process, runs it again with each list of libraries preloaded and returns
/// `None`. In those processes, and their workers, returns the list.
fn preloaded(test: &str, lists: &[&str]) -> Option<String> {
    if let Ok(list) = std::env::var("METER_TEST_PRELOAD") {
        return Some(list);
    }
    for list in lists {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(["--ignored", "--exact", &format!("allocators::{test}")]);
        let output =
            again.env("LD_PRELOAD", list).env("METER_TEST_PRELOAD", list).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(text.contains("1 passed"), "{list}: {}\n{text}", output.status);
    }
    None
}

fn assert_refused(report: &Report, allocator: &str) {
    assert_eq!(report.outcome(), Outcome::Error, "{report}");
    let error = report.error().unwrap();
    assert!(error.contains(allocator) && error.contains("LD_PRELOAD"), "{error}");
}

#[test]
#[ignore = "needs tcmalloc, jemalloc and mimalloc"]
fn one_that_is_preloaded() {
    let Some(allocator) = preloaded("one_that_is_preloaded", &ALLOCATORS) else { return };
    // The allocator's own functions must be able to take any block of this process.
    let delete = function::<extern "C" fn(*mut c_void, usize)>(libc::RTLD_DEFAULT, c"_ZdlPvm");
    let block = unsafe { libc::malloc(100) };
    assert!((100..200).contains(&unsafe { libc::malloc_usable_size(block) }));
    delete(block, 100);

    assert_refused(&repeat(64, || lose_with_new(libc::RTLD_DEFAULT)), &allocator);
}

fn open(library: &str) -> *mut c_void {
    let name = CString::new(library).unwrap();
    let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
    assert!(!library.is_null());
    library
}

#[test]
#[ignore = "needs mimalloc"]
fn one_that_the_subject_opens() {
    let allocator = "libmimalloc.so.2";
    assert_refused(&repeat(64, move || lose_with_new(open(allocator))), allocator);
}

/// This is what the error for an allocator that is opened late advises.
#[test]
#[ignore = "needs mimalloc and libstdc++"]
fn one_that_comes_after_the_usual_operator_new_does_no_harm() {
    let test = "one_that_comes_after_the_usual_operator_new_does_no_harm";
    if preloaded(test, &["libstdc++.so.6"]).is_some() {
        let library = std::sync::Once::new();
        let report = repeat(64, move || {
            library.call_once(|| _ = open("libmimalloc.so.2"));
            lose_with_new(libc::RTLD_DEFAULT);
        });
        assert_eq!(only_finding(&report).per_lap(), Some(200.0), "{report}");
    }
}
