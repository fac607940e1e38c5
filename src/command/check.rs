//! `leakproof check`, `replay` and `soak`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::arguments::{CheckOptions, SearchOptions, ServerOptions};
use super::given::Given;
use super::output::Output;
use super::runtimes::Task;
use super::values::Words;
use super::{many, progress, python, server};
use crate::check::Invocation;
use crate::models::{Model, Runtime};
use crate::plan::Goal;
use crate::report::{Results, Shard};
use crate::text_file;
use crate::trace::TraceFile;
use crate::{Check, Report};

/// The shards of one model must agree on the cases, so without `--seed` they use this.
const SHARED_SEED: u64 = 1;

#[derive(Clone, Copy)]
pub enum Verb<'a> {
    Check(Option<Shard>),
    /// With the trace's path and text.
    Replay(&'a Path, &'a str),
    Soak,
}

impl SearchOptions {
    pub fn jobs(&self) -> usize {
        // Each job holds its own copies of a model.
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        self.jobs.map_or_else(cores, usize::from)
    }

    fn memory_limit(&self) -> Option<u64> {
        self.memory_limit.map(|mebibytes| u64::from(mebibytes) << 20)
    }

    /// `model` is the words of the command line that name the model and its options.
    pub fn to_check(&self, verb: String, model: Words, shard: Option<Shard>) -> Check {
        let mut check = Check::new().jobs(self.jobs());
        check.plan.goal = Goal::Check(shard.unwrap_or(Shard::WHOLE));
        check.client.command = Some(Invocation {
            verb,
            subject: model.search(self).text(),
            shard,
            ..Invocation::default()
        });
        check = self.allow.iter().fold(check, Check::allow_file);
        check = self.seed.or(shard.map(|_| SHARED_SEED)).into_iter().fold(check, Check::seed);
        check = self.cases.into_iter().fold(check, Check::cases);
        check = self.laps.into_iter().fold(check, Check::laps);
        check = self.time.into_iter().fold(check, Check::time);
        check = self.deadline.into_iter().fold(check, Check::deadline);
        check = self.call_timeout.into_iter().fold(check, Check::call_timeout);
        self.memory_limit().into_iter().fold(check, Check::memory_limit)
    }
}

struct Run<'a>(Check, &'a CheckOptions);

impl Task for Run<'_> {
    type Output = Report;

    fn run<R: Runtime>(self, model: Model<R>) -> Report {
        let model = self.1.repro.iter().fold(model.only(&self.1.only), Model::repro);
        progress::shown(self.0, |check| check.run_model(model))
    }
}

/// Fails now, and not after the search, if something could not be written.
/// `read` is the models, and the trace if there is one.
pub fn open_output<'a>(
    options: &'a CheckOptions,
    read: impl Iterator<Item = &'a Path>,
) -> Result<Output, String> {
    let allow_files = options.search.allow.iter().map(PathBuf::as_path);
    let read: Vec<&Path> = read.chain(options.model.files()).chain(allow_files).collect();
    let output = Output::for_reports(&options.search.files, &read)?;
    options.repro.iter().try_for_each(|folder| output.vet_repros(folder))?;
    Ok(output)
}

/// `program` is the words after `--`.
pub fn check(
    given: &Given,
    (mut paths, mut program): (Vec<PathBuf>, Vec<OsString>),
    shard: Option<Shard>,
) -> Result<u8, String> {
    // Without a file of requests they may be paths that begin with a dash.
    let are_paths = program.len() == 1 || program.iter().all(|word| Path::new(word).exists());
    if are_paths && !paths.iter().any(|path| server::is_request_file(path)) {
        paths.extend(program.drain(..).map(PathBuf::from));
    }
    let paths = if paths.is_empty() { given.listed()? } else { paths };
    match &paths[..] {
        [] => one(given, (None, &program), Verb::Check(shard)),
        [path] if !path.is_dir() => one(given, (Some(path), &program), Verb::Check(shard)),
        _ if paths.iter().any(|path| server::is_request_file(path)) => {
            Err("a file of requests is checked by itself, with its server's program after `--`"
                .into())
        }
        _ => many::check(given, &paths, shard),
    }
}

pub fn replay(
    given: &Given,
    trace: Option<PathBuf>,
    mut model: Option<PathBuf>,
    mut server: ServerOptions,
) -> Result<u8, String> {
    // The words after `--` may also be paths that begin with a dash.
    let has_only_paths = trace.is_none();
    let trace = &trace.unwrap_or_else(|| server.program.remove(0).into());
    let read = text_file::read(trace)
        .and_then(|text| Ok((TraceFile::read(&text)?.provenance.model, text)));
    let (recorded, text) =
        read.map_err(|why| format!("the trace {} cannot be read: {why}", trace.display()))?;
    let recorded = recorded.map(PathBuf::from);
    if has_only_paths || !recorded.as_deref().is_some_and(server::is_request_file) {
        model = model.or_else(|| server.take_lone_path());
    }
    let model = given.only_model(model.or(recorded))?;
    one(given, (model.as_deref(), &server.program), Verb::Replay(trace, &text))
}

pub fn one(
    given: &Given,
    (path, program): (Option<&Path>, &[OsString]),
    verb: Verb<'_>,
) -> Result<u8, String> {
    let options = &given.for_model(path)?.check_options();
    let (name, shard, trace) = match verb {
        Verb::Check(shard) => ("check".into(), shard, None),
        Verb::Replay(trace, _) => {
            (format!("replay{}", Words::default().path(Some(trace)).text()), None, Some(trace))
        }
        Verb::Soak => ("soak".into(), None, None),
    };
    let service = server::service(path, program)?;
    let bodies = service.iter().flat_map(|it| &it.requests.files).map(PathBuf::as_path);
    let output = open_output(options, path.into_iter().chain(trace).chain(bodies))?;
    let model = Words::default().path(path).checked(options);
    let check = options.search.to_check(name, model, shard);
    let mut check = options
        .max_retained
        .iter()
        .map(|most| u64::from(*most) << 20)
        .fold(check, Check::max_retained);
    match verb {
        Verb::Check(_) => {}
        Verb::Replay(_, text) => check = check.replay(text),
        Verb::Soak => {
            check.plan.goal = Goal::Soak { resident_limit: options.search.memory_limit() }
        }
    }
    let report = match (path, &service) {
        (Some(file), Some(service)) => server::check((file, service), check, options)?,
        (Some(file), _) if python::is_python(file) => python::check(file, check, options)?,
        _ => options.model.with_model(path, Run(check, options))?,
    };
    output.show(&report);
    output.finish_reports(&Results { checks: vec![report], shard })
}
