//! What a front end asks of the search. It says what to do, and never what the subject is.

use std::fmt;
use std::sync::Arc;

use crate::report::{Finding, Shard};

/// What a check tells whoever waits for it.
#[derive(Clone, Copy)]
pub(crate) enum News<'a> {
    /// What it is doing now, and how far it has got, for a bar.
    Doing {
        activity: &'a str,
        #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command has a bar"))]
        steps: (u32, u32),
    },
    Finding(&'a Finding),
    Suspect(&'a Finding),
}

impl fmt::Display for News<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Doing { activity, .. } => f.write_str(activity),
            Self::Finding(finding) => write!(f, "found {}", finding.headline()),
            Self::Suspect(suspect) => write!(f, "found a suspect: {}", suspect.headline()),
        }
    }
}

pub(crate) type Progress = Arc<dyn Fn(News<'_>) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Plan {
    pub goal: Goal,
    /// Whether to measure first what the subject keeps between calls.
    pub survey: Option<Survey>,
    /// The operation that does the subject's work, such as a model's `run`. A slow subject's time
    /// goes to this one first, and a survey measures it.
    pub main_operation: Option<&'static str>,
    /// How the user would mark an operation that is meant to fail. `None` if the operations are not
    /// of the user's declaring.
    pub error_path_mark: Option<String>,
    /// Whether the operations run in an interpreter. Its own frames then end every stack, and its
    /// errors have tracebacks.
    pub is_interpreted: bool,
    pub progress: Option<Progress>,
}

impl Default for Plan {
    /// A whole check of operations in Rust.
    fn default() -> Self {
        Self {
            goal: Goal::Check(Shard::WHOLE),
            survey: None,
            main_operation: None,
            error_path_mark: Some(".may_fail()".into()),
            is_interpreted: false,
            progress: None,
        }
    }
}

impl Plan {
    pub fn tell(&self, news: News<'_>) {
        self.progress.iter().for_each(|progress| progress(news));
    }

    /// The words to end a message about an operation that never succeeded.
    pub fn advice_on_error_paths(&self) -> String {
        let advice = |mark| format!("; if it is an error path, mark it `{mark}`");
        self.error_path_mark.as_ref().map(advice).unwrap_or_default()
    }
}

#[derive(Clone)]
pub(crate) enum Goal {
    /// The saved traces, and then a search.
    Check(Shard),
    /// One trace, from its text, to a verdict.
    Replay(String),
    /// One trace with every operation, for the whole `time`.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command soaks"))]
    Soak {
        /// The resident bytes to project the growth to. By default, what the machine has.
        resident_limit: Option<u64>,
    },
}

/// Runs of the main operation on rising sizes, before the goal. It suits a subject with a large
/// setup that then serves requests, as a model does.
#[derive(Clone)]
pub(crate) struct Survey {
    /// Whether the user chose the sizes, which makes them worth more time.
    pub has_given_sizes: bool,
    /// Set if the largest sizes are known to have killed a process. They are then run first, and if
    /// no fault is found, this is the reason why the outcome is not clean.
    pub doubt_of_the_largest_sizes: Option<String>,
}
