//! Allocations per call: measuring them, budgets, and baselines.

mod compare;
mod json;
mod measure;
mod statistics;
mod text;

use std::panic::Location;

use serde::{Deserialize, Serialize};

pub use compare::Comparison;
use statistics::Statistics;

use crate::schema::Schema;
use crate::settings::Settings;
use crate::subject::{ParentTurn, Processes, Subject};
use crate::{Api, Check, Frame};

/// Measures what each declared operation allocates, and each destruction of a handle.
///
/// It takes the same declaration as [`check`](crate::check), and runs it in workers in the same
/// way. Arguments take their simplest value.
///
/// ```
/// leakproof::install!();
///
/// fn main() {
///     let profile = leakproof::profile(|api| {
///         let tensor = api.handle::<Vec<f32>>("tensor");
///         api.create("zeros", tensor, (), |()| vec![0.0; 16]).max_bytes(64);
///         api.call("fill", tensor.write(), |tensor| tensor.fill(1.0)).allocates_nothing();
///     });
///     assert_eq!(profile.allocations("zeros"), Some(1));
/// }
/// ```
///
/// # Panics
/// With the allocating stacks, if an operation is over its budget, or with the error, if the
/// profile cannot be made. [`Check::profile`] does not.
#[track_caller]
pub fn profile(declare: impl FnOnce(&mut Api)) -> Profile {
    let profile = Check::new().profile(declare);
    profile.assert_within_budgets();
    profile
}

/// What each operation allocates. `Display` gives the whole report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    subject: String,
    error: Option<String>,
    /// Whether the C heap was metered.
    has_c_heap: bool,
    /// The argument that [`Row::along`] varies.
    along: Option<String>,
    rows: Vec<Row>,
}

/// One operation, or the destruction of one kind of handle.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Row {
    name: String,
    /// The trace that it was measured in.
    trace: String,
    samples: usize,
    both: Statistics,
    rust: Statistics,
    c: Statistics,
    /// How it broke its budget.
    breach: Option<String>,
    stacks: Vec<BusyStack>,
    along: Vec<(u64, Statistics)>,
}

/// The figures are means per warm call.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct BusyStack {
    allocations: f64,
    bytes: f64,
    stack: Vec<Frame>,
}

impl Profile {
    pub(crate) fn of_error(subject: String, error: String) -> Self {
        Self { subject, error: Some(error), ..Self::default() }
    }

    /// What kept the profile from being made, if something did.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// The median allocations of a warm call, on both heaps. A destruction is named `drop KIND`.
    pub fn allocations(&self, operation: &str) -> Option<u64> {
        self.row(operation).map(|row| row.both.allocations.median as u64)
    }

    /// The median bytes that a warm call asks for, on both heaps.
    pub fn bytes(&self, operation: &str) -> Option<u64> {
        self.row(operation).map(|row| row.both.bytes.median as u64)
    }

    /// # Panics
    /// With the report, if an operation is over its budget or there was an error.
    #[track_caller]
    pub fn assert_within_budgets(&self) {
        assert!(self.error.is_none() && self.is_within_budgets(), "{self}");
    }

    pub(crate) fn is_within_budgets(&self) -> bool {
        self.rows.iter().all(|row| row.breach.is_none())
    }

    fn row(&self, name: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.name == name)
    }
}

impl Check {
    /// For a profile: shows this many of the stacks that allocate most often in each operation.
    pub fn top_stacks(mut self, stacks: usize) -> Self {
        self.profile_settings.top_stacks = stacks;
        self
    }

    /// For a profile: shows how the figures grow with a whole-number argument, or a model's free
    /// dimension.
    pub fn along(mut self, argument: &str) -> Self {
        self.profile_settings.along = Some(argument.to_owned());
        self
    }

    /// Like [`profile`](fn@profile), but with these settings, and it does not panic.
    #[track_caller]
    pub fn profile(&self, declare: impl FnOnce(&mut Api)) -> Profile {
        self.profile_at(Location::caller(), &Api::declare(declare))
    }

    pub(crate) fn profile_at(
        &self,
        call_site: &dyn std::fmt::Display,
        api: &crate::worker::Declaration,
    ) -> Profile {
        let in_parent = |turn: &ParentTurn, settings: Settings| {
            let mut workers = turn.workers().of(self.client.front_end.clone());
            // An error's backtrace allocates, and whether one is taken depends on the environment.
            workers.backtraces = false;
            measure(self, (&api.schema, Processes::new(workers)), &settings, turn.test())
        };
        self.in_turn(call_site, api, in_parent, Profile::of_error)
    }
}

/// Profiles any subject. `test` is the running test, if there is one.
pub(crate) fn measure(
    check: &Check,
    subject: (&Schema, impl Subject + 'static),
    settings: &Settings,
    test: Option<&str>,
) -> Profile {
    let name = check.client.subject(test);
    match measure::measure(subject, (settings, &check.profile_settings), &check.plan) {
        Ok(profile) => Profile { subject: name, ..profile },
        Err(error) => Profile::of_error(name, error),
    }
}
