//! The library's modules import each other in one direction only.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may name only those before it.
#[rustfmt::skip]
const ORDER: &[&str] = &[
    "random", "text_file", "readings", "schema", "trace", "report",
    "verdict", "identity", "allow", "render", "front_end", "settings", "plan",
    "meter", "worker", "subject", "explain",
    "search", "api", "check", "profile", "bench", "models", "runtimes", "inference", "ffi", "command", "private", "install",
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.to_owned()))
        }
    }
}

#[test]
fn no_module_imports_one_from_a_later_layer() {
    let mut wrong = Vec::new();
    for path in sources(Path::new("src")) {
        let module = path.iter().nth(1).unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "bin"].contains(&module)
            || path.iter().any(|it| it == "tests" || it == "tests.rs")
        {
            continue;
        }
        let rank = ORDER.iter().position(|it| *it == module).expect("every module has a layer");
        let text = fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        for line in
            code.filter(|line| !line.trim_start().starts_with("//") && !line.contains("$crate"))
        {
            let is_named = |later: &&&str| line.contains(&format!("crate::{later}::"));
            wrong.extend(
                ORDER[rank + 1..].iter().find(is_named).map(|it| format!("{path:?}: {it}")),
            );
        }
    }
    assert_eq!(wrong, [""; 0]);
}
