//! Allowances: known leaks that do not fail a check.

mod file;
mod paths;
mod pattern;

use std::fmt;

#[cfg(any(feature = "cli", feature = "ffi"))]
pub(crate) use file::Entry;
pub(crate) use file::read_file;
pub(crate) use paths::{file_name, shorten_path};

use crate::report::{Allowed, Frame};

/// Tolerates a known leak, such as one in a library that you cannot mend.
///
/// An allowed finding is still listed. One that grows faster than the cap fails, and an allowance
/// that matches nothing gets a warning. Crashes, hangs and panics cannot be allowed.
///
/// A pattern matches any part of a name. `*` stands for any text, and `^` and `$` tie it to the
/// start and the end.
///
/// ```
/// use leakproof::{Allowance, Check};
///
/// leakproof::install!();
///
/// fn main() {
///     let known = Allowance::operation("log", "fixed in the next release").max_per_lap(64.0);
///     let report = Check::new().allow(known).run(|api| {
///         api.call("log", (), |()| std::mem::forget(std::hint::black_box(vec![0u8; 48])));
///     });
///     report.assert_clean();
///     assert_eq!(report.allowed().len(), 1);
/// }
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Allowance {
    /// All must match.
    rules: Vec<Rule>,
    reason: String,
    max_per_lap: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Frame(String),
    Library(String),
    Operation(String),
    /// A LeakSanitizer pattern: a function, a source file or a library.
    Anywhere(String),
}

/// What LeakSanitizer calls the module of an address that is in no loaded file.
const UNKNOWN_MODULE: &str = "<unknown module>";

/// What an allowance is matched against.
pub(crate) struct Culprit {
    /// Its frames have the whole paths of their source files and libraries.
    pub stack: Vec<Frame>,
    /// The C function that was called, such as `calloc`. LeakSanitizer's stacks begin with it.
    pub allocator: Option<String>,
    /// The operation that allocates, and the one that ends the minimal loop.
    pub operations: Vec<String>,
    pub per_lap: f64,
}

impl Allowance {
    /// Leaks whose stack has a function or source file that matches `pattern`.
    pub fn frame(pattern: &str, reason: &str) -> Self {
        Self::new(vec![Rule::Frame(pattern.to_owned())], reason)
    }

    /// Leaks whose stack passes through a shared library whose file name matches `pattern`, or
    /// through the Rust crate of that name.
    pub fn library(pattern: &str, reason: &str) -> Self {
        Self::new(vec![Rule::Library(pattern.to_owned())], reason)
    }

    /// Leaks that the operation `name` allocates, or whose minimal loop ends with it.
    pub fn operation(name: &str, reason: &str) -> Self {
        Self::new(vec![Rule::Operation(name.to_owned())], reason)
    }

    /// Fails the check all the same if the minimal trace grows by more than this in each lap: in
    /// bytes for memory, and otherwise as a count.
    #[must_use]
    pub fn max_per_lap(self, cap: f64) -> Self {
        Self { max_per_lap: Some(cap), ..self }
    }

