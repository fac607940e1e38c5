//! A check among other tests, in each framework, and in a program that cannot be metered.

use std::fs;

use crate::{Program, expect, library, run};

fn visits(program: &Program) -> usize {
    fs::read_to_string(program.0.path().join("visits")).unwrap().lines().count()
}

#[test]
#[ignore = "needs GoogleTest"]
fn google_test() {
    let flags = ["-lgtest", "-lgtest_main", "-pthread"];
    let program = Program::of("project/google.cpp", &flags);
    let text = program.text(&["--gtest_shuffle", "--gtest_random_seed=3"], 0);
    assert!(text.contains("[  PASSED  ] 4 tests") && visits(&program) == 1, "{text}");
    program.text(&["--gtest_filter=Two/*", "--gtest_repeat=2"], 0);

    let mut second_shard = program.command(&["--gtest_filter=Engine.*"]);
    second_shard.envs([("GTEST_TOTAL_SHARDS", "2"), ("GTEST_SHARD_INDEX", "1"), ("FAULTY", "1")]);
    let text = expect(&mut second_shard, 1);
    for words in [
        "findings: 1 in Engine.DoesNotLeak (seed 7)",
        "Tensor::copy_from",
        "engine.hpp:17",
        "proptest-regressions/leaks/Engine_DoesNotLeak.trace",
        "--gtest_filter=Engine.DoesNotLeak",
    ] {
        assert!(text.contains(words), "no `{words}` in\n{text}");
    }
    assert!(!text.contains("started anew"), "{text}");
}

/// `CATCH2_FLAGS` has the flags that version 3 needs.
#[test]
#[ignore = "needs Catch2"]
fn catch2() {
    let flags = std::env::var("CATCH2_FLAGS").unwrap_or_default();
    let program = Program::of("project/catch.cpp", &Vec::from_iter(flags.split_whitespace()));
    program.text(&["--out", "results"], 0);
    let results = fs::read_to_string(program.0.path().join("results")).unwrap();
    assert!(results.contains("in 3 test cases") && visits(&program) == 1, "{results}");

    let (status, text) = run(program.command(&["the engine*"]).env("FAULTY", "1"));
    assert!(status != Some(0) && text.contains("engine.hpp:17"), "{text}");
    assert!(!text.contains("anew"), "{text}");
}

#[test]
#[ignore = "needs doctest"]
fn doctest() {
    let program = Program::of("project/doc.cpp", &[]);
    program.text(&["--out=results"], 0);
    let results = fs::read_to_string(program.0.path().join("results")).unwrap();
    assert!(results.contains("2 passed") && visits(&program) == 1, "{results}");
    assert!(expect(program.command(&[]).env("FAULTY", "1"), 1).contains("engine.hpp:17"));
}

#[test]
#[ignore = "needs the compiler's sanitizers"]
fn a_sanitizer_is_named() {
    for (flag, name) in [("address", "AddressSanitizer"), ("leak", "LeakSanitizer")] {
        let program = Program::of("declared.c", &[&format!("-fsanitize={flag}")]);
        let report = program.json(&["leak"], 2);
        let expected = format!("built with {name}, which replaces `malloc`");
        assert!(report["error"].as_str().unwrap().contains(&expected), "{report:#}");
    }
    let program = Program::of("declared.c", &["-fsanitize=undefined"]);
    assert_eq!(program.json(&["leak"], 1)["findings"][0]["per_lap"], 300.0);
}

#[test]
fn a_library_that_is_linked_after_libc_says_so() {
    let program = Program::of("declared.c", &["-Wl,--no-as-needed", "-lc"]);
    let report = program.json(&["leak"], 2);
    let error = report["error"].as_str().unwrap();
    assert!(error.contains("libc.so") && error.contains("Link the test program itself"), "{error}");
    expect(program.command(&["leak"]).env("LD_PRELOAD", library()), 1);
}
