//! `leakproof check REQUESTS.http -- PROGRAM`: a server, with its requests as the operations.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::arguments::CheckOptions;
use super::progress;
use super::values::Words;
use crate::models::{has_extension, leave_out_all_but};
use crate::profile::measure;
use crate::requests::Requests;
use crate::server::{Repros, Servers, Service};
use crate::subject::SystemClock;
use crate::{Check, Profile, Report};

/// A request takes far longer than a call, and growth must still be followed to the horizon.
const DEADLINE: Duration = Duration::from_secs(600);

pub fn is_request_file(path: &Path) -> bool {
    has_extension(path, "http") || has_extension(path, "rest")
}

/// `None` if the command is not about a server.
pub fn service(path: Option<&Path>, program: &[OsString]) -> Result<Option<Service>, String> {
    match (path.filter(|path| is_request_file(path)), program) {
        (None, []) => Ok(None),
        (None, _) => {
            Err("a program after `--` needs one file of requests, such as `api.http`".into())
        }
        (Some(path), []) => Err(format!(
            "{} is a file of requests: end the command with `--` and the program that serves them",
            path.display()
        )),
        (Some(path), _) => {
            Ok(Some(Service { program: program.into(), requests: Arc::new(Requests::read(path)?) }))
        }
    }
}

fn prepare(path: &Path, mut check: Check) -> Check {
    check.plan.error_path_mark = Some("# @may-fail".into());
    check.plan.is_interpreted = true;
    // A saved trace then says what to replay it on.
    check.client.provenance.model = Some(path.display().to_string());
    check.name(&path.display().to_string())
}

pub fn check(
    (path, service): (&Path, &Service),
    check: Check,
    options: &CheckOptions,
) -> Result<Report, String> {
    let mut schema = service.requests.schema();
    schema.validate()?;
    leave_out_all_but(&mut schema, &options.only)?;
    // Two servers may not fit in memory, or may want the same file.
    let mut check = prepare(path, check).jobs(options.search.jobs.map_or(1, usize::from));
    if let Some(command) = &mut check.client.command {
        command.program = format!(" --{}", Words(service.program.clone()).text());
    }
    let usual = check.settings.deadline().max(DEADLINE);
    check.settings.deadline.get_or_insert(usual);
    let (settings, clock) = (check.resolved_settings()?, SystemClock::start());
    let servers = Servers::new(service.clone(), settings.call_timeout);
    let mut report =
        progress::shown(check, |check| check.search((&schema, servers), &settings, &clock, None));
    report.replay_without_rust(true);
    if let Some(folder) = &options.repro {
        let repros = Repros { service, schema: &schema, call_timeout: settings.call_timeout };
        repros.write_all(
            folder,
            &path.file_stem().unwrap_or_default().to_string_lossy(),
            &mut report,
        );
    }
    Ok(report)
}

pub fn profile((path, service): (&Path, &Service), check: Check) -> Result<Profile, String> {
    let (check, schema) = (prepare(path, check), service.requests.schema());
    schema.validate()?;
    let settings = check.resolved_settings()?;
    let servers = Servers::new(service.clone(), settings.call_timeout);
    Ok(progress::shown(check, |check| measure(&check, (&schema, servers), &settings, None)))
}
