//! What the user asked for: the command line, laid over `leakproof.toml`.

use std::ffi::OsString;
use std::fs::canonicalize;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{ArgMatches, FromArgMatches};

use super::arguments::{Arguments, CheckOptions, Command, ModelOptions};
use super::config::{self, Config, Entry};
use super::runtimes::Task;
use crate::Check;
use crate::inference::{Model, Outline, Runtime};
use crate::schema::sanitise_name;

/// The flags that mean something to one runtime only. They do not outlast a change of runtime.
const OF_A_RUNTIME: [&str; 7] =
    ["library", "option", "threads", "no-arena", "no-memory-pattern", "shape", "allocator"];

pub struct Given {
    words: Vec<OsString>,
    matches: ArgMatches,
    config: Option<Config>,
}

/// The command, as it is for one model.
pub struct Settled {
    command: Command,
    /// The entries of the file that went into it. Each says whether it is for this model alone.
    entries: Vec<(Entry, bool)>,
    /// The dimensions that were given for several models, and that this one does not have.
    pub foreign_dimensions: Vec<String>,
}

impl Settled {
    pub fn model_options(&mut self) -> &mut ModelOptions {
        self.command.model_options().expect("only a command about a model is settled")
    }

    pub fn check_options(&mut self) -> CheckOptions {
        self.command.check_options().expect("only a command that checks asks for these").clone()
    }

    /// Puts the place in the file before a message, if that is where the flag is from.
    pub fn blame(&self, (flag, key): (&str, Option<&str>), why: &str) -> String {
        let is_it = |entry: &&Entry| {
            let named = entry.key.as_deref().or(entry.value.as_deref());
            entry.flag == flag && key.is_none_or(|key| named == Some(key))
        };
        let entry = self.entries.iter().map(|(entry, _)| entry).find(is_it);
        entry.map_or_else(|| why.to_owned(), |entry| format!("{}: {why}", entry.place))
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
        let usual =
            Some(Path::new(config::FILE_NAME)).filter(|it| !options.no_config && it.exists());
        self.config = options.config.as_deref().or(usual).map(Config::read).transpose()?;
        Ok(())
    }

    pub fn has_config(&self) -> bool {
        self.config.is_some()
    }

    /// The models and folders that have a section in the file.
    pub fn listed_models(&self) -> Result<Vec<PathBuf>, String> {
        let sections = self.config.iter().flat_map(|config| &config.sections);
        let path = |section: &config::Section| match section.path.exists() {
            true => Ok(section.path.clone()),
            false => Err(format!("{}: there is no {}", section.place, section.path.display())),
        };
        sections.map(path).collect()
    }

    /// The command with the defaults, and with the sections of this model or folder and of the
    /// folders above it. Flags and variables win over those, and an inner section over an outer.
    pub fn laid_over(&self, path: Option<&Path>) -> Result<Settled, String> {
        let real = path.and_then(|path| canonicalize(path).ok());
        let sections = self.config.iter().flat_map(|config| &config.sections);
        let mut sections: Vec<_> = sections
            .filter_map(|it| Some((canonicalize(&it.path).ok()?, &it.entries)))
            .filter(|(above, _)| real.as_ref().is_some_and(|real| real.starts_with(above)))
            .collect();
        sections.sort_by_key(|(above, _)| above.components().count());
        let defaults = self.config.iter().map(|config| (&config.defaults, false));
        let mut entries: Vec<(Entry, bool)> = Vec::new();
        for (layer, is_own) in
            defaults.chain(sections.iter().map(|(above, it)| (*it, above.is_file())))
        {
            make_way(&mut entries, layer);
            entries.extend(layer.iter().map(|entry| (entry.clone(), is_own)));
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

    /// Like [`Self::laid_over`], and held against the model. A dimension that the model does not
    /// have is dropped, if it was given for other models too.
    pub fn for_model(&self, path: Option<&Path>, is_one_of_many: bool) -> Result<Settled, String> {
        let mut settled = self.laid_over(path)?;
        let options = settled.model_options().clone();
        options.validate(path).map_err(|(flag, why)| settled.blame(flag, &why))?;
        let from_file = |flag: &'static str| {
            settled.entries.iter().filter(move |(entry, _)| entry.flag == flag)
        };
        for (entry, _) in ["allow", "input", "inputs"].into_iter().flat_map(from_file) {
            if let Some(missing) = entry.value.as_ref().filter(|path| !Path::new(path).exists()) {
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
            let names = entry.value.iter().flat_map(|names| names.split(','));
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
                Some((entry, true)) => {
                    return Err(format!("{}: {}", entry.place, outline.lacks_dimension(name)));
                }
                None if !is_one_of_many => {}
                _ => foreign.push(name.clone()),
            }
        }
        settled.model_options().dims.retain(|(name, _)| !foreign.contains(name));
        Ok(Settled { foreign_dimensions: foreign, ..settled })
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
fn make_way(entries: &mut Vec<(Entry, bool)>, later: &[Entry]) {
    let runtime = |entry: &Entry| entry.value.clone().filter(|_| entry.flag == "runtime");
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
            value: Some(value),
            place: String::new(),
        }
    };
    matches.get_raw(id).into_iter().flatten().map(entry).collect()
}
