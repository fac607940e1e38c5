//! What the user asked for: the command line, laid over `leakproof.toml`.

use std::ffi::OsString;
use std::fs::canonicalize;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, FromArgMatches};

use super::arguments::{Arguments, CheckOptions, Command, ModelOptions};
use super::config::{self, Config, Entry, Setting};
use super::folder::find_models;
use super::python::is_python;
use super::runtimes::Task;
use super::server::is_request_file;
use crate::Check;
use crate::models::{Model, Outline, Runtime};
use crate::schema::sanitise_name;

/// The flags that mean something to one runtime only. They do not outlast a change of runtime.
const OF_A_RUNTIME: [&str; 8] = [
    "library",
    "extension",
    "option",
    "threads",
    "no-arena",
    "no-memory-pattern",
    "shape",
    "allocator",
];

pub struct Given {
    words: Vec<OsString>,
    matches: ArgMatches,
    config: Option<Config>,
}

/// The command, as it is for one model.
pub struct Settled {
    command: Command,
    /// The entries of the file that went into it.
    entries: Vec<(Entry, Scope)>,
    /// The dimensions that were given for several models, and that this one does not have.
    foreign_dimensions: Vec<String>,
}

/// The real path of an entry's model or folder, or `None` for the defaults.
type Scope = Option<PathBuf>;

fn is_within(path: Option<&Path>, scope: &Scope) -> bool {
    let real = || canonicalize(path?).ok();
    scope.as_ref().is_none_or(|above| real().is_some_and(|real| real.starts_with(above)))
}

impl Settled {
    pub fn model_options(&mut self) -> &mut ModelOptions {
        self.command.model_options().expect("only a command about a model is settled")
    }

    pub fn check_options(&mut self) -> CheckOptions {
        self.command.check_options().expect("only a command that checks asks for these").clone()
    }

    /// The file's entry for a flag, and for its key if one is given.
    fn entry(&self, (flag, key): (&str, Option<&str>)) -> Option<&(Entry, Scope)> {
        self.entries.iter().find(|(entry, _)| {
            let named = entry.key.as_deref().or(entry.text());
            entry.flag == flag && key.is_none_or(|key| named == Some(key))
        })
    }

    /// Puts the place in the file before a message, if that is where the flag is from.
    fn blame(&self, flag: (&str, Option<&str>), why: &str) -> String {
        self.entry(flag)
            .map_or_else(|| why.to_owned(), |(entry, _)| format!("{}: {why}", entry.place))
    }

    fn sets_dimension(&mut self, name: &str) -> bool {
        self.model_options().dims.iter().any(|dim| dim.0 == name)
    }
}

impl Given {
    /// Reads the command line, or ends the process with a message.
    pub fn read() -> (Self, Option<Command>) {
        let (words, mut parser) = (std::env::args_os().collect(), Arguments::parser());
        let matches = parser.get_matches_mut();
        let arguments = Arguments::from_arg_matches(&matches)
            .unwrap_or_else(|error| error.format(&mut parser).exit());
        (Self { words, matches, config: None }, arguments.command)
    }

    pub fn read_config(&mut self, options: &ModelOptions) -> Result<(), String> {
        let path = match &options.config {
            None if !options.no_config => Config::find()?,
            given => given.clone(),
        };
        self.config = path.as_deref().map(Config::read).transpose()?;
        Ok(())
    }

    pub fn has_config(&self) -> bool {
        self.config.is_some()
    }

    /// The models and folders that have a section in the file, for a command that names none.
    /// Without a file the list is empty, which stands for the embedded model.
    pub fn listed(&self) -> Result<Vec<PathBuf>, String> {
        match &self.config {
            Some(Config { path, sections, .. }) if sections.is_empty() => Err(format!(
                "{} names no model: give one, add a section [models.\"PATH\"], or pass --no-config \
                 for the embedded model",
                path.display()
            )),
            config => {
                Ok(config.iter().flat_map(|it| &it.sections).map(|it| it.path.clone()).collect())
            }
        }
    }

    /// For a command about one model: the one that it names, or else the only one in the file.
    /// `None` is the embedded model.
    pub fn only_model(&self, named: Option<PathBuf>) -> Result<Option<PathBuf>, String> {
        let Some(config) = self.config.as_ref().filter(|_| named.is_none()) else {
            return Ok(named);
        };
        match &self.models_in(&self.listed()?)?[..] {
            [one] => Ok(Some(one.clone())),
            _ => Err(format!(
                "{} names several models: give the one that you mean",
                config.path.display()
            )),
        }
    }

    /// The models that these files are, and that these folders hold.
    pub fn models_in(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
        let mut models = Vec::new();
        for path in paths {
            let mut found =
                find_models(path, self.laid_over(Some(path))?.model_options().chosen_runtime())?;
            // A model may have a section of its own, and be in a folder that has one too.
            found.retain(|it| !self.has_config() || !models.contains(it));
            models.extend(found);
        }
        Ok(models)
    }