    fn new(rules: Vec<Rule>, reason: &str) -> Self {
        Self { rules, reason: reason.to_owned(), max_per_lap: None }
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        if self.rules.is_empty() {
            Err("an allowance needs a `frame`, a `library` or an `operation`".into())
        } else if self.rules.iter().any(|rule| rule.parts().1.trim().is_empty()) {
            Err("an allowance has an empty pattern, which would match every leak".into())
        } else if self.reason.trim().is_empty() {
            Err(format!("the allowance for {self} needs a reason"))
        } else if self.max_per_lap.is_some_and(|cap| cap.is_nan() || cap < 0.0) {
            Err(format!("the allowance for {self} needs a cap of zero or more"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn matches(&self, culprit: &Culprit) -> bool {
        self.rules.iter().all(|rule| rule.matches(culprit))
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules =
            self.rules.iter().map(Rule::parts).map(|(what, text)| format!("{what} `{text}`"));
        f.write_str(&rules.collect::<Vec<_>>().join(" and "))
    }
}

impl Rule {
    fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Frame(text) => ("frame", text),
            Self::Library(text) => ("library", text),
            Self::Operation(text) => ("operation", text),
            Self::Anywhere(text) => ("pattern", text),
        }
    }

    fn matches(&self, culprit: &Culprit) -> bool {
        let text = self.parts().1;
        let has = |name: Option<&str>| name.is_some_and(|name| pattern::matches(text, name));
        let in_code = |frame: &Frame| {
            has(frame.function.as_deref())
                || has(frame.file.as_deref().map(shorten_path).as_deref())
        };
        let in_library = |frame: &Frame| has(frame.library.as_deref().map(file_name));
        let in_whole_paths = |frame: &Frame| {
            has(frame.file.as_deref()) || has(frame.library.as_deref().or(Some(UNKNOWN_MODULE)))
        };
        let in_crate = |frame: &Frame| {
            let path = frame.function.as_deref().unwrap_or_default().trim_start_matches('<');
            path.split_once("::").is_some_and(|(name, _)| name == text.replace('-', "_"))
        };
        let mut frames = culprit.stack.iter();
        match self {
            Self::Frame(_) => frames.any(in_code),
            Self::Library(_) => frames.any(|frame| in_library(frame) || in_crate(frame)),
            Self::Anywhere(_) => {
                has(culprit.allocator.as_deref())
                    || frames.any(|f| in_code(f) || in_library(f) || in_whole_paths(f))
            }
            Self::Operation(name) => culprit.operations.contains(name),
        }
    }
}

/// The allowance that applies. Of several the strictest does, so that no cap can be hidden by a
/// broader allowance.
pub(crate) fn judge(allowances: &[Allowance], culprit: &Culprit) -> Option<Allowed> {
    let cap = |allowance: &Allowance| allowance.max_per_lap.unwrap_or(f64::INFINITY);
    let matching = allowances.iter().filter(|allowance| allowance.matches(culprit));
    matching.min_by(|a, b| cap(a).total_cmp(&cap(b))).map(|allowance| Allowed {
        reason: allowance.reason.clone(),
        max_per_lap: allowance.max_per_lap,
        exceeded: culprit.per_lap > cap(allowance),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_suppressions_see_whole_paths() {
        let known = Frame {
            function: Some("engine::run()".into()),
            file: Some("/home/me/.cargo/registry/src/index/engine-1.0/run.cpp".into()),
            line: Some(1),
            library: Some("/opt/vendor/libengine.so".into()),
            offset: 0,
        };
        let unknown = Frame { function: None, file: None, line: None, library: None, offset: 0 };
        let anywhere: fn(String) -> Rule = Rule::Anywhere;
        for (rule, pattern, frame, expected) in [
            (anywhere, "/opt/vendor/", &known, true),
            (anywhere, "^/opt/*/libengine.so$", &known, true),
            (anywhere, "/registry/src/*.cpp", &known, true),
            (anywhere, "^libengine.so", &known, true),
            (anywhere, "^engine-1.0/run.cpp", &known, true),
            (anywhere, "/opt/other/", &known, false),
            (anywhere, "<unknown module>", &known, false),
            (anywhere, "<unknown module>", &unknown, true),
            (anywhere, "calloc", &known, true),
            (Rule::Frame, "calloc", &known, false),
            (Rule::Library, "^libengine.so", &known, true),
            (Rule::Library, "vendor", &known, false),
            (Rule::Library, "unknown", &unknown, false),
            (Rule::Frame, "^engine-1.0/", &known, true),
            (Rule::Frame, "registry", &known, false),
        ] {
            let (stack, allocator) = (vec![frame.clone()], Some("calloc".into()));
            let culprit = Culprit { stack, allocator, operations: Vec::new(), per_lap: 1.0 };
            let rule = rule(pattern.into());
            assert_eq!(rule.matches(&culprit), expected, "{rule:?}");
        }
    }
}
