//! `leakproof check REQUESTS.http -- PROGRAM`, on `tests/servers/small.c`. `.ci/full servers` has real
//! servers.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::Folder;

const SOURCE: &str = include_str!("../servers/small.c");
const SEARCH: &str = "--seed 1 --cases 0 --laps 64 --time 10m";

struct Served(Folder);

impl Served {
    fn new() -> Self {
        let this = Self(Folder::new());
        this.0.write("small.c", SOURCE);
        this.0.write("small.http", include_str!("../servers/small.http"));
        this.compile(&["-o", "small"]);
        this
    }

    fn compile(&self, flags: &[&str]) {
        let mut compiler = Command::new("cc");
        compiler.args(["-Wall", "-Wextra", "-Werror", "-g", "-pthread", "small.c"]).args(flags);
        assert!(compiler.current_dir(&self.0.0).status().unwrap().success());
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.0.command(arguments);
        command.env("XDG_CACHE_HOME", self.0.0.path().join("cache"));
        command
    }

    /// Returns standard output and standard error.
    #[track_caller]
    fn run(&self, arguments: &str, status: i32) -> (String, String) {
        let output = self.command(arguments).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(status), "{arguments}\n{out}{errors}");
        (out, errors)
    }

    #[track_caller]
    fn report(&self, words: &str, fault: &str, status: i32) -> Value {
        let (json, _) = self.run(&format!("{words} --json - -- ./small {fault}"), status);
        serde_json::from_str::<Value>(&json).unwrap()["results"][0].take()
    }

    /// The only finding of a check.
    #[track_caller]
    fn finding(&self, flags: &str, fault: &str) -> Value {
        let mut report = self.report(&format!("check small.http {SEARCH} {flags}"), fault, 1);
        let counts = ["findings", "suspects"].map(|it| report[it].as_array().unwrap().len());
        assert_eq!(counts, [1, 0], "{report:#}");
        report["findings"][0].take()
    }

    /// Its repro must fail on the server that it was found with, and pass on one without the fault.
    #[track_caller]
    fn assert_repro_tells(&self, finding: &Value) {
        let script = self.0.0.path().join(finding["repro"].as_str().unwrap()).join("repro.sh");
        for (server, status) in [(&[][..], 1), (&["./small", "none", "{port}"], 0)] {
            let mut bash = Command::new("bash");
            let output = bash.arg(&script).args(server).current_dir(&self.0.0).output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            assert_eq!(output.status.code(), Some(status), "{server:?}: {text}");
        }
    }
}

