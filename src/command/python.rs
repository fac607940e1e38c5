//! `leakproof check ops.py`. The Python package reads the file's declaration, and the command makes
//! the check.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::NamedTempFile;

use super::arguments::CheckOptions;
use super::{ERROR_PREFIX, progress};
use crate::ffi::Spec;
use crate::models::{has_extension, leave_out_all_but};
use crate::render::printable;
use crate::worker::Calls;
use crate::worker::os::die_with_this_thread;
use crate::{Check, Report};

pub fn is_python(path: &Path) -> bool {
    has_extension(path, "py")
}

pub fn check(path: &Path, check: Check, options: &CheckOptions) -> Result<Report, String> {
    let spec = declaration(path, options.repro.as_deref())?;
    let mut api = spec.declaration(Calls::default());
    leave_out_all_but(&mut api.schema, &options.only)?;
    // As in the package: Python code often depends on its thread.
    let mut check = check.new_threads(false);
    // A saved trace then says what to replay it on.
    check.client.provenance.model = Some(path.display().to_string());
    Ok(progress::shown(check, |check| spec.run(check, &api, Default::default())))
}

fn declaration(path: &Path, repros: Option<&Path>) -> Result<Spec, String> {
    let temporary =
        || NamedTempFile::new().map_err(|why| format!("a temporary file cannot be made: {why}"));
    // These are files, since a process that the import starts could keep a pipe open.
    let (python, spec, errors) = (crate::runtimes::python(), temporary()?, temporary()?);
    let mut command = Command::new(&python);
    command.args(["-m", "leakproof", "--spec"]).arg(spec.path());
    command
        .args(repros.map(|folder| OsString::from_iter(["--repro=".as_ref(), folder.as_os_str()])));
    command.arg("--").arg(path);
    command.env("ORT_DISABLE_TELEMETRY", "1").stdin(Stdio::null()).stdout(Stdio::null());
    die_with_this_thread(&mut command);
    let status = errors.reopen().and_then(|errors| command.stderr(errors).status());
    let status = status.map_err(|why| format!("{} cannot be started: {why}", python.display()))?;
    if let Some(json) = fs::read(spec.path()).ok().filter(|json| !json.is_empty()) {
        return Spec::read(&json).map_err(|why| {
            format!(
                "the package of {} is of another version than this command ({why})",
                python.display()
            )
        });
    }
    let errors = String::from_utf8_lossy(&fs::read(errors.path()).unwrap_or_default()).into_owned();
    match errors.split_once(ERROR_PREFIX) {
        Some((traceback, cause)) => {
            eprint!("{}", printable(traceback));
            Err(cause.trim_end().to_owned())
        }
        None => Err(format!(
            "`{} -m leakproof` could not read {} ({status}): {}",
            python.display(),
            path.display(),
            errors.lines().last().unwrap_or("it printed nothing"),
        )),
    }
}
