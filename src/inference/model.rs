//! A model to check, and the check itself.

use std::any::{TypeId, type_name};
use std::fs::{self, File};
use std::io::Write;
use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::feed::DataSet;
use super::operations::{self, Subject};
use super::{Dim, Format, HostTensor, Runtime, TensorInfo, probe, repro};
use crate::subject::{SystemClock, compute_within};
use crate::trace::Provenance;
use crate::{Api, Check, Profile, Report, worker};

/// A model, the runtime to check it on, and the sizes to try. Give it to [`Check::run_model`].
#[derive(Debug)]
#[must_use = "a model does nothing until it is given to `Check::run_model`"]
pub struct Model<R> {
    runtime: R,
    name: String,
    source: Source,
    dims: Vec<(String, RangeInclusive<usize>)>,
    inputs: DataSet,
    repro: Option<PathBuf>,
}

#[derive(Debug)]
enum Source {
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl<R: Runtime> Model<R> {
    /// A model in a file.
    pub fn file(runtime: R, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::new(runtime, path.display().to_string(), Source::File(path))
    }

    /// A model in memory, with a name for reports.
    pub fn bytes(runtime: R, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(runtime, name.to_owned(), Source::Bytes(bytes.into()))
    }

    fn new(runtime: R, name: String, source: Source) -> Self {
        Self { runtime, name, source, dims: Vec::new(), inputs: Vec::new(), repro: None }
    }

    /// The sizes for one free dimension. Without this, its range is found by trying: enough sizes
    /// to outlast the horizon, as far as the model accepts them and stays quick.
    pub fn dim(mut self, name: &str, sizes: RangeInclusive<usize>) -> Self {
        self.dims.push((name.to_owned(), sizes));
        self
    }

    /// Real data for one input, in place of made-up ones. It fixes the free dimensions that the
    /// input has. With neither this nor [`dim`](Self::dim), an ONNX model gets its inputs from the
    /// `test_data_set_*` folders beside it, if there are any.
    pub fn input(mut self, name: &str, data: HostTensor) -> Self {
        let shape = data.shape().iter().copied().map(Dim::Fixed).collect();
        self.runtime.assume_input(TensorInfo::new(name, data.element(), shape));
        self.inputs.push((Some(name.to_owned()), data));
        self
    }

    /// For each finding in a built-in runtime, writes a Cargo project into this folder that shows
    /// it without leakproof.
    pub fn repro(mut self, folder: impl Into<PathBuf>) -> Self {
        self.repro = Some(folder.into());
        self
    }
}

impl Source {
    /// Its path and bytes, and the nameless file behind the path if there was none.
    fn open(self, format: Format) -> Result<(PathBuf, Vec<u8>, Option<File>), String> {
        match self {
            Self::File(path) => match fs::metadata(&path) {
                Ok(found) if found.is_dir() => Err("it is a folder, not a model".into()),
                Ok(found) if !found.is_file() => Err("it is not a regular file".into()),
                _ => match format.vet(&path).map(|()| fs::read(&path))? {
                    Ok(bytes) => Ok((path, bytes, None)),
                    Err(error) => Err(format!("it cannot be read: {error}")),
                },
            },
            Self::Bytes(bytes) if bytes.is_empty() => Err("it is empty".into()),
            Self::Bytes(bytes) => {
                let file =
                    tempfile::tempfile().and_then(|mut file| file.write_all(&bytes).map(|()| file));
                let file =
                    file.map_err(|error| format!("no temporary file can be written: {error}"))?;
                worker::os::keep_open_in_children(&file);
                Ok((format!("/dev/fd/{}", file.as_raw_fd()).into(), bytes, Some(file)))
            }
        }
    }
}

/// Vets an ONNX file, and reads the test data beside it if that is wanted.
#[cfg(feature = "_onnx")]
fn read_onnx(path: &Path, bytes: &[u8], wants_data: bool) -> Result<Vec<DataSet>, String> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    super::onnx::vet(bytes, folder)?;
    if wants_data { super::onnx::test_data(folder) } else { Ok(Vec::new()) }
}