fn trace(finding: &Value) -> String {
    finding["trace"].as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_made_at(finding: &Value, mark: &str) {
    let line = 1 + SOURCE.lines().position(|it| it.ends_with(&format!("// {mark}"))).unwrap();
    assert_eq!(finding["frames"][1]["line"], line, "{finding:#}");
}

#[test]
fn a_tidy_server_is_clean_and_its_screens_share_it() {
    let served = Served::new();
    let report = served.report("check small.http --seed 1 --cases 16 --laps 64", "none {port}", 0);
    for operation in report["coverage"]["operations"].as_array().unwrap() {
        let expected = if operation["may_fail"] == true { &0.into() } else { &operation["calls"] };
        assert_eq!(&operation["successes"], expected, "{operation}");
    }
    let (cases, starts) = (&report["coverage"]["cases"], served.0.read("starts").lines().count());
    assert!(starts as u64 * 10 < cases.as_u64().unwrap(), "{starts} starts for {cases} cases");
}

#[test]
fn a_leak_that_needs_three_requests_is_found_saved_replayed_and_allowed() {
    let served = Served::new();
    let found = served.finding("--repro out", "close");
    assert_eq!(trace(&found), "repeat { open0 = open() infer(open0, length: 1) }");
    assert_eq!((&found["per_lap"], &found["operation"]), (&65_472.0.into(), &"infer".into()));
    assert_eq!(found["reachability"], "lost");
    assert_made_at(&found, "scratch");
    served.assert_repro_tells(&found);

    let replay = format!("replay {} --laps 64", found["saved"].as_str().unwrap());
    assert_eq!(served.report(&replay, "close", 1)["findings"][0]["trace"], found["trace"]);
    served.report(&replay, "none", 0);
    served.0.write("allow.txt", "leak:infer\n");
    let allowed = served.report(&format!("{replay} --allow allow.txt"), "close", 0);
    assert_eq!(allowed["allowed"].as_array().unwrap().len(), 1);
}

#[test]
fn a_stream_is_read_to_its_end() {
    let found = Served::new().finding("--only stream", "stream");
    assert_eq!((&*trace(&found), &found["per_lap"]), ("repeat { stream() }", &1000.0.into()));
    assert_made_at(&found, "stream");
}

#[test]
fn a_leak_for_each_connection_needs_new_ones() {
    let served = Served::new();
    served.0.write("loop.trace", "repeat {\nstream()\n}");
    served.report("replay loop.trace small.http --laps 64", "connection", 0);
    let found = served.finding("--only open", "connection");
    assert_eq!(trace(&found), "repeat on a new connection { open0 = open() }");
    assert_made_at(&found, "connection");
}

#[test]
fn a_leak_in_another_process_is_found() {
    let found = Served::new().finding("--only infer", "helper");
    assert_eq!(trace(&found), "open0 = open() repeat { infer(open0, length: 1) }");
    assert_eq!(found["per_lap"], 3000.0);
    assert_made_at(&found, "helper");
}

#[test]
fn a_client_that_goes_away_is_part_of_the_trace() {
    let served = Served::new();
    let found = served.finding("--only infer --repro out", "hang-up");
    let expected = "open0 = open() repeat { infer(open0, length: 1) hang up while sending }";
    assert_eq!(trace(&found), expected);
    assert_made_at(&found, "body");
    let replay = format!("replay {} --laps 64", found["saved"].as_str().unwrap());
    served.report(&replay, "hang-up", 1);

    served.0.write("orphan.trace", "repeat {\na = open()\nhang up\n}");
    let (_, errors) = served.run("replay orphan.trace small.http -- ./small", 2);
    assert!(errors.contains("line 2: only a request that neither makes nor destroys"), "{errors}");
}

#[test]
fn a_backlog_and_a_slow_start_are_no_findings() {
    let served = Served::new();
    served.report("check small.http --seed 1 --cases 0 --laps 256 --only infer", "backlog", 0);
    let report = served.report(&format!("check small.http {SEARCH} --only open"), "loading", 0);
    let open = &report["coverage"]["operations"][0];
    assert_eq!(open["calls"], open["successes"]);
}

#[test]
fn a_server_that_dies_or_stops_answering_is_shrunk() {
    let served = Served::new();
    let crash = served.finding("--only infer --repro out", "crash");
    assert_eq!(trace(&crash), "open0 = open() infer(open0, length: 3000)");
    assert_eq!(crash["message"], "in infer, the server died of SIGABRT\nthe batch is too long");
    served.assert_repro_tells(&crash);

    served.0.write("long.trace", "a = open()\nrepeat {\nstream()\ninfer(a, length: 3000)\n}");
    let report = served.report("replay long.trace small.http --call-timeout 2s", "hang", 1);
    let hang = &report["findings"][0];
    assert_eq!((&hang["kind"], &hang["calls"]), (&"hang".into(), &2.into()), "{report:#}");
}

#[test]
fn a_server_that_cannot_be_checked_is_an_error_that_says_why() {
    let served = Served::new();
    served.compile(&["-static", "-o", "static"]);
    served.0.write("start.sh", "./static\nexit");
    served.0.write("far.http", "\nGET http://example.com/");
    for (arguments, message) in [
        (
            "small.http -- ./small exits",
            "status 7 before it listened. Its last output: the model is",
        ),
        ("small.http --call-timeout 2s -- ./small elsewhere", "and not on"),
        ("small.http -- ./missing", "the server cannot be started: ./missing"),
        ("small.http -- ./static", "is statically linked"),
        ("small.http -- sh start.sh", "the server cannot be metered"),
        ("small.http", "end the command with `--` and the program"),
        ("mlp.onnx -- python server.py", "needs one file of requests"),
        ("small.http mlp.onnx -- ./small", "is checked by itself"),
        ("small.http --threads 2 -- ./small", "--threads is for a model, and not for a server"),
        ("small.http --json small.http -- ./small", "is an input"),
        (
            "far.http -- ./small",
            "far.http cannot be read: line 2: this request would go to example.com",
        ),
    ] {
        let (_, errors) = served.run(&format!("check {arguments}"), 2);
        assert!(errors.contains(message), "{arguments}: {errors}");
    }
}

#[test]
fn a_request_that_only_fails_is_quoted() {
    let served = Served::new();
    served.0.write("typo.http", "GET http://localhost:{{port}}/steam");
    let (text, _) = served.run(&format!("check typo.http {SEARCH} -- ./small"), 3);
    let expected = "`get_steam` never succeeded (400 Bad Request: it makes no sense); if it is an \
                    error path, mark it `# @may-fail`";
    assert!(text.contains(expected), "{text}");
}

#[test]
fn no_process_outlives_the_command() {
    let served = Served::new();
    let all = || ["starts", "orphans"].map(|it| served.0.read(it)).concat();
    let lives = |pid: &str| Path::new("/proc").join(pid).exists();
    served.report(&format!("check small.http {SEARCH} --only open"), "orphan", 0);
    assert!(!all().lines().any(lives));

    fs::remove_file(served.0.0.path().join("orphans")).unwrap();
    let mut soak = served.command("soak small.http --time 1h -- ./small orphan");
    let mut soak = soak.stderr(Stdio::piped()).spawn().unwrap();
    while fs::read(served.0.0.path().join("orphans")).unwrap_or_default().is_empty() {
        assert_eq!(soak.try_wait().unwrap(), None);
        std::thread::yield_now();
    }
    soak.kill().unwrap();
    soak.wait().unwrap();
    BufReader::new(soak.stderr.take().unwrap()).lines().for_each(drop);
    // The limit only keeps a failure from hanging the tests.
    let mut waits = (0..6000).map(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
    assert!(waits.any(|()| !all().lines().any(lives)));
}

#[test]
fn a_soak_and_a_profile_take_a_server() {
    let served = Served::new();
    let report = served.report("soak small.http --time 2s --laps 64", "stream", 1);
    assert_eq!(trace(&report["findings"][0]), "repeat { stream() }");
    assert_eq!(report["soak"]["live_grows"], true);

    let (text, _) = served.run("profile small.http --stacks --json - -- ./small stream", 0);
    let profile = leakproof::Profile::from_json(&text).unwrap();
    assert!(profile.bytes("stream").unwrap() >= profile.bytes("open").unwrap() + 1000, "{text}");
    assert!(profile.allocations("drop open").is_some(), "{text}");
}
