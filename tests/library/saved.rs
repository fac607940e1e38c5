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

#[test]
fn a_trace_is_saved_under_its_test_file_too() {
    const NAME: &str = "saved::a_trace_is_saved_under_its_test_file_too";
    if std::env::var_os("IS_INNER_TEST").is_some() {
        return drop(quick().save(true).run(|api| _ = api.call("run", (), |()| lose(8))));
    }
    // The same program under two names stands for two test files.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for program in ["first", "second"].map(|name| folder.path().join(name)) {
        std::fs::hard_link(std::env::current_exe().unwrap(), &program).unwrap();
        let mut test = std::process::Command::new(program);
        test.args(["--exact", NAME])
            .env("IS_INNER_TEST", "1")
            .env("CARGO_MANIFEST_DIR", folder.path());
        assert!(test.output().unwrap().status.success());
    }
    for program in ["first", "second"] {
        let name =
            format!("proptest-regressions/leaks/{program}--{}.trace", NAME.replace("::", "-"));
        assert!(folder.path().join(&name).exists(), "{name}");
    }
}
