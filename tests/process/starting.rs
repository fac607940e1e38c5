//! How a worker is started: its program, its environment and its temporary folder.

use std::env;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::stage::{self, Stage};
use crate::{assert_leaks, check};

#[inline(never)]
fn lose() {
    std::mem::forget(std::hint::black_box(vec![7u8; 24]));
}

/// A check that needs workers, and then the program's symbols.
#[track_caller]
fn assert_finds_the_line(before: impl Fn() + Send + Sync + 'static) {
    let report = check(move || {
        before();
        lose();
    });
    assert_leaks(&report, "rust-heap", 24.0);
    let frame = &report.findings()[0].stack()[0];
    assert_eq!(frame.function(), Some("process::starting::lose"), "{report}");
}

fn triple() -> String {
    format!("{}-unknown-linux-gnu", env::consts::ARCH)
}

fn runner_variable() -> String {
    format!("CARGO_TARGET_{}_RUNNER", triple().to_uppercase().replace('-', "_"))
}

/// Another process writes the file. If this one did, a fork on another thread could hold it open,
/// and it could not be run.
fn copy_program(from: &std::path::Path, to: &std::path::Path) {
    assert!(Command::new("cp").args([from, to]).status().unwrap().success());
    fs::set_permissions(to, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_worker_has_the_settings_that_libraries_need() {
    let is_on = |name| env::var(name).is_ok_and(|value| value == "1");
    check(move || assert!(is_on("TBB_ENABLE_SANITIZERS") && is_on("ORT_DISABLE_TELEMETRY")))
        .assert_clean();
}

#[test]
fn a_cargo_runner_starts_every_worker() {
    if stage::inside().is_some() {
        return assert_finds_the_line(|| assert_eq!(env::var("RUN_BY").unwrap(), "runner"));
    }
    let stage = Stage::new();
    stage.pass(stage.command().env(runner_variable(), "env RUN_BY=runner"));

    // This one stays, as the worker's parent.
    fs::write(stage.path().join("run.sh"), "RUN_BY=runner \"$@\"\nexit $?\n").unwrap();
    let config =
        format!("[target.{}]\nrunner = ['sh', {:?}]", triple(), stage.path().join("run.sh"));
    fs::create_dir(stage.path().join(".cargo")).unwrap();
    fs::write(stage.path().join(".cargo/config.toml"), config).unwrap();
    stage.pass(
        stage.command().env_remove(runner_variable()).env("CARGO_MANIFEST_DIR", stage.path()),
    );
}

#[test]
fn a_cargo_runner_that_closes_descriptors_is_left_out() {
    if stage::inside().is_some() {
        return assert_finds_the_line(|| {});
    }
    let stage = Stage::new();
    let script = stage.path().join("run.sh");
    fs::write(&script, "for fd in {3..99}; do eval \"exec $fd>&-\"; done\nexec \"$@\"\n").unwrap();
    stage.pass(stage.command().env(runner_variable(), format!("bash {}", script.display())));
}

#[test]
fn a_cargo_runner_that_is_missing_is_named() {
    if stage::inside().is_some() {
        let report = check(|| {});
        return assert!(
            report.error().unwrap().contains("no-such-runner: No such file"),
            "{report}"
        );
    }
    let stage = Stage::new();
    stage.pass(stage.command().env(runner_variable(), "no-such-runner"));
}

#[test]
fn a_program_that_the_loader_started_is_checked() {
    if stage::inside().is_some() {
        return assert_finds_the_line(|| {});
    }
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let mut loader = Command::new(maps.split_whitespace().find(|it| it.contains("/ld-")).unwrap());
    loader.arg(env::current_exe().unwrap());
    let stage = Stage::new();
    stage.pass(&mut stage.completing(loader));
}

#[test]
fn an_executable_that_is_replaced_is_still_the_one_that_runs() {
    let Some(folder) = stage::inside() else {
        let stage = Stage::new();
        copy_program(&env::current_exe().unwrap(), &stage.path().join("program"));
        fs::write(stage.path().join("newer"), "not a program").unwrap();
        stage.pass(&mut stage.completing(Command::new(stage.path().join("program"))));
        return assert!(!stage.path().join("newer").exists());
    };
    assert_finds_the_line(move || _ = fs::rename(folder.join("newer"), folder.join("program")));
    assert_finds_the_line(|| {});
}

#[test]
fn a_temporary_folder_that_is_missing_is_named() {
    let Some(folder) = stage::inside() else {
        let stage = Stage::new();
        return stage.pass(stage.command().env("TMPDIR", stage.path().join("missing")));
    };
    let (report, missing) = (check(|| {}), folder.join("missing"));
    let expected = format!("the temporary folder {} cannot be written to", missing.display());
    assert!(report.error().unwrap().contains(&expected), "{report}");
}

#[test]
#[ignore = "needs user namespaces, to mount a small file system"]
fn a_temporary_folder_that_is_full_is_named() {
    let Some(folder) = stage::inside() else {
        let fill = r#"mount -t tmpfs -o size=64k none "$TMPDIR" || exit
            cat /dev/zero > "$TMPDIR/filler"
            exec "$@""#;
        let mut isolated = Command::new("unshare");
        isolated.args(["--map-root-user", "--mount", "sh", "-c", fill, "sh"]);
        isolated.arg(env::current_exe().unwrap());
        let stage = Stage::new();
        return stage.pass(&mut stage.completing(isolated));
    };
    let report = check(|| {});
    let expected = format!("the temporary folder {} is full", folder.join("tmp").display());
    assert!(report.error().unwrap().contains(&expected), "{report}");
}
