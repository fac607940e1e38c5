//! A failed `assert` in a C++ library.

use leakproof::{Kind, Report};

use crate::{Library, build, quick};

fn failed_assertion(name: &str) -> Report {
    let library = Library::new(build(name, &["-O0", "-g"]), 0);
    quick().run(|api| {
        api.call("reshape", (), |()| _ = library.call(c"engine_reshape", 5 as _));
    })
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_failed_assertion_is_quoted() {
    let report = failed_assertion("quoted");
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!(found.kind(), Kind::Crash, "{report}");
    for part in ["SIGABRT", "engine.cpp", "rank <= 4", "a tensor has at most four dimensions"] {
        assert!(found.message().unwrap().contains(part), "{report}");
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_failed_assertion_has_a_stack() {
    let report = failed_assertion("asserting");
    let stack = report.findings()[0].stack();
    let innermost: Vec<_> = stack.iter().take(2).map(|it| (it.function(), it.file())).collect();
    let file = Some("tests/native/engine.cpp");
    assert_eq!(
        innermost,
        [(Some("engine::check_rank(unsigned long)"), file), (Some("engine_reshape"), file)],
        "{report}"
    );
}
