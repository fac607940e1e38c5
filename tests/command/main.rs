//! The `leakproof` command, run as a user would, each time in an empty folder.

mod awkward;
mod bad_input;
mod compare;
mod config;
mod extensions;
mod inputs;
mod libraries;
mod litert;
mod llama_cpp;
mod many;
mod memory;
mod native;
mod onnx;
mod openvino;
mod outputs;
mod reports;
mod server;
mod settings;
mod soak;
mod stored;
mod watch;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

/// A short search. `.ci/full` runs the default one, on many seeds.
const SHORT: &str = "--seed 1 --cases 8 --laps 64 --time 10m";

/// The least that can be clean, for tests of everything but the search.
const SHORTEST: &str = "--seed 1 --cases 0 --laps 16 --time 10m";

fn model(name: &str) -> Vec<u8> {
    fs::read(Path::new("models").join(name)).unwrap()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for model in ["mlp.onnx", "topk.onnx", "strings.onnx", "custom_op.onnx"] {
            fs::copy(Path::new("models").join(model), folder.path().join(model)).unwrap();
        }
        Self(folder)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_leakproof"));
        // A no-break space stands for a space within an argument.
        command.args(arguments.split(' ').map(|word| word.replace('\u{a0}', " ")));
        command.current_dir(&self.0).env_remove("CARGO_MANIFEST_DIR");
        command
    }

    /// Returns standard output and standard error.
    #[track_caller]
    fn run(&self, arguments: &str, status: i32) -> (String, String) {
        let output = self.command(arguments).output().unwrap();
        let [out, errors] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "leakproof {arguments}\n{out}{errors}");
        (out, errors)
    }

    #[track_caller]
    fn results(&self, arguments: &str, status: i32) -> Value {
        let mut json: Value =
            serde_json::from_str(&self.run(&format!("{arguments} --json -"), status).0).unwrap();
        assert_eq!(json["format"], 1);
        json["results"].take()
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Compiles C into a shared library of this name.
    fn build(&self, library: &str, source: &str) {
        self.write("library.c", source);
        let mut compiler = Command::new("cc");
        compiler.args([
            "-Wall",
            "-Wextra",
            "-Werror",
            "-shared",
            "-fPIC",
            "library.c",
            "-o",
            library,
        ]);
        assert!(compiler.current_dir(&self.0).status().unwrap().success());
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn the_embedded_model_is_clean() {
    let folder = Folder::new();
    let (text, errors) = folder.run(&format!("check {SHORT} --json report.json"), 0);
    assert!(
        text.starts_with("leakproof: clean: embedded-mlp.onnx (seed 1)") && errors.is_empty(),
        "{text}{errors}"
    );
    let json: Value = serde_json::from_str(&folder.read("report.json")).unwrap();
    let coverage = &json["results"][0]["coverage"];
    assert_eq!(coverage["dimensions"], serde_json::json!([{"name": "n", "low": 1, "high": 80}]));
    for operation in coverage["operations"].as_array().unwrap() {
        assert!(
            operation["may_fail"] == true || operation["calls"] == operation["successes"],
            "{text}"
        );
        assert!(operation["longest_run"].as_u64().unwrap() >= 64, "{text}");
    }
}

#[test]
fn tracts_growth_is_found_saved_replayed_and_allowed() {
    let folder = Folder::new();
    let results =
        folder.results("check topk.onnx --seed 1 --cases 8 --laps 256 --time 10m --repro out", 1);
    let [found] = &results[0]["findings"].as_array().unwrap()[..] else { panic!("{results:#}") };
    assert_eq!(
        (&found["kind"], &found["calls"], &found["holder"]["root"]),
        (&"growth".into(), &3.into(), &"model0".into())
    );
    assert!(found["stack"].to_string().contains("new_with_prefix"), "{found:#}");
    assert!(folder.read("out/topk-growth/src/main.rs").contains("model1.into_optimized()?"));
    assert!(!folder.read("out/topk-growth/Cargo.toml").contains("leakproof"));

    let saved = found["saved"].as_str().unwrap();
    assert_eq!(
        folder.results(&format!("replay {saved} --laps 256"), 1)[0]["findings"][0]["trace"],
        found["trace"]
    );
    folder.run(&format!("replay {saved} mlp.onnx --laps 256"), 0);

    assert!(folder.read(saved).contains("\n# runtime: tract\n"));

    folder.write("pasted.trace", found["trace"].as_str().unwrap());
    folder.write("allow.toml", "[[allow]]\nlibrary = 'tract-data'\nreason = 'reported'\n");
    let (text, _) = folder.run("replay pasted.trace topk.onnx --laps 256 --allow allow.toml", 0);
    assert!(text.contains("allowed growth: ") && text.contains("allowed: reported"), "{text}");
}

#[test]
fn a_trace_from_another_runtime_is_named_as_that() {
    let folder = Folder::new();
    let saved = "proptest-regressions/leaks/mlp_onnx.trace";
    folder.write(saved, "# runtime: onnxruntime\nrepeat {\ns = load()\nread_metadata(s)\n}");
    let (text, _) = folder.run(&format!("check mlp.onnx {SHORTEST}"), 0);
    assert!(!text.contains("warning"), "{text}");
    let (_, error) = folder.run(&format!("replay {saved} mlp.onnx"), 2);
    assert!(error.contains("it was found on another runtime, onnxruntime (line 4: "), "{error}");

    folder.write(saved, "# runtime: onnxruntime\nrepeat {\ns = load()\n}");
    let (text, _) = folder.run(&format!("replay {saved} mlp.onnx --laps 16"), 0);
    assert!(text.contains("warning: it was found on another runtime, onnxruntime"), "{text}");
}

#[test]
fn the_line_that_repeats_a_check_works_for_names_that_begin_with_a_dash() {
    let folder = Folder::new();
    folder.write("-dash.onnx", model("mlp.onnx"));
    folder.write("-t.trace", "repeat {\nm = load()\n}");
    folder.write("-a.supp", "leak:nothing");
    for (verb, paths) in [("check --only load", "-dash.onnx"), ("replay", "-t.trace -dash.onnx")] {
        let (text, _) =
            folder.run(&format!("{verb} {SHORTEST} --allow=-a.supp --json - -- {paths}"), 0);
        let report: Value = serde_json::from_str(&text).unwrap();
        let line = report["results"][0]["repeat"].as_str().unwrap();
        let (text, _) = folder.run(line.strip_prefix("leakproof ").unwrap(), 0);
        assert!(text.contains("clean: ./-dash.onnx"), "{text}");
    }
    folder.run(&format!("replay ./-t.trace {SHORTEST} -- -dash.onnx"), 0);
    assert!(folder.run("replay --", 2).1.contains("TRACE"));
}

#[test]
fn a_trace_reads_the_same_with_any_line_ends() {
    let folder = Folder::new();
    for end in ["\n", "\r\n", "\r"] {
        let text = "# saved\n# runtime: tvm\nmodel: \"mlp.onnx\"\nrepeat {\nm = load()\n}\n";
        folder.write("t.trace", text.replace('\n', end));
        let (said, _) = folder.run("replay t.trace --laps 16", 0);
        assert!(
            said.contains("clean: mlp.onnx") && said.contains("another runtime, tvm\n"),
            "{said}"
        );
        folder.write("t.trace", text.replace("load", "lode").replace('\n', end));
        assert!(folder.run("replay t.trace", 2).1.contains("line 5: "));
    }
}

#[test]
fn of_several_results_the_gravest_sets_the_status() {
    let results =
        Folder::new().results(&format!("check missing.onnx strings.onnx {SHORT} --dim n=2..5"), 2);
    assert_eq!(
        (&results[0]["outcome"], &results[1]["outcome"]),
        (&"error".into(), &"clean".into())
    );
    Folder::new().run("check --laps 8 --cases 0", 3);
}

#[test]
fn the_demo_catches_each_faulty_twin_and_saves_nothing() {
    let folder = Folder::new();
    let results = folder.results("demo --seed 1 --cases 8 --laps 256", 0);
    let findings = results
        .as_array()
        .unwrap()
        .iter()
        .map(|result| result["findings"].as_array().unwrap().len());
    assert_eq!(findings.collect::<Vec<_>>(), [1, 0, 3, 0, 1, 0, 4, 0, 2, 0]);
    assert!(!folder.0.path().join("proptest-regressions").exists());
}

#[test]
fn a_profile_is_saved_and_compared() {
    let folder = Folder::new();
    folder.run("profile mlp.onnx --save base.json", 0);
    let (text, _) = folder.run("profile mlp.onnx --baseline base.json", 0);
    assert!(text.ends_with("nothing has changed since the baseline\n"), "{text}");
    let (text, _) = folder.run("profile mlp.onnx --baseline base.json --dim n=64..64", 1);
    assert!(text.contains("run: bytes ROSE from "), "{text}");
}

#[test]
fn no_worker_outlives_its_parent() {
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let folder = Folder::new();
        let here = folder.0.path().canonicalize().unwrap();
        let running_here = || {
            let processes = fs::read_dir("/proc").unwrap().flatten();
            processes
                .filter(|process| {
                    fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == here)
                })
                .count()
        };
        let wait_for = |wanted: usize| {
            let has_come = (0..60_000).any(|_| {
                running_here() == wanted || {
                    thread::sleep(Duration::from_millis(1));
                    false
                }
            });
            assert!(has_come, "{} processes, not {wanted}", running_here());
        };
        folder.write("long.trace", "repeat {\nmodel0 = load()\noptimised0 = optimise(model0)\n}");
        let mut command = folder.command("replay long.trace --laps 50000000 --time 9h");
        // A shell has its background jobs ignore SIGINT, and children inherit that.
        let heed_interrupts = || {
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        let mut parent =
            unsafe { command.pre_exec(heed_interrupts) }.stdout(Stdio::null()).spawn().unwrap();
        wait_for(3);
        unsafe { libc::kill(parent.id() as i32, signal) };
        parent.wait().unwrap();
        wait_for(0);
    }
}

#[test]
fn the_version_names_the_runtimes_and_shells_get_completions() {
    let folder = Folder::new();
    let (text, _) = folder.run("--version", 0);
    assert!(text.starts_with(concat!(
        "leakproof ",
        env!("CARGO_PKG_VERSION"),
        "\n  tract-onnx 0.23."
    )));
    assert!(text.contains("ONNX Runtime") && text.contains("TVM"), "{text}");
    assert!(folder.run("completions bash", 0).0.contains("--no-memory-pattern"));
}
