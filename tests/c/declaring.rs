//! What each function of the C interface, and each type in C++, declares.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;

use crate::{Program, ROOT, compiler, expect, trace};

fn only_finding(report: &Value) -> &Value {
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    finding
}

#[track_caller]
fn assert_says(report: &Value, words: &str) {
    assert!(report["text"].as_str().unwrap().contains(words), "no `{words}` in {report:#}");
}

#[test]
fn in_c() {
    let program = Program::of("declared.c", &[]);
    let report = program.json(&["leak"], 1);
    let leak = only_finding(&report);
    let minimal =
        "tensor0 = zeros(size: 1) tensor1 = zeros(size: 1) repeat { copy(tensor0, tensor1) }";
    assert_eq!((trace(leak).as_str(), &leak["per_lap"]), (minimal, &300.0.into()));
    let line = include_str!("declared.c").lines().position(|it| it.ends_with("// leaks")).unwrap();
    let [frame] = &leak["stack"].as_array().unwrap()[..] else { panic!("{leak:#}") };
    assert!(frame.as_str().unwrap().ends_with(&format!("declared.c:{})", line + 1)), "{frame}");
    assert!(!report["coverage"]["meters"].to_string().contains("rust"), "{report:#}");

    for mode in ["fixed", "half", "open file"] {
        let is_slow = program.text(&[mode], 0).contains("started anew for each run");
        assert_eq!(is_slow, mode == "open file", "{mode}");
    }
    assert_eq!(program.json(&["allowed"], 0)["allowed"][0]["per_lap"], 300.0);
    assert_eq!(only_finding(&program.json(&["crash"], 1))["kind"], "crash");
    for (mode, words) in [
        ("status", "it returned the status 22"),
        ("null", "it made a null handle"),
        ("why", "the shapes differ"),
        ("why", "leakproof_may_fail(api)"),
    ] {
        assert_says(&program.json(&[mode], 3), words);
    }
    for (mode, words) in [
        ("no api", "the API: it is a null pointer"),
        ("early", "leakproof_may_fail: it must follow `leakproof_add_op`"),
        ("kind", "leakproof_reads: 9 is no kind"),
        ("name", "leakproof_add_op: the name is a null pointer"),
        ("function", "leakproof_add_op: the function is a null pointer"),
        ("twice", "`copy` is used twice"),
        ("range", "`n` of `copy` has no value from 2 to 1"),
        ("then", "`copy` changes the state of a handle that it does not write"),
        ("when", "which no operation leads to"),
        ("time", "leakproof_set_time: -1 s is no length of time"),
        ("replay", "paste"),
        ("many", "`copy` has more than 16 arguments"),
    ] {
        assert_says(&program.json(&[mode], 2), words);
    }
}

static FORMS: LazyLock<Program> = LazyLock::new(|| Program::of("forms.cpp", &[]));

#[test]
fn the_rules_of_handles_in_cpp_are_kept() {
    for name in ["c_handles", "values"] {
        let report = FORMS.json(&[name], 0);
        let operations = report["coverage"]["operations"].as_array().unwrap();
        assert!(operations.iter().all(|it| it["may_fail"] == (it["successes"] == 0)), "{report:#}");
    }
    let report = FORMS.json(&["states"], 1);
    let growth = only_finding(&report);
    let minimal = "stream0 = stream() begin(stream0) repeat { step(stream0, size: 0) }";
    assert_eq!((trace(growth).as_str(), &growth["holder"]["root"]), (minimal, &"stream0".into()));
    assert!(!growth["text"].to_string().contains("outside any operation"), "{growth:#}");
}

#[test]
fn kinds_and_numbers_get_names() {
    assert_eq!(
        trace(only_finding(&FORMS.json(&["names"], 1))),
        "buffer0, binding0 = pair() ms_tensor0 = maybe(n: 1) \
         repeat { lose(ms_tensor0, buffer0, n: 1, n2: 3) }"
    );
}

#[test]
fn gauges_allowances_and_budgets() {
    assert_eq!(only_finding(&FORMS.json(&["gauge"], 1))["resource"], "executors");
    assert_eq!(FORMS.json(&["allowed"], 0)["allowed"][0]["per_lap"], 50.0);
    assert_eq!(only_finding(&FORMS.json(&["over the cap"], 1))["per_lap"], 50.0);
    FORMS.text(&["budget", "40"], 0);
    let text = FORMS.text(&["budget", "39"], 1);
    assert!(text.contains("forms.cpp:"), "{text}");
}

#[test]
fn no_exception_crosses_the_interface() {
    for (name, words) in [
        ("exception", "no such device"),
        ("code", "it returned the status 2"),
        ("false", "it returned false"),
    ] {
        assert_says(&FORMS.json(&[name], 3), words);
    }
    let report = FORMS.json(&["destructor"], 1);
    assert_eq!(only_finding(&report)["kind"], "crash");
    assert_says(&report, "still in use");
}

#[test]
fn a_mistake_that_the_types_do_not_show_is_an_error() {
    for (name, words) in [
        ("number", "`run` returns `int`. If that is a status"),
        ("pointer", "but nothing says how to destroy it"),
        ("unmade", "Env`, which no operation makes"),
        ("narrow", "`run` has a range for `n` that does not fit in `unsigned char`"),
        ("pointee", "Env`, and takes it. Give its parameter the type of the handle"),
    ] {
        assert_says(&FORMS.json(&[name], 2), words);
    }
}

#[test]
fn a_mistake_in_the_types_is_one_error_in_plain_words() {
    let source = Path::new(ROOT).join("tests/c/mistakes.cpp");
    let text = expect(compiler(&source).arg("-fsyntax-only"), 1);
    let errors = Vec::from_iter(text.lines().filter(|line| line.contains(" error: ")));
    let comments = include_str!("mistakes.cpp").lines().filter_map(|it| it.strip_prefix("    // "));
    for words in comments.clone() {
        assert!(errors.iter().any(|it| it.contains(words)), "no `{words}` in {errors:#?}");
    }
    assert_eq!(errors.len(), comments.count(), "{errors:#?}");
}
