//! A model to check, and the check itself.

use std::any::{TypeId, type_name};
use std::ops::RangeInclusive;
use std::panic::Location;
use std::path::PathBuf;
use std::sync::Arc;

use super::data::Data;
use super::operations::{self, Subject};
use super::source::Source;
use super::{Dim, HostTensor, Outline, Runtime, TensorInfo, never_runs, partial, probe, repro};
use crate::plan::{Goal, News, Survey};
use crate::report::Dimension;
use crate::schema::{Schema, Setting};
use crate::subject::{SystemClock, compute_within};
use crate::trace::{Provenance, Recipes};
use crate::worker::Declaration;
use crate::{Api, Check, Profile, Report};

/// A model, the runtime to check it on, and the sizes to try. Give it to [`Check::run_model`].
#[derive(Debug)]
#[must_use = "a model does nothing until it is given to `Check::run_model`"]
pub struct Model<R> {
    runtime: R,
    name: String,
    source: Source,
    dims: Vec<(String, RangeInclusive<usize>)>,
    data: Data,
    /// The operations to search, or none for all.
    only: Vec<String>,
    repro: Option<PathBuf>,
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
        Self {
            runtime,
            name,
            source,
            dims: Vec::new(),
            data: Data::default(),
            only: Vec::new(),
            repro: None,
        }
    }

    /// The sizes for one free dimension, or the values of an input that is one whole number. Without this, its range is found by trying: enough sizes
    /// to outlast the horizon, as far as the model accepts them and stays quick.
    pub fn dim(mut self, name: &str, sizes: RangeInclusive<usize>) -> Self {
        self.dims.push((name.to_owned(), sizes));
        self
    }

    /// Real data for one input, in place of made-up ones. It fixes the free dimensions that the
    /// input has. With neither this nor [`dim`](Self::dim), an ONNX model gets its inputs from the
    /// `test_data_set_*` folders beside it, if there are any, and their free axes still vary.
    pub fn input(mut self, name: &str, data: HostTensor) -> Self {
        let shape = data.shape().iter().copied().map(Dim::Fixed).collect();
        self.runtime.assume_input(TensorInfo::new(name, data.element(), shape));
        self.data.sets.resize_with(1, Vec::new);
        self.data.sets[0].push((Some(name.to_owned()), data));
        self
    }

    /// Recorded requests, each with the name of its file, in place of all other inputs.
    #[cfg(feature = "cli")]
    pub(crate) fn requests(mut self, requests: Vec<(String, super::DataSet)>) -> Self {
        let mut seen = std::collections::HashSet::new();
        let arrays = requests.iter().flat_map(|(_, set)| set);
        for (name, data) in arrays.filter(|(name, _)| seen.insert(name)) {
            let name = name.clone().unwrap_or_default();
            self.runtime.assume_input(TensorInfo::of_any_rank(name, data.element()));
        }
        Self { data: Data::of_requests(requests), ..self }
    }

    /// Searches only these operations, and those that they need.
    #[cfg(feature = "cli")]
    pub(crate) fn only(self, operations: &[String]) -> Self {
        Self { only: operations.to_vec(), ..self }
    }

    /// For each finding in a built-in runtime, writes a Cargo project into this folder that shows
    /// it without leakproof.
    pub fn repro(mut self, folder: impl Into<PathBuf>) -> Self {
        self.repro = Some(folder.into());
        self
    }
}

/// The type's own name, in lower case, which for a built-in one is its name in `--runtime`.
fn runtime_name<R>() -> String {
    let path = type_name::<R>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or(path).to_lowercase()
}

/// A model whose inputs are known, with its operations declared.
struct Prepared<R> {
    subject: Arc<Subject<R>>,
    api: Declaration,
    /// How the worker ended, if it died in a run on the high ends of the feed.
    death: Option<String>,
}

impl<R> Prepared<R> {
    fn if_it_runs(self) -> Result<Self, String> {
        self.subject.feed.failure.clone().map_or(Ok(self), Err)
    }
}

