//! Finding a runtime's library.

use crate::{Folder, SHORTEST};

/// The exit status and standard error, with nothing in the environment to lead to a library.
fn check(folder: &Folder, flags: &str, variable: (&str, &str)) -> (Option<i32>, String) {
    let mut command = folder.command(&format!("check mlp.onnx {SHORTEST} --only load {flags}"));
    for name in ["ORT_DYLIB_PATH", "OPENVINO_LIBRARY_PATH", "LD_LIBRARY_PATH", "CONDA_PREFIX"] {
        command.env_remove(name);
    }
    let output = command.env(variable.0, folder.0.path().join(variable.1)).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnxruntime_is_found_in_the_active_conda_environment() {
    let (folder, library) = (Folder::new(), std::env::var("ORT_DYLIB_PATH").unwrap());
    // This hides any package that the machine's Python has.
    folder.write("sitecustomize.py", "raise SystemExit(1)");
    folder.write("conda/lib/notes.txt", "");
    let link = folder.0.path().join("conda/lib/libonnxruntime.so.1");
    std::os::unix::fs::symlink(library, link).unwrap();
    let mut command = folder.command("--version");
    command.env_remove("ORT_DYLIB_PATH").env("PYTHONPATH", folder.0.path());
    let mut says = |prefix: &str| {
        let output = command.env("CONDA_PREFIX", folder.0.path().join(prefix)).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(says("other").contains("ONNX Runtime was not found"));
    assert!(says("conda").contains("  ONNX Runtime 1."));
}

#[test]
fn a_wheel_without_a_c_library_is_told_from_none() {
    let folder = Folder::new();
    for (name, inner, advice) in [
        ("onnxruntime", "capi", "`pip install 'onnxruntime>=1.19'`, or get an older release"),
        ("openvino", "libs", "`pip install --no-deps 'openvino>=2024.3'`, or get an older release"),
    ] {
        folder.write(&format!("site/{name}/__init__.py"), "raise SystemExit('it was imported')");
        folder.write(&format!("site/{name}/{inner}/other.so"), "");
        for flags in [String::new(), format!(" --library site/{name}/{inner}")] {
            let flags = format!("--runtime {name}{flags}");
            let (status, errors) = check(&folder, &flags, ("PYTHONPATH", "site"));
            assert!(status == Some(2) && errors.contains("have no C library"), "{errors}");
            assert!(errors.contains(advice) && errors.ends_with("`\n"), "{errors}");
        }
    }
}
