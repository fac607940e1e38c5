use leakproof::{Allowance, Api, Outcome};

use crate::{lose, quick};

#[inline(never)]
fn upstream_log() {
    std::mem::forget(std::hint::black_box(vec![0u8; 48]));
}

fn two_leaks(api: &mut Api) {
    api.call("log", (), |()| upstream_log());
    api.call("run", (), |()| lose(100));
}

#[test]
fn an_allowance_covers_its_leak_and_no_other() {
    for allowance in [
        Allowance::frame("::upstream_*g$", "theirs"),
        Allowance::operation("log", "theirs").max_per_lap(48.0),
    ] {
        let report = quick().allow(allowance).run(two_leaks);
        let sizes = [report.findings(), report.allowed()]
            .map(|all| all.iter().map(|f| f.per_lap().unwrap()).collect::<Vec<_>>());
        assert_eq!(sizes, [[100.0], [48.0]], "{report}");
    }
}

#[test]
fn a_broader_allowance_hides_no_cap() {
    let everything = quick().allow(Allowance::library("library", "this whole test crate"));
    assert_eq!(everything.run(two_leaks).outcome(), Outcome::Clean);
    let report =
        everything.allow(Allowance::operation("log", "theirs").max_per_lap(47.0)).run(two_leaks);
    assert_eq!(report.findings().len(), 1);
    assert!(
        report.to_string().contains("over the cap of 47 per lap in its allowance: theirs"),
        "{report}"
    );
}

#[inline(never)]
fn make_child() -> Box<[u8; 500]> {
    std::hint::black_box(Box::new([0; 500]))
}

#[inline(never)]
fn make_parent(child: Box<[u8; 500]>) {
    std::mem::forget(std::hint::black_box(Box::new((child, [0u8; 32]))));
}

#[test]
fn an_allowance_covers_what_its_block_holds_and_not_what_holds_it() {
    for (frame, found, allowed) in
        [("make_child", vec![40.0], vec![500.0]), ("make_parent", vec![], vec![540.0])]
    {
        let report = quick().allow(Allowance::frame(frame, "theirs")).run(|api| {
            api.call("run", (), |()| make_parent(make_child()));
        });
        let sizes = [report.findings(), report.allowed()]
            .map(|all| all.iter().map(|f| f.per_lap().unwrap()).collect::<Vec<_>>());
        assert_eq!(sizes, [found, allowed], "{report}");
    }
}

#[test]
fn a_suppression_file_allows_and_an_unused_line_is_warned_of() {
    let report = quick().allow_file("tests/formats/lsan.supp").run(two_leaks).to_string();
    assert!(report.contains("allowed: suppressed in lsan.supp, line 2"), "{report}");
    assert!(
        report.contains("warning: the allowance for pattern `libgone.so` matched nothing"),
        "{report}"
    );
}

#[test]
fn a_reason_and_a_readable_file_are_required() {
    let report = quick().allow(Allowance::frame("x", "")).run(two_leaks);
    assert_eq!(report.error(), Some("the allowance for frame `x` needs a reason"));
    let report = quick().allow_file("missing.toml").run(two_leaks);
    assert!(
        report
            .error()
            .unwrap()
            .starts_with("the allow file missing.toml cannot be read: No such file")
    );
}
