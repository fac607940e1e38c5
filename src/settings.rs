//! What a user can set for a check: how hard it looks, and what it tolerates.

use std::env;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use crate::allow::Allowance;

pub(crate) const SEED: &str = "LEAKPROOF_SEED";
pub(crate) const CASES: &str = "LEAKPROOF_CASES";
pub(crate) const LAPS: &str = "LEAKPROOF_LAPS";
pub(crate) const TIME: &str = "LEAKPROOF_TIME";

/// Readings number their laps in 32 bits, and growth is followed beyond the horizon.
const MOST_LAPS: u32 = 1 << 26;

#[derive(Clone)]
pub(crate) struct Settings {
    pub seed: Option<u64>,
    pub cases: u32,
    pub laps: u32,
    pub time: Duration,
    pub deadline: Option<Duration>,
    pub call_timeout: Duration,
    /// `None` for a limit that suits the machine.
    pub memory_limit: Option<u64>,
    pub max_retained: Option<u64>,
    pub jobs: usize,
    pub save: bool,
    pub new_threads: bool,
    pub allowances: Vec<Allowance>,
    pub allow_files: Vec<PathBuf>,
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
            memory_limit: None,
            max_retained: None,
            jobs: 1,
            save: true,
            new_threads: true,
            allowances: Vec::new(),
            allow_files: Vec::new(),
        }
    }
}

impl Settings {
    /// Checks the settings, and reads the files that they name.
    pub fn resolve(mut self) -> Result<Self, String> {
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
    pub fn with_environment(mut self) -> Result<Self, String> {
        self.seed = variable(SEED, str::parse)?.or(self.seed);
        self.cases = variable(CASES, str::parse)?.unwrap_or(self.cases);
        self.laps = variable(LAPS, str::parse)?.unwrap_or(self.laps);
        self.time = variable(TIME, parse_time)?.unwrap_or(self.time);
        Ok(self)
    }

    pub fn deadline(&self) -> Duration {
        self.deadline.unwrap_or_else(|| self.time.saturating_mul(3).max(Duration::from_secs(180)))
    }

    /// The time for new cases. A deadline that is set leaves two thirds for what they turn up.
    pub fn search_time(&self) -> Duration {
        self.time.min(self.deadline() / 3)
    }
}

/// What a user can set for a profile alone.
#[derive(Clone, Default)]
pub(crate) struct ProfileSettings {
    pub top_stacks: usize,
    pub along: Option<String>,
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
