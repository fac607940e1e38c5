//! A check as a front end describes it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Deserialize;

use super::repro::Repro;
use crate::allow::Entry;
use crate::check::Check;
use crate::front_end::{FrontEnd, Launch};
use crate::report::Report;
use crate::schema::{Access, Budget, Domain, Param, Schema, Signature, Terms};
use crate::subject::SystemClock;
use crate::worker::{Calls, Declaration};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Spec {
    pub(super) kinds: Vec<String>,
    pub(super) operations: Vec<OperationSpec>,
    pub(super) gauges: Vec<String>,
    /// The command has its own, from its flags.
    #[cfg_attr(not(feature = "ffi"), expect(dead_code))]
    pub(super) settings: SettingsSpec,
    launch: LaunchSpec,
    subject: String,
    call_site: String,
    thread: String,
    repeat: Vec<String>,
    may_fail: String,
    repro: Option<Repro>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OperationSpec {
    name: String,
    pub inputs: Vec<InputSpec>,
    /// A position in `kinds`.
    pub makes: Option<usize>,
    may_fail: bool,
    /// The budget of a warm call, in a profile.
    max_allocations: Option<u64>,
    max_bytes: Option<u64>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub(super) enum InputSpec {
    /// A handle, by the position of its kind.
    Read(usize),
    Parent(usize),
    Take(usize),
    /// The call gets the integer. Both ends are included.
    Range {
        name: String,
        low: i64,
        high: i64,
        step: u64,
    },
    /// The call gets the position of a label. Traces show the label itself.
    Choice {
        name: String,
        labels: Vec<String>,
    },
}

/// Times are in seconds.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "ffi"), expect(dead_code))]
pub(super) struct SettingsSpec {
    seed: Option<u64>,
    cases: Option<u32>,
    laps: Option<u32>,
    time: Option<f64>,
    deadline: Option<f64>,
    call_timeout: Option<f64>,
    memory_limit: Option<u64>,
    max_retained: Option<u64>,
    jobs: Option<usize>,
    save: Option<bool>,
    new_threads: Option<bool>,
    name: Option<String>,
    replay: Option<String>,
    #[serde(default)]
    allow: Vec<Entry>,
    allow_file: Option<PathBuf>,
    top_stacks: Option<usize>,
    along: Option<String>,
}

/// Paths and arguments are arrays of bytes, since they need not be UTF-8.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LaunchSpec {
    program: Vec<u8>,
    args: Vec<Vec<u8>>,
    env: BTreeMap<String, String>,
    cwd: Vec<u8>,
    library: Vec<u8>,
}

impl Spec {
    pub fn read(json: &[u8]) -> Result<Self, String> {
        let reader = &mut serde_json::Deserializer::from_slice(json);
        serde_path_to_error::deserialize(reader).map_err(|error| {
            let (path, why) = (error.path().to_string(), error.inner().to_string());
            // Nobody has seen the JSON, so a position in it would not help.
            let why = why.rsplit_once(" at line ").map_or(&*why, |(why, _)| why);
            format!("`{}` cannot be read: {why}", path.trim_start_matches("settings."))
        })
    }

    /// Only a worker needs the calls.
    pub fn declaration(&self, calls: Calls) -> Declaration {
        Declaration { schema: self.schema(), calls, variants: Vec::new() }
    }

    /// Plays this process's part in the check.
    pub fn run(
        &self,
        mut check: Check,
        api: &Declaration,
        is_cancelled: Arc<AtomicBool>,
    ) -> Report {
        self.introduce(&mut check, is_cancelled);
        let finish = |report: &mut Report| {
            report.replay_without_rust(check.client.command.is_some());
            if let Some(repro) = &self.repro {
                repro.write_all(
                    (&api.schema, &self.operations),
                    check.settings.call_timeout,
                    report,
                );
            }
        };
        check.run_at(&self.call_site, api, &SystemClock::start(), &finish)
    }

    /// The same for a profile.
    #[cfg(feature = "ffi")]
    pub(super) fn profile(
        &self,
        mut check: Check,
        api: &Declaration,
        is_cancelled: Arc<AtomicBool>,
    ) -> crate::Profile {
        self.introduce(&mut check, is_cancelled);
        check.profile_at(&self.call_site, api)
    }

    /// Tells a check what differs in this language.
    fn introduce(&self, check: &mut Check, is_cancelled: Arc<AtomicBool>) {
        check.plan.error_path_mark = Some(self.may_fail.clone());
        check.plan.is_interpreted = true;
        check.client.front_end = Some(self.front_end(is_cancelled));
    }

    fn front_end(&self, is_cancelled: Arc<AtomicBool>) -> FrontEnd {
        let word = |bytes: &Vec<u8>| OsString::from_vec(bytes.clone());
        let LaunchSpec { program, args, env, cwd, library } = &self.launch;
        FrontEnd {
            launch: Launch {
                program: Some(word(program).into()),
                args: args.iter().map(word).collect(),
                env: env.clone().into_iter().collect(),
                cwd: word(cwd).into(),
                library: Some(word(library).into()),
            },
            subject: self.subject.clone(),
            thread: self.thread.clone(),
            repeat: self.repeat.clone(),
            is_cancelled,
        }
    }

    fn schema(&self) -> Schema {
        let signature = |operation: &OperationSpec| Signature {
            name: operation.name.clone(),
            params: operation.inputs.iter().map(InputSpec::param).collect(),
            terms: vec![Terms::default(); operation.inputs.len()],
            makes: Vec::from_iter(operation.makes),
            may_fail: operation.may_fail,
            budget: Budget { allocations: operation.max_allocations, bytes: operation.max_bytes },
            ..Signature::default()
        };
        Schema {
            kinds: self.kinds.clone(),
            operations: self.operations.iter().map(signature).collect(),
            gauges: self.gauges.clone(),
            // A handle is only a pointer here, so any thread can pass it back.
            crossing: (0..self.kinds.len()).collect(),
            ..Schema::default()
        }
    }
}

impl InputSpec {
    fn param(&self) -> Param {
        match self.clone() {
            Self::Read(kind) => Param::Handle { kind, access: Access::Read },
            Self::Parent(kind) => Param::Handle { kind, access: Access::Parent },
            Self::Take(kind) => Param::Handle { kind, access: Access::Take },
            Self::Range { name, low, high, step } => {
                Param::Value { name, domain: Domain::of_integers(low, high, step) }
            }
            Self::Choice { name, labels } => {
                Param::Value { name, domain: Domain::of_labels(labels) }
            }
        }
    }
}

#[cfg(feature = "ffi")]
impl SettingsSpec {
    /// Unlike in Rust, laps stay on the calling thread unless the settings say otherwise.
    pub fn to_check(&self) -> Result<Check, String> {
        let time = |name: &str, seconds: Option<f64>| {
            let time = seconds.map(std::time::Duration::try_from_secs_f64).transpose();
            time.map_err(|_| format!("`{name}` must be a number of seconds, and not negative"))
        };
        let mut check = Check::new().new_threads(self.new_threads.unwrap_or(false));
        check = self.seed.into_iter().fold(check, Check::seed);
        check = self.cases.into_iter().fold(check, Check::cases);
        check = self.laps.into_iter().fold(check, Check::laps);
        check = time("time", self.time)?.into_iter().fold(check, Check::time);
        check = time("deadline", self.deadline)?.into_iter().fold(check, Check::deadline);
        let call_timeout = time("call_timeout", self.call_timeout)?;
        check = call_timeout.into_iter().fold(check, Check::call_timeout);
        check = self.memory_limit.into_iter().fold(check, Check::memory_limit);
        check = self.max_retained.into_iter().fold(check, Check::max_retained);
        check = self.jobs.into_iter().fold(check, Check::jobs);
        check = self.save.into_iter().fold(check, Check::save);
        check = self.name.as_deref().into_iter().fold(check, Check::name);
        check = self.replay.as_deref().into_iter().fold(check, Check::replay);
        check = self.top_stacks.into_iter().fold(check, Check::top_stacks);
        check = self.along.as_deref().into_iter().fold(check, Check::along);
        check = self.allow.iter().cloned().map(Into::into).fold(check, Check::allow);
        Ok(self.allow_file.iter().fold(check, Check::allow_file))
    }
}
