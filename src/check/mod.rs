//! The ways to start a check.

mod client;
mod progress;

use std::fmt;
use std::panic::Location;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use client::Client;
#[cfg(feature = "cli")]
pub(crate) use client::Invocation;

use crate::allow::Allowance;
use crate::api::Api;
use crate::plan::{Goal, Plan};
use crate::report::Report;
use crate::schema::Schema;
use crate::search::search;
use crate::settings::{ProfileSettings, Settings};
use crate::subject::{ParentTurn, Processes, Runs, Subject, SystemClock, Timer, Turn, take_turn};
use crate::worker::Declaration;

/// Checks the API that `declare` describes, with the default settings.
///
/// # Panics
/// With the report, unless the outcome is clean. The message starts `leakproof: findings`,
/// `leakproof: inconclusive` or `leakproof: error`.
#[track_caller]
pub fn check(declare: impl FnOnce(&mut Api)) {
    Check::new().run(declare).assert_clean();
}

/// Checks code that is already written: `code` is the one operation, and is run lap after lap.
///
/// ```
/// leakproof::install!();
///
/// fn main() {
///     leakproof::assert_no_leaks(|| drop("some words".to_uppercase()));
/// }
/// ```
///
/// # Panics
/// As [`check`] does.
#[track_caller]
pub fn assert_no_leaks(code: impl Fn() + Send + Sync + 'static) {
    // With one operation and no input, random cases would only repeat the systematic ones.
    let report = Check::new().cases(0).run(|api| {
        api.call("closure", (), move |()| code());
    });
    report.assert_clean();
}

/// A check with its own settings, which returns its [`Report`] and does not panic on findings.
///
/// The variables `LEAKPROOF_SEED`, `LEAKPROOF_CASES`, `LEAKPROOF_LAPS` and `LEAKPROOF_TIME` win
/// over the settings of those names.
///
/// ```
/// use leakproof::{Check, Kind};
///
/// leakproof::install!();
///
/// fn main() {
///     let report = Check::new().seed(7).save(false).run(|api| {
///         api.call("greet", (), |()| std::mem::forget(std::hint::black_box(vec![0u8; 100])));
///     });
///     assert_eq!(report.findings()[0].kind(), Kind::Leak);
///     assert_eq!(report.findings()[0].per_lap(), Some(100.0));
/// }
/// ```
#[derive(Clone, Default)]
#[must_use = "a check does nothing until it is run"]
pub struct Check {
    pub(crate) settings: Settings,
    pub(crate) profile_settings: ProfileSettings,
    pub(crate) plan: Plan,
    pub(crate) client: Client,
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { seed, cases, laps, time, .. } = &self.settings;
        write!(f, "Check {{ seed: {seed:?}, cases: {cases}, laps: {laps}, time: {time:?}, .. }}")
    }
}

