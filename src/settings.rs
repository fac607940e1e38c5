//! The settings of one check.

use std::env;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::allow::Allowance;
use crate::front_end::FrontEnd;
use crate::render::shell_word;
use crate::trace::Provenance;

/// Called with what the search is doing, the random cases done, and their total.
pub(crate) type Progress = Arc<dyn Fn(&str, u32, u32) + Send + Sync>;

const SEED: &str = "LEAKPROOF_SEED";
const CASES: &str = "LEAKPROOF_CASES";
const LAPS: &str = "LEAKPROOF_LAPS";
const TIME: &str = "LEAKPROOF_TIME";

/// Readings number their laps in 32 bits, and growth is followed beyond the horizon.
const MOST_LAPS: u32 = 1 << 26;

/// How the command was called.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// The words between the program's name and `subject`, such as `check`.
    pub verb: String,
    /// The model and the flags, but for the seed and the shard. Each word has a space before it.
    pub subject: String,
    /// A share of the cases, from 1, and the number of shares.
    pub shard: Option<(usize, usize)>,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub seed: Option<u64>,
    pub cases: u32,
    pub laps: u32,
    pub time: Duration,
    pub deadline: Option<Duration>,
    pub call_timeout: Duration,
    pub memory_limit: u64,
    pub max_retained: Option<u64>,
    pub jobs: usize,
    pub save: bool,
    pub new_threads: bool,
    /// Empty unless the operations are a model's, and not of the user's declaring.
    pub provenance: Provenance,
    pub name: Option<String>,
    pub test_name: Option<String>,
    pub replay: Option<String>,
    pub allowances: Vec<Allowance>,
    pub allow_files: Vec<PathBuf>,
    pub progress: Option<Progress>,
    /// `None` for a check by the library.
    pub command: Option<Invocation>,
    /// `None` for operations in Rust.
    pub front_end: Option<FrontEnd>,
    /// Whether to soak for `time`, in place of a search, and the resident memory to project to.
    pub soak: Option<Option<u64>>,
    /// For a model, the operation that runs it. A slow subject's time goes to this one first.
    pub main_operation: Option<&'static str>,
    /// How a worker ended, if it died while a model's sizes were being tried. The ranges then end
    /// at the sizes of that run.
    pub first_death: Option<String>,
    /// Whether the user gave a model's sizes or its requests.
    pub has_given_sizes: bool,
    pub top_stacks: usize,
    pub along: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: None,
            cases: 256,
            laps: 4096,
            time: Duration::from_secs(60),
            deadline: None,
            call_timeout: Duration::from_secs(30),
            memory_limit: 512 << 20,
            max_retained: None,
            jobs: 1,
            save: true,
            new_threads: true,
            provenance: Provenance::default(),
            name: None,
            test_name: None,
            replay: None,
            allowances: Vec::new(),
            allow_files: Vec::new(),
            progress: None,
            command: None,
            front_end: None,
            soak: None,
            main_operation: None,
            first_death: None,
            has_given_sizes: false,
            top_stacks: 0,
            along: None,
        }
    }
}

impl Settings {
    /// Checks the settings, and reads the files that they name.
    pub fn resolve(mut self) -> Result<Self, String> {
        if self.command.is_none() {
            self.read_environment()?;
        }
        if !(1..=MOST_LAPS).contains(&self.laps) {
            return Err(format!("`laps` is {}, and must be from 1 to {MOST_LAPS}", self.laps));
        }
        if self.call_timeout.is_zero() {
            return Err("`call_timeout` is zero, so every call would hang".into());
        }
        if self.deadline.is_some_and(|deadline| deadline.is_zero()) {
            return Err("`deadline` is zero, so nothing could be checked".into());
        }
        self.allowances.iter().try_for_each(Allowance::validate)?;
        for path in std::mem::take(&mut self.allow_files) {
            self.allowances.extend(crate::allow::read_file(&path)?);
        }
        Ok(self)
    }

    /// The variables win over the code, so that a nightly job can search deeper.
    fn read_environment(&mut self) -> Result<(), String> {
        self.seed = variable(SEED, str::parse)?.or(self.seed);
        self.cases = variable(CASES, str::parse)?.unwrap_or(self.cases);
        self.laps = variable(LAPS, str::parse)?.unwrap_or(self.laps);
        self.time = variable(TIME, parse_time)?.unwrap_or(self.time);
        Ok(())
    }

    pub fn deadline(&self) -> Duration {
        self.deadline.unwrap_or_else(|| self.time.saturating_mul(3).max(Duration::from_secs(180)))
    }

    /// The time for new cases. A deadline that is set leaves two thirds for what they turn up.
    pub fn search_time(&self) -> Duration {
        self.time.min(self.deadline() / 3)
    }

    pub fn is_model(&self) -> bool {
        self.provenance.runtime.is_some()
    }

    /// Whether stacks end in an interpreter's own code, which is the same for every line it runs.
    pub fn is_interpreted(&self) -> bool {
        self.front_end.is_some()
    }

    pub fn mark_of_an_error_path(&self) -> &str {
        self.front_end.as_ref().map_or(".may_fail()", |front_end| &front_end.may_fail)
    }

    /// Which share of the cases to run, from 0, and of how many.
    pub fn share(&self) -> (usize, usize) {
        let shard = self.command.as_ref().and_then(|command| command.shard);
        shard.map_or((0, 1), |(index, of)| (index - 1, of))
    }

    /// What follows the trace in the command line that replays a finding of this check.
    pub fn flags_to_replay(&self, seed: u64) -> String {
        let flags =
            self.command.as_ref().map(|command| format!("{} --seed {seed}", command.subject));
        flags.unwrap_or_default()
    }

    /// The line that makes the same check again. `test` is the running test, if there is one.
    pub fn line_to_repeat(&self, seed: u64, test: Option<&str>) -> String {
        if let Some(Invocation { verb, subject, shard }) = &self.command {
            let shard =
                shard.map(|(index, of)| format!(" --shard {index}/{of}")).unwrap_or_default();
            return format!("leakproof {verb}{subject}{shard} --seed {seed}");
        }
        let given = [CASES, LAPS, TIME].into_iter().filter_map(|name| {
            Some(format!(" {name}={}", shell_word(&env::var(name).ok().filter(|v| !v.is_empty())?)))
        });
        let words = match (&self.front_end, test) {
            (Some(front_end), _) => front_end.repeat.clone(),
            (_, Some(test)) => {
                ["cargo", "test", "--", "--exact", "--include-ignored", test].map(Into::into).into()
            }
            _ => env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
        };
        let program = words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
        format!("{SEED}={seed}{} {program}", given.collect::<String>())
    }
}

fn variable<T, E: Display>(
    name: &str,
    parse: fn(&str) -> Result<T, E>,
) -> Result<Option<T>, String> {
    let text = env::var_os(name).unwrap_or_default();
    match text.to_string_lossy().trim() {
        "" => Ok(None),
        text => parse(text).map(Some).map_err(|why| format!("{name} is {text:?}: {why}")),
    }
}

/// Such as `30s` or `8h`. A bare number is seconds.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .ok_or_else(|| "expected a time such as 30s, 5m or 8h".into())
}