    /// The command with the defaults, and with the sections of this model or folder and of the
    /// folders above it. Flags and variables win over those, and an inner section over an outer.
    pub fn laid_over(&self, path: Option<&Path>) -> Result<Settled, String> {
        let sections = self.config.iter().flat_map(|config| &config.sections);
        let mut sections: Vec<_> = sections
            .filter_map(|it| Some((Some(canonicalize(&it.path).ok()?), &it.entries)))
            .filter(|(scope, _)| is_within(path, scope))
            .collect();
        // A folder sorts before what is inside it.
        sections.sort_by(|a, b| a.0.cmp(&b.0));
        let defaults = self.config.iter().map(|config| (None, &config.defaults));
        let mut entries: Vec<(Entry, Scope)> = Vec::new();
        for (scope, layer) in defaults.chain(sections) {
            make_way(&mut entries, layer);
            entries.extend(layer.iter().map(|entry| (entry.clone(), scope.clone())));
        }

        let parser = Arguments::parser();
        let (verb, matches) = self.matches.subcommand().ok_or("there is no command")?;
        let flags: Vec<_> =
            parser.find_subcommand(verb).into_iter().flat_map(|it| it.get_arguments()).collect();
        make_way(
            &mut entries,
            &flags.iter().flat_map(|flag| as_entries(flag, matches)).collect::<Vec<_>>(),
        );
        // The file's time and reports are those of a check, and a profile's flags of those names
        // mean something else.
        let is_for_a_check = |flag: &str| {
            let is_report = crate::render::RENDERERS.iter().any(|it| it.flag == flag);
            verb == "profile" && (is_report || flag == "time")
        };
        entries.retain(|(it, _)| {
            flags.iter().any(|flag| flag.get_long() == Some(&it.flag)) && !is_for_a_check(&it.flag)
        });
        let (start, rest) = self.words.split_at(2);
        let words = start
            .iter()
            .cloned()
            .chain(entries.iter().filter_map(|it| it.0.word()))
            .chain(rest.iter().cloned());
        let arguments = parser
            .clone()
            .try_get_matches_from(words)
            .and_then(|it| Arguments::from_arg_matches(&it));
        let first_line = |error: clap::Error| {
            error.to_string().lines().next().unwrap_or_default().replace("error: ", "")
        };
        let command = arguments.map_err(first_line)?.command.ok_or("there is no command")?;
        Ok(Settled { command, entries, foreign_dimensions: Vec::new() })
    }

    /// The command for the only model that it is about. `None` is the embedded model.
    pub fn for_model(&self, path: Option<&Path>) -> Result<Settled, String> {
        Ok(self.for_each(&[path], false)?.remove(0))
    }

    /// The command for each of several models.
    pub fn for_models(&self, paths: &[PathBuf]) -> Result<Vec<Settled>, String> {
        self.for_each(&Vec::from_iter(paths.iter().map(|path| Some(&**path))), true)
    }

    /// A dimension that none of the models has is taken for a misspelling. One from the file may
    /// also be meant for a model of the file's that is not being checked now.
    fn for_each(&self, paths: &[Option<&Path>], are_many: bool) -> Result<Vec<Settled>, String> {
        let each = paths.iter().map(|path| self.held_against(*path, are_many));
        let mut each = each.collect::<Result<Vec<_>, _>>()?;
        let mut known = Vec::new();
        for position in 0..each.len() {
            for name in each[position].foreign_dimensions.clone() {
                let from_file = each[position].entry(("dim", Some(&name))).map(|it| it.1.clone());
                let (scope, key) = (from_file.clone().flatten(), (name.clone(), from_file.clone()));
                let mut checked = paths.iter().zip(&mut each);
                let is_used = known.contains(&key)
                    || checked
                        .any(|(path, it)| it.sets_dimension(&name) && is_within(*path, &scope))
                    || from_file.is_some() && self.may_be_for_another_model(&name, &scope, paths);
                if !is_used {
                    let why = format!("none of the models has a free dimension `{name}`");
                    return Err(each[position].blame(("dim", Some(&name)), &why));
                }
                known.push(key);
            }
        }
        Ok(each)
    }

    /// Whether a model of the file's, within `scope` and not among those `checked`, has the dimension
    /// or cannot be looked at.
    fn may_be_for_another_model(
        &self,
        name: &str,
        scope: &Scope,
        checked: &[Option<&Path>],
    ) -> bool {
        let listed = self.listed().and_then(|paths| self.models_in(&paths)).unwrap_or_default();
        let others = listed.iter().map(|path| Some(&**path));
        others.filter(|path| is_within(*path, scope) && !checked.contains(path)).any(|path| {
            self.held_against(path, true).map_or(true, |mut it| it.sets_dimension(name))
        })
    }

