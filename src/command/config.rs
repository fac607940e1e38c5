//! Reads `leakproof.toml`. Its keys are the flags of `check`, so each value becomes a word of a
//! command line, and is judged by the same parser.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::{ArgMatches, FromArgMatches};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::arguments::{Arguments, Command};
use crate::render::RENDERERS;
use crate::text_file;

const FILE_NAME: &str = "leakproof.toml";
const FORMAT: &str = "1";

/// The flags that are given once for each of several keys, as in `--dim batch=1..8`.
pub const KEYED: [&str; 4] = ["dim", "input", "option", "shape"];
/// The flags whose values are paths, besides those of the reports.
const PATHS: [&str; 6] = ["allow", "extension", "input", "inputs", "library", "repro"];
const ONLY_FLAGS: [&str; 4] = ["config", "no-config", "shard", "help"];

pub struct Config {
    pub path: PathBuf,
    pub defaults: Vec<Entry>,
    pub sections: Vec<Section>,
}

/// The settings of one model, or of the models in a folder.
pub struct Section {
    pub path: PathBuf,
    pub entries: Vec<Entry>,
}

/// One flag, with one value.
#[derive(Clone)]
pub struct Entry {
    /// The flag's name, without its dashes.
    pub flag: String,
    /// For the flags in [`KEYED`].
    pub key: Option<String>,
    pub value: Setting,
    /// Such as `leakproof.toml, line 3`, to begin a message.
    pub place: String,
}

#[derive(Clone)]
pub enum Setting {
    Switch(bool),
    /// What would follow the flag, or its key, on a command line.
    Word(String),
}

impl Entry {
    /// `None` for a switch.
    pub fn text(&self) -> Option<&str> {
        if let Setting::Word(text) = &self.value { Some(text) } else { None }
    }

    /// As a word of a command line. A switch that is turned off has none.
    pub fn word(&self) -> Option<OsString> {
        let key = self.key.as_ref().map(|key| format!("{key}=")).unwrap_or_default();
        match &self.value {
            Setting::Switch(is_on) => is_on.then(|| format!("--{}", self.flag).into()),
            Setting::Word(value) => Some(format!("--{}={key}{value}", self.flag).into()),
        }
    }
}

impl Config {
    /// The path of the file in the current folder, or else in the nearest one above it.
    pub fn find() -> Result<Option<PathBuf>, String> {
        let here = std::env::current_dir()
            .map_err(|why| format!("the current folder cannot be read: {why}"))?;
        let folders = (0..here.ancestors().count()).map(|up| PathBuf::from("../".repeat(up)));
        let mut found = folders.filter_map(|folder| {
            let path = folder.join(FILE_NAME);
            Some((path.symlink_metadata().ok()?.uid(), path))
        });
        let Some((owner, path)) = found.next() else { return Ok(None) };
        // The file can name a library to run, and anyone may have put one in a folder such as /tmp.
        let is_trusted = [0, rustix::process::geteuid().as_raw()].contains(&owner)
            || here.metadata().is_ok_and(|here| here.uid() == owner);
        match is_trusted || path == Path::new(FILE_NAME) {
            true => Ok(Some(path)),
            false => Err(format!(
                "{} belongs to another user: name it with --config if you trust it, or pass --no-config",
                path.display()
            )),
        }
    }

    pub fn read(path: &Path) -> Result<Self, String> {
        let text = text_file::read(path)
            .map_err(|why| format!("{} cannot be read: {why}", path.display()))?;
        Reader { path, text: &text, parser: Arguments::parser() }.config()
    }
}

type Key<'a> = Spanned<DeString<'a>>;
type Value<'a> = Spanned<DeValue<'a>>;

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    parser: clap::Command,
}

