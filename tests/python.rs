//! Runs the tests of the Python package, in a virtual environment that has it as pip would install
//! it. It needs Python 3.10 or later, and fetches pytest and NumPy the first time.

use std::fs;
use std::path::Path;
use std::process::Command;

const REQUIREMENTS: [&str; 4] = ["numpy", "pytest", "pytest-timeout", "pytest-xdist"];

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|why| panic!("{command:?}: {why}"));
    let [text, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {}\n{text}\n{errors}", output.status);
    text.into_owned()
}

fn link(original: &Path, link: &Path) {
    _ = fs::remove_file(link);
    std::os::unix::fs::symlink(original, link).unwrap();
}

/// pip would build the command again, with tract, which takes many minutes.
fn install(venv: &Path) {
    let (root, python) = (Path::new(env!("CARGO_MANIFEST_DIR")), venv.join("bin/python3"));
    if !venv.join("bin/pip").exists() {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(venv));
    }
    run(Command::new(&python).args(["-m", "pip", "install", "--quiet"]).args(REQUIREMENTS));
    let packages = "import sysconfig; print(sysconfig.get_path('purelib'), end='')";
    let packages = run(Command::new(&python).args(["-c", packages]));
    let [package, record] = ["leakproof", "leakproof-0.dist-info"].map(|name| {
        let folder = Path::new(&packages).join(name);
        _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        folder
    });

    for file in fs::read_dir(root.join("python/src/leakproof")).unwrap() {
        let file = file.unwrap();
        link(&file.path(), &package.join(file.file_name()));
    }
    fs::write(record.join("METADATA"), "Name: leakproof\nVersion: 0\n").unwrap();
    let plugin = "[pytest11]\nleakproof = leakproof._pytest_plugin\n";
    fs::write(record.join("entry_points.txt"), plugin).unwrap();

    // Every Python object passes through the hooks, which are too slow unless they are optimised.
    let own = ["opt-level=1", "debug=false"]
        .map(|it| format!("--config=profile.dev.package.leakproof.{it}"));
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    run(cargo.args(["build", "--package", "leakproof-c", "--target-dir"]).arg(target).args(own));
    link(&target.join("debug/libleakproof_c.so"), &package.join("libleakproof.so"));
    // The command looks for the interpreter beside its own file, so a symbolic link would not do.
    _ = fs::remove_file(venv.join("bin/leakproof"));
    fs::hard_link(env!("CARGO_BIN_EXE_leakproof"), venv.join("bin/leakproof")).unwrap();
}

#[test]
fn the_python_package_passes_its_tests() {
    let venv = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
    install(&venv);
    let mut pytest = Command::new(venv.join("bin/python3"));
    pytest.args(["-m", "pytest", "-n", "auto", "-rs", "python/tests"]);
    // Under Cargo, traces would be saved in this crate, and not in each test's own folder.
    let text = run(pytest.env_remove("CARGO_MANIFEST_DIR"));
    assert!(text.contains(" passed"), "{text}");
}