    /// Like [`Self::laid_over`], and held against the model. A dimension that the model does not
    /// have is dropped, if it was given for other models too.
    fn held_against(&self, path: Option<&Path>, is_one_of_many: bool) -> Result<Settled, String> {
        let mut settled = self.laid_over(path)?;
        if path.is_some_and(is_python) {
            settled.command.check_options().ok_or(
                "`profile` takes a model: for Python, call `leakproof.profile` in a test or a script",
            )?;
            return self.without_a_model(settled, "a Python file", is_one_of_many);
        } else if path.is_some_and(is_request_file) {
            return self.without_a_model(settled, "a server", is_one_of_many);
        }
        let options = settled.model_options().clone();
        options.validate(path).map_err(|(flag, why)| settled.blame(flag, &why))?;
        let from_file = |flag: &'static str| {
            settled.entries.iter().filter(move |(entry, _)| entry.flag == flag)
        };
        for (entry, _) in ["allow", "input", "inputs"].into_iter().flat_map(from_file) {
            if let Some(missing) = entry.text().filter(|path| !Path::new(path).exists()) {
                return Err(format!("{}: there is no {missing}", entry.place));
            }
        }
        let needs_a_look = from_file("only").chain(from_file("dim")).next().is_some()
            || is_one_of_many && !options.dims.is_empty();
        // If the model cannot be looked at, its check will say why.
        let Some(Ok(Ok(outline))) = needs_a_look.then(|| options.with_model(path, Look)) else {
            return Ok(settled);
        };
        for (entry, _) in from_file("only") {
            let names = entry.text().into_iter().flat_map(|names| names.split(','));
            names
                .map(|name| outline.find_operation(name))
                .collect::<Result<Vec<_>, _>>()
                .map_err(|why| format!("{}: {why}", entry.place))?;
        }
        let mut foreign = Vec::new();
        for (name, _) in options
            .dims
            .iter()
            .filter(|(name, _)| !outline.dimensions.contains(&sanitise_name(name)))
        {
            match from_file("dim").find(|(entry, _)| entry.key.as_ref() == Some(name)) {
                Some((entry, Some(own))) if own.is_file() => {
                    return Err(format!("{}: {}", entry.place, outline.lacks_dimension(name)));
                }
                None if !is_one_of_many => {}
                _ => foreign.push(name.clone()),
            }
        }
        settled.model_options().dims.retain(|(name, _)| !foreign.contains(name));
        Ok(Settled { foreign_dimensions: foreign, ..settled })
    }

    /// The command for a Python file or a server. What is said of models is dropped if it may be meant for
    /// others, and is otherwise refused.
    fn without_a_model(
        &self,
        mut settled: Settled,
        what: &str,
        is_one_of_many: bool,
    ) -> Result<Settled, String> {
        let options = settled.model_options();
        let ModelOptions { config, no_config, .. } = std::mem::take(options);
        (options.config, options.no_config) = (config, no_config);
        let of_models = ModelOptions::augment_args(clap::Command::new(""));
        let typed =
            self.matches.subcommand().map(|(_, matches)| matches).filter(|_| !is_one_of_many);
        let is_typed = |id: &str| {
            typed.is_some_and(|it| it.value_source(id) == Some(ValueSource::CommandLine))
        };
        let misplaced = of_models.get_arguments().filter(|flag| is_typed(flag.get_id().as_str()));
        let mut misplaced =
            misplaced.filter_map(|flag| flag.get_long()).filter(|it| !it.ends_with("config"));
        match misplaced.next() {
            Some(flag) => Err(format!("--{flag} is for a model, and not for {what}")),
            None => Ok(settled),
        }
    }
}

struct Look;

impl Task for Look {
    type Output = Result<Outline, String>;

    fn run<R: Runtime>(self, model: Model<R>) -> Self::Output {
        Check::new().outline_of(model)
    }
}

/// Takes out the entries that those of a later layer replace.
fn make_way(entries: &mut Vec<(Entry, Scope)>, later: &[Entry]) {
    let runtime =
        |entry: &Entry| entry.text().map(str::to_owned).filter(|_| entry.flag == "runtime");
    let (before, after) =
        (entries.iter().find_map(|it| runtime(&it.0)), later.iter().find_map(runtime));
    let changes_runtime = before.zip(after).is_some_and(|(before, after)| before != after);
    let has = |flag: &str| later.iter().any(|entry| entry.flag == flag);
    entries.retain(|(entry, _)| {
        // Requests settle every input and every dimension, so they go with neither.
        let clashes = match entry.flag.as_str() {
            "inputs" => has("input") || has("dim"),
            "input" | "dim" => has("inputs"),
            flag => changes_runtime && OF_A_RUNTIME.contains(&flag),
        };
        !clashes && !later.iter().any(|it| (&it.flag, &it.key) == (&entry.flag, &entry.key))
    });
}

/// What the command line or a variable gives for one flag.
fn as_entries(flag: &clap::Arg, matches: &ArgMatches) -> Vec<Entry> {
    let id = flag.get_id().as_str();
    let is_given =
        matches.value_source(id).is_some_and(|source| source != ValueSource::DefaultValue);
    let Some(name) = flag.get_long().filter(|_| is_given) else { return Vec::new() };
    let entry = |value: &std::ffi::OsStr| {
        let value = value.to_string_lossy().into_owned();
        let key = value.split_once('=').filter(|_| config::KEYED.contains(&name));
        Entry {
            flag: name.into(),
            key: key.map(|it| it.0.trim().into()),
            value: Setting::Word(value),
            place: String::new(),
        }
    };
    matches.get_raw(id).into_iter().flatten().map(entry).collect()
}