impl Reader<'_> {
    fn place(&self, offset: usize) -> String {
        format!("{}, line {}", self.path.display(), text_file::line_at(self.text, offset))
    }

    fn refuse<T>(&self, key: &Key<'_>, why: &str) -> Result<T, String> {
        Err(format!("{}: {why}", self.place(key.span().start)))
    }

    /// A path in the file starts from the file's folder.
    fn resolve(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    fn config(&self) -> Result<Config, String> {
        let table = DeTable::parse(self.text).map_err(|error| {
            let place = self.place(error.span().map_or(0, |span| span.start));
            format!("{place}: {}", error.message().trim().replace('\n', ": "))
        })?;
        let mut config =
            Config { path: self.path.into(), defaults: Vec::new(), sections: Vec::new() };
        let mut top = in_order(table.get_ref());
        top.sort_by_key(|(key, _)| key.get_ref() != "format");
        for (key, value) in top {
            match (&**key.get_ref(), value.get_ref()) {
                ("format", DeValue::Integer(number)) if number.as_str() == FORMAT => {}
                ("format", DeValue::Integer(number))
                    if number.as_str().parse().is_ok_and(|it: u64| it > 1) =>
                {
                    let why = format!(
                        "this leakproof reads only `format = {FORMAT}`: upgrade it for a later one"
                    );
                    return self.refuse(key, &why);
                }
                ("format", _) => {
                    return self.refuse(
                        key,
                        &format!("expected `format = {FORMAT}`, a number without quotes"),
                    );
                }
                ("defaults", DeValue::Table(table)) => {
                    config.defaults.extend(self.entries(table, true)?)
                }
                ("models", DeValue::Table(models)) => {
                    let sections =
                        in_order(models).into_iter().map(|(path, it)| self.section(path, it));
                    config.sections = sections.collect::<Result<_, _>>()?;
                }
                ("models", _) => return self.refuse(key, SECTION),
                _ => config.defaults.extend(self.entry(key, value, true)?),
            }
        }
        Ok(config)
    }

    fn section(&self, path: &Key<'_>, value: &Value<'_>) -> Result<Section, String> {
        let DeValue::Table(table) = value.get_ref() else { return self.refuse(path, SECTION) };
        let section =
            Section { entries: self.entries(table, false)?, path: self.resolve(path.get_ref()) };
        // A misspelt name would leave the real model without its limits.
        match section.path.exists() {
            true => Ok(section),
            false => self.refuse(path, &format!("there is no {}", section.path.display())),
        }
    }

    fn entries(&self, table: &DeTable<'_>, are_defaults: bool) -> Result<Vec<Entry>, String> {
        let each =
            in_order(table).into_iter().map(|(key, value)| self.entry(key, value, are_defaults));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn entry(
        &self,
        key: &Key<'_>,
        value: &Value<'_>,
        is_default: bool,
    ) -> Result<Vec<Entry>, String> {
        let check =
            self.parser.find_subcommand("check").into_iter().flat_map(|it| it.get_arguments());
        let flags: Vec<_> = check
            .filter_map(|it| Some((it.get_long()?, it.get_action().takes_values())))
            .filter(|it| !ONLY_FLAGS.contains(&it.0))
            .collect();
        let name = key.get_ref().replace('_', "-");
        let is_plural = |flag: &str| KEYED.contains(&flag) && name.strip_suffix('s') == Some(flag);
        let found = flags
            .iter()
            .find(|it| it.0 == name)
            .or_else(|| flags.iter().find(|it| is_plural(it.0)));
        let Some(&(flag, takes_a_value)) = found else {
            let names: Vec<&str> = flags.iter().map(|it| it.0).collect();
            let advice = match value.get_ref() {
                DeValue::Table(_) => SECTION.to_owned(),
                _ => format!("the keys are {}", names.join(", ")),
            };
            return self.refuse(key, &format!("there is no key `{}`; {advice}", key.get_ref()));
        };
        let is_report = RENDERERS.iter().any(|renderer| renderer.flag == flag);
        if !is_default && (is_report || flag == "jobs") {
            return self
                .refuse(key, &format!("`{flag}` is for the whole run: put it under [defaults]"));
        }
        let mut entries = Vec::new();
        for (inner_key, text, offset) in leaves(None, value) {
            let place = self.place(offset);
            let (inner_key, text) = match (inner_key, text) {
                // A list holds what the flag takes, as in `dim = ["n=1..8"]`.
                (None, Some(text)) if KEYED.contains(&flag) && text.contains('=') => text
                    .split_once('=')
                    .map(|(key, value)| (Some(key.trim().to_owned()), value.trim().to_owned()))
                    .unwrap_or_default(),
                (inner_key, Some(text))
                    if inner_key.is_some() == KEYED.contains(&flag) && !text.is_empty() =>
                {
                    (inner_key, text)
                }
                _ if KEYED.contains(&flag) => {
                    return Err(format!("{place}: expected `{flag}.NAME = VALUE`"));
                }
                _ => return Err(format!("{place}: expected one value for `{flag}`")),
            };
            let value = match (takes_a_value, text.as_str()) {
                (false, "true") => Setting::Switch(true),
                (false, "false") => Setting::Switch(false),
                (false, _) => return Err(format!("{place}: `{flag}` is true or false")),
                (true, path) if path != "-" && (is_report || PATHS.contains(&flag)) => {
                    Setting::Word(self.resolve(path).display().to_string())
                }
                (true, _) => Setting::Word(text),
            };
            entries.push(Entry { flag: flag.to_owned(), key: inner_key, value, place });
            self.judge(&entries)?;
        }
        Ok(entries)
    }

    /// Has the parser of the command line read the entries of one key. The last one is new.
    fn judge(&self, entries: &[Entry]) -> Result<(), String> {
        let (words, last) = (entries.iter().filter_map(Entry::word), &entries[entries.len() - 1]);
        let line = ["leakproof", "check"].map(OsString::from).into_iter().chain(words);
        let why = match self.parser.clone().try_get_matches_from(line) {
            Err(error) => {
                let text = error.to_string();
                let lines = text.lines().map(str::trim).take_while(|line| !line.is_empty());
                lines.collect::<Vec<_>>().join(" ").trim_start_matches("error: ").to_owned()
            }
            Ok(matches) if has_a_reversed_range(&matches) => "the range is reversed".into(),
            Ok(_) => return Ok(()),
        };
        Err(format!("{}: {why}", last.place))
    }
}

const SECTION: &str = "a model's section is [models.\"PATH\"], with the path in quotes";

fn has_a_reversed_range(matches: &ArgMatches) -> bool {
    let mut command = Arguments::from_arg_matches(matches).ok().and_then(|it| it.command);
    let options = command.as_mut().and_then(Command::model_options);
    options.is_some_and(|it| it.dims.iter().any(|(_, range)| range.is_empty()))
}

fn in_order<'a, 'i>(table: &'a DeTable<'i>) -> Vec<(&'a Key<'i>, &'a Value<'i>)> {
    let mut pairs: Vec<_> = table.iter().collect();
    pairs.sort_by_key(|(key, _)| key.span().start);
    pairs
}

/// Each plain value inside this one as text, with its dotted key and its offset in the file.
fn leaves(key: Option<String>, value: &Value<'_>) -> Vec<(Option<String>, Option<String>, usize)> {
    let text = match value.get_ref() {
        DeValue::Table(table) => {
            let inner = in_order(table).into_iter().flat_map(|(name, value)| {
                let outer = key.as_ref().map(|key| format!("{key}.")).unwrap_or_default();
                leaves(Some(format!("{outer}{}", name.get_ref())), value)
            });
            return inner.collect();
        }
        DeValue::Array(items) if key.is_none() => {
            return items.iter().flat_map(|it| leaves(None, it)).collect();
        }
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(number.to_string()),
        DeValue::Float(number) => Some(number.to_string()),
        DeValue::Boolean(truth) => Some(truth.to_string()),
        DeValue::Array(_) | DeValue::Datetime(_) => None,
    };
    vec![(key, text, value.span().start)]
}
