//! Variables and flags that must reach the check.

use serde_json::Value;

use crate::{Folder, SHORTEST};

#[test]
fn a_variable_that_is_empty_is_unset() {
    let folder = Folder::new();
    folder.write("load.trace", "repeat {\nmodel0 = load()\n}");
    let mut command = folder.command("replay load.trace --dim n=1..2 --laps 16 --json -");
    let blank = [("LEAKPROOF_SEED", ""), ("LEAKPROOF_TIME", " "), ("LEAKPROOF_LAPS", "")];
    let output = command.envs(blank).env("LEAKPROOF_CASES", "3").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let line = report["results"][0]["repeat"].as_str().unwrap();
    assert!(line.contains(" --cases 3 --laps 16 --seed "), "{line}");
}

#[test]
fn the_deadline_reaches_each_model_of_a_folder() {
    let folder = Folder::new();
    folder.write("all/a.onnx", crate::model("strings.onnx"));
    let results = folder.results(&format!("check all --dim n=2 {SHORTEST} --deadline 20m"), 0);
    let line = results[0]["repeat"].as_str().unwrap();
    assert!(line.contains(" --time 10m --deadline 20m "), "{line}");
}

#[test]
fn onnxruntime_is_never_loaded_with_its_telemetry_on() {
    let folder = Folder::new();
    // This library gives as its version what the variable was when it was loaded.
    let source = "#include <stdlib.h>
        static const char *seen;
        __attribute__((constructor)) static void look(void) { seen = getenv(\"ORT_DISABLE_TELEMETRY\"); }
        static void *table(unsigned wanted) { (void)wanted; return 0; }
        static const char *version(void) { return seen ? seen : \"unset\"; }
        void *OrtGetApiBase(void) { static void *base[] = {table, version}; return base; }";
    folder.build("spy.so", source);
    for arguments in ["--version", "check --runtime onnxruntime"] {
        for given in [None, Some(""), Some("0")] {
            let mut command = folder.command(arguments);
            command.env("ORT_DYLIB_PATH", "spy.so").env_remove("ORT_DISABLE_TELEMETRY");
            let output =
                command.envs(given.map(|it| ("ORT_DISABLE_TELEMETRY", it))).output().unwrap();
            let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(text.contains("spy.so is ONNX Runtime 1, and"), "{text}");
        }
    }
}
