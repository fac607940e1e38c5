use leakproof::{Api, Outcome, arg};

use crate::{lose, quick};

/// No search would guess the code.
fn lock(api: &mut Api) {
    api.call("unlock", arg("code", 0..u64::MAX), |code| {
        lose(if code == 8_191_720_334 { 32 } else { 0 })
    });
}

#[test]
fn a_saved_trace_runs_first() {
    let report = quick().run(lock);
    assert_eq!(report.findings()[0].trace(), "repeat {\n    unlock(code: 8191720334)\n}\n");
    let warning = "warning: the saved trace proptest-regressions/leaks/saved-a_saved_trace_runs_first.2.trace \
                   was not run: line 5: there is no operation `knock`";
    assert!(report.to_string().contains(warning), "{report}");
    assert_eq!(quick().name("with no saved trace").run(lock).outcome(), Outcome::Clean);
}

#[test]
fn a_trace_is_replayed_from_its_text() {
    let outcome = |trace: &str| quick().replay(trace).run(lock).outcome();
    assert_eq!(outcome("repeat {\n unlock(code: 8191720334)\n }"), Outcome::Findings);
    assert_eq!(outcome("repeat {\n unlock(code: any)\n }"), Outcome::Clean);
    assert_eq!(outcome("knock()"), Outcome::Error);
}