impl Check {
    /// Checks a model on its runtime, with the standard operations.
    #[track_caller]
    pub fn run_model<R: Runtime>(&self, mut model: Model<R>) -> Report {
        let clock = SystemClock::start();
        let (mut check, name, repro) =
            (self.named_after(&model), model.name.clone(), model.repro.take());
        let has_given_sizes = !model.dims.is_empty() || !model.data.sets.is_empty();
        let Prepared { subject, api, death } = match check.prepare(Location::caller(), model) {
            Ok(prepared) => prepared,
            Err(error) => return check.error(error),
        };
        if let Some(memory) = crate::meter::process::available_memory() {
            check.settings.jobs = check.settings.jobs.min(subject.feed.most_jobs(memory));
        }
        let model = subject.material.nameless.is_none().then(|| name.clone());
        check.client.provenance =
            Provenance { model, runtime: Some(runtime_name::<R>()), is_retained: false };
        check.plan.main_operation = subject.feed.failure.is_none().then_some("run");
        let doubt_of_the_largest_sizes = death.map(|death| {
            format!(
                "a worker {death} while the model's sizes were being tried, so larger ones were \
                 left out; it did not happen again"
            )
        });
        check.plan.survey = Some(Survey { has_given_sizes, doubt_of_the_largest_sizes });
        check.plan.error_path_mark = None;
        check.run_at(Location::caller(), &api, &clock, &|report| {
            report.is_model = true;
            report.runtime = subject.feed.runtime.clone();
            let dimensions = subject.feed.dimensions.iter();
            report.coverage.dimensions =
                dimensions.map(|it| Dimension::new(&it.name, it.sizes)).collect();
            report.coverage.held = subject.feed.held();
            report.warnings.extend(partial::unused_signatures(&subject.feed));
            subject.feed.failure.iter().for_each(|why| never_runs::conclude(report, why));
            if let Some(memory) = &mut report.memory {
                let dear = subject.feed.dimensions.iter().filter(|it| it.is_dear);
                memory.cut_short = dear.map(|it| it.name.clone()).collect();
                let (data, set) = (&subject.material.data, memory.shape.first());
                memory.request = set.and_then(|set| data.file(set.size)).cloned();
            }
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
        match check.prepare(Location::caller(), model).and_then(Prepared::if_it_runs) {
            Ok(prepared) => check.profile_at(Location::caller(), &prepared.api),
            Err(error) => Profile::of_error(check.client.subject(None), error),
        }
    }

    /// Loads a model in a worker, without running it. Some of its operations are declared only
    /// once it has been run, so those are always among the names.
    #[cfg(feature = "cli")]
    pub(crate) fn outline_of<R: Runtime>(&self, model: Model<R>) -> Result<Outline, String> {
        let outline = compute_within(Location::caller(), None, self.settings.deadline(), |_| {
            let material = Arc::new(model.source.open(R::FORMAT, model.data, false)?);
            let feed = probe::untried(&model.runtime, &material)?;
            let dimensions = feed.dimensions.iter().map(|it| it.name.clone()).collect();
            let subject = Arc::new(Subject { runtime: Arc::new(model.runtime), material, feed });
            let declared = Api::declare(|api| operations::declare(api, &subject)).schema.operations;
            let optional = ["vary_inputs", "generate", "run_failing"].map(str::to_owned);
            Ok(Outline {
                dimensions,
                operations: declared.into_iter().map(|it| it.name).chain(optional).collect(),
            })
        });
        outline.map(|(outline, _)| outline)
    }

    fn named_after<R>(&self, model: &Model<R>) -> Self {
        let mut check = self.clone();
        check.client.name.get_or_insert_with(|| model.name.clone());
        check
    }

    fn prepare<R: Runtime>(
        &self,
        call_site: &Location<'_>,
        model: Model<R>,
    ) -> Result<Prepared<R>, String> {
        let Model { runtime, source, dims, data, only, .. } = model;
        let settings = self.resolved_settings()?;
        if R::MODEL_IS_SESSION && TypeId::of::<R::Model>() != TypeId::of::<R::Session>() {
            return Err("`MODEL_IS_SESSION` is set, but `Model` and `Session` are two types".into());
        }
        let wants_test_data = dims.is_empty() && data.sets.is_empty();
        let material = source.open(R::FORMAT, data, wants_test_data)?;
        self.plan.tell(News::Doing { activity: "trying sizes", steps: (0, settings.cases) });
        // A quarter more than the horizon, so that `any` does not run out of sizes before it.
        let most = settings.laps as usize * 5 / 4;
        let find_inputs = |so_far: &dyn Fn(_)| {
            probe::probe(&runtime, &material, &dims, (most, settings.call_timeout), so_far)
        };
        let (feed, death) = compute_within(
            call_site,
            self.client.test_name.as_deref(),
            settings.deadline(),
            find_inputs,
        )?;

        let material = Arc::new(material);
        let subject = Arc::new(Subject { runtime: Arc::new(runtime), material, feed });
        let mut api = Api::declare(|api| operations::declare(api, &subject));
        add_variants(&mut api, &subject);
        leave_out_all_but(&mut api.schema, &only)?;
        if let Some(why) = &subject.feed.failure {
            let left_out = never_runs::leave_out_what_needs_a_run(&mut api.schema);
            let is_soak = matches!(self.plan.goal, Goal::Soak { .. });
            if is_soak || only.iter().any(|it| left_out.contains(&it.trim().into())) {
                return Err(why.clone());
            }
        }
        Ok(Prepared { subject, api, death })
    }
}

/// Declares the operations again under each of the runtime's memory settings.
fn add_variants<R: Runtime>(api: &mut Declaration, subject: &Subject<R>) {
    for setting in subject.runtime.memory_settings() {
        let (key, value) = setting.option;
        let Ok((runtime, excludes)) = subject.runtime.with_setting(setting) else { continue };
        let (material, feed) = (Arc::clone(&subject.material), subject.feed.clone());
        let changed = Arc::new(Subject { runtime: Arc::new(runtime), material, feed });
        let variant = Api::declare(|api| operations::declare(api, &changed));
        if variant.schema.fingerprint() == api.schema.fingerprint() {
            let [purpose, python, c] =
                [setting.purpose, setting.python, setting.c].map(str::to_owned);
            api.schema.settings.push(Setting {
                name: format!("{key}={value}"),
                purpose,
                python,
                c,
                excludes,
            });
            api.variants.push(variant.calls);
        }
    }
}

pub(crate) fn leave_out_all_but(schema: &mut Schema, names: &[String]) -> Result<(), String> {
    let operations = schema.operations.iter().map(|it| it.name.clone()).collect();
    let outline = Outline { dimensions: Vec::new(), operations };
    let chosen = names.iter().map(|name| outline.find_operation(name)).collect::<Result<_, _>>()?;
    let kept = Recipes::new(schema).with_their_needs(schema, chosen);
    for (index, operation) in schema.operations.iter_mut().enumerate() {
        operation.is_left_out = !names.is_empty() && !kept.contains(&index);
    }
    Ok(())
}