impl Check {
    /// A check with the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fixes the cases and their order. By default each check takes a new seed, and reports it.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        self
    }

    /// The number of random cases, on top of the systematic ones. 256 by default.
    pub fn cases(mut self, cases: u32) -> Self {
        self.settings.cases = cases;
        self
    }

    /// The horizon: how long growth must last to be a finding. 4,096 laps by default.
    pub fn laps(mut self, laps: u32) -> Self {
        self.settings.laps = laps;
        self
    }

    /// The time after which no new case starts. 60 s by default; a quick subject needs far less.
    /// Time in which other programs had every core does not count, nor does the time for shrinking
    /// and explaining a finding.
    pub fn time(mut self, time: Duration) -> Self {
        self.settings.time = time;
        self
    }

    /// The time by which the report is out, with whatever is known by then. By default it is three
    /// times [`time`](Self::time), and at least 3 minutes. A check that it cuts short is never clean.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.settings.deadline = Some(deadline);
        self
    }

    /// How long one call may take before it is a `hang`. 30 s by default. A deadlock is
    /// recognised sooner.
    pub fn call_timeout(mut self, limit: Duration) -> Self {
        self.settings.call_timeout = limit;
        self
    }

    /// The bytes of growth after the first lap that end a run early. By default it is 4 GiB, or a
    /// quarter of the memory that is available if that is less.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.settings.memory_limit = Some(bytes);
        self
    }

    /// The most bytes that the subject may keep between calls, beyond what its handles held when
    /// they were made. More is a finding of the kind [`Retained`](crate::Kind::Retained), even if
    /// it is bounded, as an arena or a cache is. By default there is no limit.
    pub fn max_retained(mut self, bytes: u64) -> Self {
        self.settings.max_retained = Some(bytes);
        self
    }

    /// How many traces run side by side, each in a process of its own. One by default, since a
    /// subject may use a fixed file, port or device. The cases and their order stay the same.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.settings.jobs = jobs.max(1);
        self
    }

    /// Whether some traces make each lap on a new thread, as a server may for each request. They do
    /// by default, which finds memory that is kept for every thread.
    pub fn new_threads(mut self, new_threads: bool) -> Self {
        self.settings.new_threads = new_threads;
        self
    }

    /// Whether minimal traces are written to `proptest-regressions/leaks/`. They are by default.
    /// Traces that are already there are run first either way.
    pub fn save(mut self, save: bool) -> Self {
        self.settings.save = save;
        self
    }

    /// The subject's name, in the report and for saved traces. By default the test's name, or
    /// else the program's.
    pub fn name(mut self, name: &str) -> Self {
        self.client.name = Some(name.to_owned());
        self
    }

    /// The full name of the running test, such as `engine::does_not_leak`. It is needed only if
    /// the check runs on a thread other than the test's own.
    pub fn test_name(mut self, name: &str) -> Self {
        self.client.test_name = Some(name.to_owned());
        self
    }

    /// Runs this one trace to a verdict in place of a search. It is the text of a saved trace, or
    /// a trace as a report prints it.
    pub fn replay(mut self, trace: &str) -> Self {
        self.plan.goal = Goal::Replay(trace.to_owned());
        self
    }

    /// Tolerates a known leak. It is still listed in the report.
    pub fn allow(mut self, allowance: Allowance) -> Self {
        self.settings.allowances.push(allowance);
        self
    }

    /// Reads allowances from a TOML file, or from a LeakSanitizer suppression file.
    pub fn allow_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.allow_files.push(path.into());
        self
    }

    /// Checks the API that `declare` describes.
    ///
    /// The subject runs in workers: this executable, started again. So the code before the check
    /// runs again in each, and must do the same every time. Earlier checks return there at once,
    /// with the reports that they gave here.
    #[track_caller]
    pub fn run(&self, declare: impl FnOnce(&mut Api)) -> Report {
        self.run_at(Location::caller(), &Api::declare(declare), &SystemClock::start(), &|_| {})
    }

    /// `finish` runs on the report, in the parent alone.
    pub(crate) fn run_at(
        &self,
        call_site: &dyn fmt::Display,
        api: &Declaration,
        clock: &SystemClock,
        finish: &dyn Fn(&mut Report),
    ) -> Report {
        let in_parent = |turn: &ParentTurn, settings: Settings| {
            let schema =
                Schema { stays_on_its_thread: !settings.new_threads, ..api.schema.clone() };
            let workers = Processes::new(turn.workers().of(self.client.front_end.clone()));
            let mut report = self.search((&schema, workers), &settings, clock, Some(turn));
            finish(&mut report);
            report
        };
        let of_error = |subject, error| Report::of_error(subject, self.settings.seed, error);
        self.in_turn(call_site, api, in_parent, of_error)
    }

    /// Carries out the plan on any subject. One that runs in workers has a `turn`.
    pub(crate) fn search(
        &self,
        (schema, subject): (&Schema, impl Subject + 'static),
        settings: &Settings,
        clock: &SystemClock,
        turn: Option<&ParentTurn>,
    ) -> Report {
        let (client, test) = (&self.client, turn.and_then(ParentTurn::test));
        let runs = Runs::new(schema, subject, Timer::new(clock, settings.deadline()));
        let (subject, store) = (client.subject(test), client.store(turn));
        let report = progress::shown(self.plan.clone(), settings.deadline(), &subject, |plan| {
            search(&runs, settings, plan, &store)
        });
        Report {
            subject,
            repeat: Some(client.line_to_repeat(report.seed, test)),
            replay_flags: client.flags_to_replay(report.seed),
            ..report
        }
    }

    /// Runs `in_parent`, or serves as its worker, or gives what it returned earlier.
    pub(crate) fn in_turn<T: Serialize + DeserializeOwned>(
        &self,
        call_site: &dyn fmt::Display,
        api: &Declaration,
        in_parent: impl FnOnce(&ParentTurn, Settings) -> T,
        of_error: impl FnOnce(String, String) -> T,
    ) -> T {
        let caller = self.client.caller();
        match caller.and_then(|caller| take_turn(caller, call_site, api.schema.fingerprint())) {
            Ok(Turn::Earlier(result)) => result,
            Ok(Turn::Worker(turn)) => turn.serve(api),
            Ok(Turn::Parent(turn)) => {
                let result = match api.schema.validate().and_then(|()| self.resolved_settings()) {
                    Ok(settings) => in_parent(&turn, settings),
                    Err(error) => of_error(self.client.subject(turn.test()), error),
                };
                turn.finish(result)
            }
            Err(error) => of_error(self.client.subject(None), error),
        }
    }

    pub(crate) fn error(&self, error: String) -> Report {
        Report::of_error(self.client.subject(None), self.settings.seed, error)
    }

    /// The command has flags in place of the environment's variables.
    pub(crate) fn resolved_settings(&self) -> Result<Settings, String> {
        match self.client.command {
            Some(_) => self.settings.clone().resolve(),
            None => self.settings.clone().with_environment()?.resolve(),
        }
    }
}
