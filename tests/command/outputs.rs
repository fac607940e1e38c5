//! No report destroys a file.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use crate::bad_input::assert_refused;
use crate::{Folder, SHORTEST};

const CLEAN: &str = r#"{"subject": "a", "outcome": "clean"}"#;
const ALL_FILES: &str = "--json r.json --html r.html --junit r.xml --markdown r.md";

fn contents(folder: &Folder) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(&folder.0).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

#[test]
fn an_output_that_would_destroy_something_is_refused_and_every_file_survives() {
    let folder = Folder::new();
    let at = |name: &str| folder.0.path().join(name);
    folder.write("shard-1.json", CLEAN);
    folder.write("shard-2.json", CLEAN);
    folder.run(&format!("merge shard-1.json {ALL_FILES}"), 0);
    folder.write("t.txt", "repeat {\nmodel0 = load()\n}");
    folder.write("model.xml", "<?xml version=\"1.0\"?>\n<net name=\"leakproof\"></net>");
    folder.write("tests.xml", "<?xml version=\"1.0\"?>\n<testsuites name=\"nextest-run\"/>");
    folder.write("notes.md", "## leakproof\n\nWhat we found with it.\n");
    folder.write("index.html", "<!doctype html><title>leakproof: our notes</title>");
    folder.write("base.json", include_str!("../formats/baseline-1.json"));
    folder.write("empty.supp", "");
    fs::hard_link(at("shard-1.json"), at("hard.json")).unwrap();
    symlink("shard-1.json", at("soft.json")).unwrap();
    symlink("x", at("dangling")).unwrap();

    let before = contents(&folder);
    let is_input = "is an input, and would be overwritten";
    assert_refused(
        &folder,
        &[
            (
                "merge --html shard-1.json shard-2.json",
                "--html would overwrite shard-1.json, which is not the HTML report of a check",
            ),
            ("merge shard-1.json shard-2.json --json shard-2.json", is_input),
            ("merge shard-1.json --json hard.json", is_input),
            ("merge shard-1.json --json soft.json", is_input),
            ("replay t.txt --json t.txt", "t.txt is an input, and would be overwritten"),
            ("check mlp.onnx --html ./mlp.onnx", is_input),
            ("demo --allow empty.supp --json empty.supp", is_input),
            ("profile --baseline base.json --save base.json", is_input),
            ("check --junit model.xml", "--junit would overwrite model.xml, which is not a JUnit"),
            ("check --junit tests.xml", "would overwrite tests.xml"),
            ("check --html mlp.onnx", "would overwrite mlp.onnx"),
            ("check --junit mlp.onnx topk.onnx", "would overwrite mlp.onnx"),
            ("soak --markdown notes.md", "would overwrite notes.md"),
            ("demo --html index.html", "would overwrite index.html"),
            ("check --json base.json", "base.json, which is not the JSON report of a check"),
            ("profile --save r.json", "r.json, which is not a baseline"),
            ("profile --html r.html", "r.html, which is not a profile's page"),
            ("check --json x --html x", "--json and --html would both write to x"),
            ("check --json ./x --junit dangling", "--json and --junit would both write to ./x"),
            ("check --json - --html -", "would both write to standard output"),
            ("check --json - --html /dev/stdout", "would both write to standard output"),
            ("check --json x --repro x/inside", "--json and --repro would both write to x"),
            ("profile --json x --save x", "--json and --save would both write to x"),
        ],
    );
    assert_eq!(contents(&folder), before);
}

#[test]
fn a_report_replaces_an_empty_file_or_its_own_kind() {
    let folder = Folder::new();
    let at = |name: &str| folder.0.path().join(name);
    folder.write("kept/r.json", include_str!("../formats/report-1.json"));
    symlink("kept/r.json", at("r.json")).unwrap();
    fs::set_permissions(at("r.json"), Permissions::from_mode(0o600)).unwrap();
    folder.write("r.md", "");
    for subject in ["first", "second"] {
        folder.write("in.json", CLEAN.replace("\"a\"", &format!("\"{subject}\"")));
        folder.run(&format!("merge in.json {ALL_FILES}"), 0);
        for name in ["kept/r.json", "r.html", "r.xml", "r.md"] {
            assert!(folder.read(name).contains(subject), "{name}");
        }
        folder.run("profile --save p.json --html p.html", 0);
    }
    assert_eq!(fs::metadata(at("r.json")).unwrap().permissions().mode() & 0o777, 0o600);
    folder.run("merge in.json --json /dev/null --html /dev/null", 0);
}

#[test]
fn standard_output_may_be_named_by_a_path() {
    let folder = Folder::new();
    let file = File::create(folder.0.path().join("out.json")).unwrap();
    let mut command = folder.command(&format!("check {SHORTEST} --only load --json /dev/stdout"));
    assert!(command.stdout(file).output().unwrap().status.success());
    folder.run("merge out.json", 0);
}

#[test]
fn a_failed_write_leaves_the_old_report_whole() {
    let folder = Folder::new();
    folder.write("in.json", CLEAN);
    folder.run("merge in.json --html r.html", 0);
    let before = contents(&folder);
    let limit_files = || {
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        unsafe {
            libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 99, rlim_max: 99 })
        };
        Ok(())
    };
    let mut command = folder.command("merge in.json --html r.html");
    let output = unsafe { command.pre_exec(limit_files) }.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{errors}");
    assert!(errors.contains("r.html cannot be written: File too large"), "{errors}");
    assert_eq!(contents(&folder), before);
}
