//! Snapshots of the reports.

use std::collections::LinkedList;
use std::sync::OnceLock;

use leakproof::{Api, Report, arg};

use crate::{lose, quick};

/// Hides what differs between machines and builds: times, addresses, and lines of this file.
fn snapshot(name: &str, text: &str) {
    let filters = vec![
        (r"in \d+\.\d s", "in [TIME] s"),
        (r#"("seconds"|"rust_allocations"|"line"|"offset"): [0-9.e-]+"#, "$1: 0"),
        (r#""library-[0-9a-f]+""#, r#""library-[HASH]""#),
        (r#"(?s)("curve": \[).*?\]\s*\]"#, "$1..]"),
        (r#"("text"): ".*""#, "$1: .."),
        (r"\.rs:\d+(:\d+)?", ".rs:[LINE]"),
    ];
    insta::with_settings!({ filters => filters, omit_expression => true }, { insta::assert_snapshot!(name, text) });
}

fn leaking(api: &mut Api) {
    let tensor = api.handle::<Vec<f32>>("tensor");
    api.create("zeros", tensor, arg("batch", 1..=64usize), |n| vec![0.0; n]);
    api.call("copy_from_host", tensor.write(), |tensor| {
        lose(tensor.len() * 4096);
        tensor.fill(1.0);
    });
}

fn run(declare: fn(&mut Api)) -> Report {
    quick().name("engine").run(declare)
}

#[test]
fn leak() {
    let report = run(leaking);
    snapshot("leak", &report.to_string());
    snapshot("leak_json", &report.to_json());
}

#[test]
fn growth() {
    let report = run(|api| {
        let session = api.handle::<LinkedList<u64>>("session");
        api.create("open", session, (), |()| LinkedList::new());
        api.call("step", session.write(), |events| events.push_front(1));
        api.call("prune", session.write(), LinkedList::clear);
    });
    let text = report.findings()[0].to_string();
    let lines = text.lines().map(|line| line.split(", beginning").next().unwrap());
    snapshot("growth", &lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn panic() {
    let report = run(|api| {
        _ = api.call("seek", arg("to", 0..9u8), |to| assert!(to < 5, "past the \x1b[31mend"))
    });
    snapshot("panic", &report.findings()[0].to_string());
}

#[test]
fn clean() {
    static TABLE: OnceLock<Vec<u8>> = OnceLock::new();
    let report = run(|api| {
        api.call("run", (), |()| _ = TABLE.get_or_init(|| vec![1; 37_000]));
        api.call("run_garbage", (), |()| Err::<(), _>(())).may_fail();
    });
    snapshot("clean", &report.to_string());
}

#[test]
fn inconclusive() {
    let report = run(|api| {
        let (model, device) = (api.handle::<Vec<u8>>("model"), api.handle::<()>("device"));
        api.try_create("load", model, (), |()| Ok(std::fs::read("no such model")?));
        api.call("run", model.read(), |_| {});
        api.call("reset", device.write(), |()| {});
    });
    snapshot("inconclusive", &report.to_string());
}

#[test]
fn a_test_that_passes_still_shows_its_cautions() {
    const NAME: &str = "reports::a_test_that_passes_still_shows_its_cautions";
    if std::env::var_os("IS_INNER_TEST").is_some() {
        static PLANS: std::sync::Mutex<std::collections::BTreeMap<u8, Vec<u8>>> =
            std::sync::Mutex::new(std::collections::BTreeMap::new());
        let check = quick().name("plans").allow(leakproof::Allowance::frame("gone", "mended"));
        let report = check.run(|api| {
            api.call("plan", leakproof::arg("len", 1..=64u8), |len| {
                PLANS.lock().unwrap().entry(len).or_insert_with(|| vec![0; 8]);
            });
        });
        return report.assert_clean();
    }
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", NAME]).env("IS_INNER_TEST", "1").env_remove("RUST_TEST_NOCAPTURE");
    let output = test.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{output:?}");
    let [warning, note] = errors.lines().collect::<Vec<_>>()[..] else { panic!("{errors}") };
    assert!(warning.starts_with("leakproof: warning: plans: the allowance for "), "{errors}");
    assert!(note.starts_with("leakproof: note: plans: plan keeps up to "), "{errors}");
    assert!(note.ends_with("the end of its 64 values: with more it may grow on"), "{errors}");
}

#[test]
fn a_long_check_says_what_it_is_doing() {
    const NAME: &str = "reports::a_long_check_says_what_it_is_doing";
    if std::env::var_os("IS_INNER_TEST").is_some() {
        let check = quick().name("slow").deadline(std::time::Duration::from_secs(3));
        let hour = std::time::Duration::from_secs(3600);
        return drop(check.run(|api| _ = api.call("load", (), move |()| std::thread::sleep(hour))));
    }
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    let output = test.args(["--exact", NAME]).env("IS_INNER_TEST", "1").output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        errors.contains("leakproof: slow: ") && errors.contains(" s: each operation"),
        "{output:?}"
    );
}
