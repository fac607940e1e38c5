//! `leakproof.toml`.

use serde_json::{Value, json};

use crate::awkward::with_models;
use crate::bad_input::assert_refused;
use crate::{Folder, model};

const FILE: &str = "# A comment, with an accent: é
[defaults]
seed = 7
cases = 0
laps = 16
time = \"10m\"
only = [\"describe\"]
dim.batch = \"2..3\"

[models.\"mlp.onnx\"]
max_retained = 64
dim = { n = \"4..5\" }

[models.mixed_axes]
seed = 8
";

fn ranges(result: &Value) -> String {
    let all = result["coverage"]["dimensions"].as_array().unwrap().iter();
    all.map(|it| format!("{}={}..{}", it["name"].as_str().unwrap(), it["low"], it["high"]))
        .collect()
}

#[test]
fn a_bare_check_takes_its_models_and_their_settings_from_the_file() {
    let folder = with_models();
    folder.write("leakproof.toml", FILE);
    let results = folder.results("check", 0);
    let each = results.as_array().unwrap().iter();
    let each: Vec<_> =
        each.map(|it| format!("{} {} {}", it["subject"], it["seed"], ranges(it))).collect();
    assert_eq!(
        each,
        [
            "\"mlp.onnx\" 7 n=4..5",
            "\"mixed_axes/batch.onnx\" 8 batch=2..3",
            "\"mixed_axes/fixed.onnx\" 8 "
        ]
    );
    assert!(results[0]["repeat"].as_str().unwrap().contains(" --only describe --max-retained 64 "));
}

#[test]
fn flags_and_variables_win_over_the_file() {
    let folder = with_models();
    folder.write("leakproof.toml", FILE);
    let mut command = folder.command("check ./mlp.onnx --dim n=9 --laps 32 --json -");
    let output = command.env("LEAKPROOF_SEED", "3").output().unwrap();
    let result = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["results"][0];
    assert_eq!((&result["seed"], &result["coverage"]["horizon"]), (&json!(3), &json!(32)));
    assert_eq!(ranges(result), "n=9..9");

    // The options of one runtime do not outlast a change to another.
    folder.write("leakproof.toml", "runtime = 'onnxruntime'\noption.enable_mem_pattern = false");
    folder.run("check mlp.onnx --runtime tract --cases 0 --laps 16 --only load", 0);
    folder.write("leakproof.toml", "nonsense");
    folder.run("check --no-config --cases 0 --laps 16 --only load", 0);
}

#[test]
fn the_file_reads_the_same_however_it_was_saved_and_wherever_it_is() {
    let folder = Folder::new();
    folder.write("ci/mlp.onnx", model("mlp.onnx"));
    let text = FILE.split("\n[models.mixed").next().unwrap();
    let text = text.replace("dim.batch", "dim.n").replace('\n', " \t\r\n");
    let utf_16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{text}").into_bytes(), utf_16] {
        folder.write("ci/other.toml", bytes);
        let result = &folder.results("check --config ci/other.toml", 0)[0];
        assert_eq!((&result["subject"], ranges(result)), (&json!("ci/mlp.onnx"), "n=4..5".into()));
    }
}

#[test]
fn a_wrong_key_or_value_is_refused_with_its_line() {
    let folder = Folder::new();
    for (text, cause) in [
        ("seed = 1\nlap = 4", "line 2: there is no key `lap`; the keys are "),
        ("\n\nlaps = \"many\"", "line 3: invalid value 'many' for '--laps <N>'"),
        ("laps = [1, 2]", "line 1: the argument '--laps <N>' cannot be used multiple times"),
        ("runtime = \"onnx\"", "line 1: invalid value 'onnx' for '--runtime <RUNTIME>' [possible"),
        ("time = soon", "line 1: "),
        ("no-arena = 1", "line 1: `no-arena` is true or false"),
        ("\nthreads = 2", "line 2: --threads needs --runtime onnxruntime"),
        ("dim = 4", "line 1: expected `dim.NAME = VALUE`"),
        ("[dim]\nn = \"9..4\"", "line 2: the range is reversed"),
        ("runtime = 'onnxruntime'\n[option]\narena = false", "line 3: ONNX Runtime has no option"),
        ("only = [\n'run',\n'ran']", "line 3: it has no operation `ran`"),
        ("inputs = 'gone'", "line 1: there is no gone"),
        ("[models.'mlp.onnx']\ndim.m = 2", "line 2: it has no free dimension `m`; it has n"),
        ("dim.m = 2\n[models.'mlp.onnx']\n[models.'topk.onnx']", "line 1: none of the models has"),
        ("[models.'mlp.onnx']\nhtml = 'a'", "line 2: `html` is for the whole run"),
        ("\n[models.'gone.onnx']", "line 2: there is no gone.onnx"),
        ("[models.mlp.onnx]", "line 1: there is no key `onnx`; a model's section is"),
        ("format = \"1\"", "line 1: expected `format = 1`, a number without quotes"),
        ("format = 2", "line 1: this leakproof reads only `format = 1`"),
        (&format!("a = {}", "[".repeat(100_000)), "line 1: "),
    ] {
        folder.write("leakproof.toml", text);
        assert_refused(&folder, &[("check mlp.onnx", &format!("leakproof.toml, {cause}"))]);
    }
    assert_refused(&folder, &[("check --config gone.toml", "gone.toml cannot be read")]);
}

#[test]
fn a_setting_that_would_apply_to_nothing_is_refused() {
    let folder = with_models();
    let no_dimension = "line 2: none of the models has a free dimension";
    for (text, arguments, cause) in [
        ("[models.'bda.onnx']\nmax-retained = 0", "check mlp.onnx", "line 1: there is no bda.onnx"),
        ("[models.'bda.onnx']", "soak mlp.onnx", "line 1: there is no bda.onnx"),
        ("[defaults]\ndim.nn = 2\n[models.'mlp.onnx']", "check", no_dimension),
        ("[defaults]\ndim.nn = 2\n[models.mixed_axes]", "check mlp.onnx", no_dimension),
        ("[defaults]\ndim.nn = 2", "profile mlp.onnx", no_dimension),
        // Only a model outside the folder has it.
        ("[models.mixed_axes]\ndim.n = 2\n[models.'mlp.onnx']\ndim.n = 2", "check", no_dimension),
        ("laps = 16", "check", "leakproof.toml names no model: give one, add a section"),
        ("", "soak", "leakproof.toml names no model"),
        ("[models.mixed_axes]", "profile", "leakproof.toml names several models"),
    ] {
        folder.write("leakproof.toml", text);
        assert_refused(&folder, &[(arguments, cause)]);
        assert_eq!(folder.read("leakproof.toml"), text);
    }
}

#[test]
fn the_file_is_found_from_a_subfolder() {
    let folder = Folder::new();
    let text =
        "cases = 0\nlaps = 16\nonly = 'describe'\njson = 'r.json'\n[models.'mlp.onnx']\ndim.n = 3";
    folder.write("leakproof.toml", text);
    folder.write("src/deep/notes.txt", "");
    let inside = |arguments| {
        let output = folder
            .command(arguments)
            .current_dir(folder.0.path().join("src/deep"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(inside("check").starts_with("leakproof: clean: ../../mlp.onnx"));
    let report: Value = serde_json::from_str(&folder.read("r.json")).unwrap();
    assert_eq!(ranges(&report["results"][0]), "n=3..3");
    assert!(inside("profile").contains("../../mlp.onnx"));
}

#[test]
#[ignore = "needs root, to give a file away"]
fn a_strangers_file_in_a_folder_above_is_refused() {
    let folder = Folder::new();
    folder.write("leakproof.toml", "library = 'planted.so'");
    folder.write("mine/notes.txt", "");
    std::os::unix::fs::chown(folder.0.path().join("leakproof.toml"), Some(65534), None).unwrap();
    let output =
        folder.command("check").current_dir(folder.0.path().join("mine")).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2));
    assert!(errors.contains("../leakproof.toml belongs to another user"), "{errors}");
}

#[test]
fn format_1_still_opens() {
    let folder = with_models();
    folder.write("reshape.onnx", model("mlp.onnx"));
    folder.write("leakproof.toml", include_str!("../formats/config-1.toml"));
    folder.run("check mlp.onnx --runtime tract --cases 0 --laps 16 --only load", 0);
    assert!(folder.read("leaks.html").contains("mlp.onnx"));
}
