use std::io::{Read, Seek, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};

use leakproof::Outcome;

use crate::{lose, quick};

#[test]
fn the_subject_never_runs_in_the_parent() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    leakproof::assert_no_leaks(|| HAS_RUN.store(true, Relaxed));
    assert!(!HAS_RUN.load(Relaxed));
}

#[test]
fn later_checks_can_depend_on_earlier_reports() {
    let mut bytes = 10;
    for _ in 0..3 {
        let report = quick().run(|api| _ = api.call("lose", (), move |()| lose(bytes)));
        bytes = report.findings()[0].per_lap().unwrap() as usize * 2;
    }
    assert_eq!(bytes, 80);
}

#[test]
fn a_thread_started_before_the_check_is_there_in_every_run() {
    let ((ask, questions), (answer, answers)) =
        (mpsc::sync_channel::<u8>(1), mpsc::sync_channel(1));
    std::thread::spawn(move || questions.iter().try_for_each(|question| answer.send(question)));
    let answers = Mutex::new(answers);
    let report = quick().run(|api| {
        api.try_call("echo", (), move |()| {
            ask.send(1)?;
            Ok(answers.lock().unwrap().recv().map(drop)?)
        });
    });
    report.assert_clean();
}

#[test]
fn a_file_opened_before_the_check_is_at_its_start_in_every_run() {
    static HAS_READ: AtomicBool = AtomicBool::new(false);
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(b"x").and_then(|()| file.rewind()).unwrap();
    let report = quick().run(|api| {
        api.call("read", (), move |()| {
            assert!(HAS_READ.swap(true, Relaxed) || (&file).read_exact(&mut [0]).is_ok())
        });
    });
    report.assert_clean();
}

#[test]
fn a_check_on_another_thread_needs_the_tests_name() {
    let name = std::thread::current().name().unwrap().to_owned();
    let on_a_thread = |check: leakproof::Check| {
        std::thread::spawn(move || check.run(|api| _ = api.call("lose", (), |()| lose(8))))
            .join()
            .unwrap()
    };
    assert!(on_a_thread(quick()).error().unwrap().contains("set `Check::test_name`"));
    assert_eq!(on_a_thread(quick().test_name(&name)).outcome(), Outcome::Findings);
}

#[test]
fn a_worker_that_never_comes_to_the_check_is_an_error() {
    let report = quick().test_name("no::such::test").run(|api| _ = api.call("run", (), |()| {}));
    assert!(
        report.error().unwrap().starts_with("no worker answered: it exited with status 0"),
        "{report}"
    );
}

#[test]
fn a_declaration_that_differs_in_the_worker_is_an_error() {
    let name = format!("run{}", std::process::id());
    let report = quick().run(|api| _ = api.call(&name, (), |()| {}));
    assert!(report.error().unwrap().contains("must do the same in every run"), "{report}");
}

#[test]
fn several_jobs_give_the_report_that_one_does() {
    let report = |jobs| {
        let report = quick().jobs(jobs).run(|api| {
            let tensor = api.handle::<usize>("tensor");
            api.create("zeros", tensor, leakproof::arg("len", 1..100usize), |len| len);
            api.call("read", tensor.read(), |len| lose(if *len > 90 { 8 } else { 0 }));
            api.call("write", tensor.write(), |len| assert!(*len < 95));
        });
        let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
        let traces: Vec<String> =
            report.findings().iter().map(|it| it.trace().to_owned()).collect();
        (traces, json["coverage"]["cases"].clone())
    };
    let (one, three) = (report(1), report(3));
    assert_eq!((one.0.len(), &one), (2, &three));
}

#[test]
fn the_environment_wins_and_a_failure_gives_the_line_that_repeats_it() {
    const THIS: &str = "workers::the_environment_wins_and_a_failure_gives_the_line_that_repeats_it";
    if std::env::var_os("LEAKPROOF_LAPS").is_some_and(|laps| laps == "32" || laps == "many") {
        return quick().run(|api| _ = api.call("lose", (), |()| lose(8))).assert_clean();
    }
    let with_laps = |laps| {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        test.args([THIS, "--exact"]).env("LEAKPROOF_SEED", "77").env("LEAKPROOF_LAPS", laps);
        String::from_utf8(test.output().unwrap().stdout).unwrap()
    };
    let text = with_laps("32");
    let line = format!(
        "LEAKPROOF_SEED=77 LEAKPROOF_LAPS=32 cargo test -- --exact --include-ignored {THIS}"
    );
    assert!(text.contains(&line) && text.contains("a horizon of 32 laps"), "{text}");
    assert!(with_laps("many").contains("LEAKPROOF_LAPS is \"many\": invalid digit"));
}

#[test]
fn laps_stay_on_one_thread_if_new_threads_are_turned_off() {
    thread_local!(static WARMED_UP: () = lose(64));
    let declare = |api: &mut leakproof::Api| _ = api.call("run", (), |()| WARMED_UP.with(|()| {}));
    assert_eq!(quick().run(declare).outcome(), Outcome::Findings);
    assert_eq!(quick().new_threads(false).run(declare).outcome(), Outcome::Clean);
}