#[cfg(not(feature = "_onnx"))]
fn read_onnx(_: &Path, _: &[u8], _: bool) -> Result<Vec<DataSet>, String> {
    Ok(Vec::new())
}

/// The type's own name, in lower case, which for a built-in one is its name in `--runtime`.
fn runtime_name<R>() -> String {
    let path = type_name::<R>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or(path).to_lowercase()
}

/// A model whose inputs are known, with its operations declared.
struct Prepared<R> {
    subject: Arc<Subject<R>>,
    api: worker::Declaration,
    /// Keeps the path of a model from memory alive.
    nameless: Option<File>,
}

impl Check {
    /// Checks a model on its runtime, with the standard operations.
    #[track_caller]
    pub fn run_model<R: Runtime>(&self, mut model: Model<R>) -> Report {
        let clock = SystemClock::start();
        let (mut check, name, repro) =
            (self.named_after(&model), model.name.clone(), model.repro.take());
        let Prepared { subject, api, nameless } = match check.prepare(Location::caller(), model) {
            Ok(prepared) => prepared,
            Err(error) => return check.error(error),
        };
        if let Some(memory) = crate::meter::process::available_memory() {
            check.settings.jobs = check.settings.jobs.min(subject.feed.most_jobs(memory));
        }
        let model = nameless.is_none().then(|| name.clone());
        check.settings.provenance = Provenance { model, runtime: Some(runtime_name::<R>()) };
        check.settings.main_operation = Some("run");
        check.run_at(Location::caller(), &api, &clock, &|report| {
            report.runtime = subject.feed.runtime.clone();
            report.coverage.dimensions = subject.feed.dimensions.clone();
            if let Some(folder) = &repro {
                let limit = self.settings.call_timeout;
                repro::write_all(folder, &name, &subject, &api.schema, limit, report);
            }
        })
    }

    /// Profiles the standard operations on a model, with each free dimension at its low end.
    #[track_caller]
    pub fn profile_model<R: Runtime>(&self, model: Model<R>) -> Profile {
        let check = self.named_after(&model);
        match check.prepare(Location::caller(), model) {
            Ok(prepared) => check.profile_at(Location::caller(), &prepared.api),
            Err(error) => Profile::of_error(check.subject(None), error),
        }
    }

    fn named_after<R>(&self, model: &Model<R>) -> Self {
        let mut check = self.clone();
        check.settings.name.get_or_insert_with(|| model.name.clone());
        check
    }

    fn prepare<R: Runtime>(
        &self,
        call_site: &Location<'_>,
        model: Model<R>,
    ) -> Result<Prepared<R>, String> {
        let Model { runtime, source, dims, inputs, .. } = model;
        let settings = self.settings.clone().resolve()?;
        if R::MODEL_IS_SESSION && TypeId::of::<R::Model>() != TypeId::of::<R::Session>() {
            return Err("`MODEL_IS_SESSION` is set, but `Model` and `Session` are two types".into());
        }
        let (path, bytes, nameless) = source.open(R::FORMAT)?;
        let mut sets = match R::FORMAT == Format::Onnx && nameless.is_none() {
            true => read_onnx(&path, &bytes, dims.is_empty() && inputs.is_empty())?,
            false => Vec::new(),
        };
        sets.extend(Some(inputs).filter(|inputs| !inputs.is_empty()));
        if let Some(progress) = &settings.progress {
            progress("trying sizes", 0, settings.cases);
        }
        // A quarter more than the horizon, so that `any` does not run out of sizes before it.
        let most = settings.laps as usize * 5 / 4;
        let find_inputs = || {
            probe::probe(&runtime, (&path, &bytes), (&dims, &sets), (most, settings.call_timeout))
        };
        let feed = compute_within(
            call_site,
            settings.test_name.as_deref(),
            settings.deadline(),
            find_inputs,
        )?;

        let subject = Arc::new(Subject { runtime: Arc::new(runtime), path, bytes, sets, feed });
        let api = Api::declare(|api| operations::declare(api, &subject));
        Ok(Prepared { subject, api, nameless })
    }
}
