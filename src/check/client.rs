//! Who asks for a check: a Rust program, the command, or a front end in another language. That
//! decides what the check is called, where its traces are saved, and how a user repeats it.

use std::env;

use crate::front_end::FrontEnd;
use crate::render::shell_word;
use crate::report::Shard;
use crate::search::Store;
use crate::settings::{CASES, LAPS, SEED, TIME};
use crate::subject::{Caller, ParentTurn};
use crate::trace::Provenance;

/// How the command was called.
#[derive(Clone, Debug, Default)]
pub(crate) struct Invocation {
    /// The words between the program's name and `subject`, such as `check`.
    pub verb: String,
    /// The model and the flags, but for the seed and the shard. Each word has a space before it.
    pub subject: String,
    /// What follows all the flags: for a server, ` --` and its program.
    pub program: String,
    pub shard: Option<Shard>,
}

#[derive(Clone, Default)]
pub(crate) struct Client {
    /// The subject's name, if the user gave one.
    pub name: Option<String>,
    pub test_name: Option<String>,
    /// `None` for a check by the library.
    pub command: Option<Invocation>,
    /// `None` for operations in Rust.
    pub front_end: Option<FrontEnd>,
    /// What a saved trace says it was found with.
    pub provenance: Provenance,
}

impl Client {
    pub fn caller(&self) -> Result<Caller, String> {
        match &self.front_end {
            Some(front_end) => Ok(Caller { test: None, thread: Some(front_end.thread.clone()) }),
            None => Caller::in_rust(self.test_name.as_deref()),
        }
    }

    /// The subject's name. `test` is the running test, if there is one.
    pub fn subject(&self, test: Option<&str>) -> String {
        let usual = self.front_end.as_ref().map(|it| it.subject.as_str()).or(test);
        self.name.as_deref().or(usual).map_or_else(program_name, str::to_owned)
    }

    /// Where the traces of this check are saved.
    pub fn store(&self, turn: Option<&ParentTurn>) -> Store {
        let test = turn.and_then(ParentTurn::test);
        let subject = self.subject(test);
        let stem = match (&self.name, turn.map_or(0, ParentTurn::position)) {
            // A front end's own name for a check is unique, and may have slashes in it.
            (None, _) if self.front_end.is_some() => subject,
            (None, earlier @ 1..) => format!("{subject}-check{}", earlier + 1),
            _ => subject.rsplit('/').next().unwrap_or_default().to_owned(),
        };
        match (&self.name, test) {
            (None, Some(_)) => Store::of_test(&program_name(), &stem, self.provenance.clone()),
            _ => Store::new(&stem, self.provenance.clone()),
        }
    }

    /// What follows the trace in the command line that replays a finding of this check.
    pub fn flags_to_replay(&self, seed: u64) -> String {
        let flags = self
            .command
            .as_ref()
            .map(|command| format!("{} --seed {seed}{}", command.subject, command.program));
        flags.unwrap_or_default()
    }

    /// The line that makes the same check again. `test` is the running test, if there is one.
    pub fn line_to_repeat(&self, seed: u64, test: Option<&str>) -> String {
        if let Some(Invocation { verb, subject, program, shard }) = &self.command {
            let shard = shard
                .map(|Shard { index, of }| format!(" --shard {index}/{of}"))
                .unwrap_or_default();
            return format!("leakproof {verb}{subject}{shard} --seed {seed}{program}");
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

fn program_name() -> String {
    let path = crate::meter::process::executable::path();
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    // Cargo ends a test program's name with a hash that changes from build to build.
    let is_hash = |end: &str| end.len() == 16 && end.chars().all(|c| c.is_ascii_hexdigit());
    name.rsplit_once('-')
        .filter(|(_, end)| is_hash(end))
        .map_or(&*name, |(stem, _)| stem)
        .to_owned()
}
