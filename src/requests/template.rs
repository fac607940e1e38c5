//! Text with `{{...}}` in it: what each of those stands for, and the bytes that it comes to.

use std::collections::HashMap;
use std::os::unix::ffi::OsStringExt;
use std::time::SystemTime;

use super::blocks::Variables;
use super::reference::{Answers, Reference};
use super::{Line, Result, at};

/// Variables may use each other, so a short file could otherwise fill the machine.
const MOST_BYTES: usize = 256 << 20;
const MOST_EXPANSIONS: usize = 100_000;
const DEEPEST: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Text(Vec<u8>),
    Port,
    /// One of the request's arguments, as a number or as a UUID.
    Number(usize),
    Uuid(usize),
    Answer(Reference),
    /// It is kept apart from the text, so that no secret is written into a repro.
    Environment(String),
    UnixTime,
    IsoTime,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Template(pub Vec<Piece>);

/// A whole number that the search chooses. Both ends are included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Argument {
    pub name: String,
    pub low: i64,
    pub high: i64,
}

/// What one call puts into its templates.
pub(crate) struct Filling<'a> {
    pub port: u16,
    pub arguments: &'a [&'a str],
    pub answers: &'a Answers,
}

impl Template {
    pub fn fill(&self, Filling { port, arguments, answers }: &Filling<'_>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => bytes.extend(text),
                Piece::Port => bytes.extend(port.to_string().bytes()),
                Piece::Number(at) => bytes.extend(arguments[*at].bytes()),
                Piece::Uuid(at) => {
                    bytes.extend(format!("{UUID_START}{:0>12}", arguments[*at]).bytes())
                }
                Piece::Answer(reference) => {
                    bytes.extend(answers.get(reference).into_iter().flatten())
                }
                Piece::Environment(name) => {
                    bytes.extend(std::env::var_os(name).unwrap_or_default().into_vec())
                }
                Piece::UnixTime => {
                    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                    bytes.extend(now.as_secs().to_string().bytes())
                }
                Piece::IsoTime => {
                    let now = humantime::format_rfc3339_seconds(SystemTime::now());
                    bytes.extend(now.to_string().bytes())
                }
            }
        }
        bytes
    }

    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        self.0.iter().filter_map(|it| if let Piece::Answer(it) = it { Some(it) } else { None })
    }

    /// How many slashes it has.
    pub(super) fn depth(&self) -> usize {
        let texts =
            self.0.iter().filter_map(|it| if let Piece::Text(it) = it { Some(it) } else { None });
        texts.flatten().filter(|byte| **byte == b'/').count()
    }

    pub(super) fn push_text(&mut self, more: &[u8]) {
        match self.0.last_mut() {
            Some(Piece::Text(text)) => text.extend(more),
            _ if more.is_empty() => {}
            _ => self.0.push(Piece::Text(more.into())),
        }
    }

    fn append(&mut self, other: &Self) {
        for piece in &other.0 {
            match piece {
                Piece::Text(text) => self.push_text(text),
                other => self.0.push(other.clone()),
            }
        }
    }

    /// About as many bytes as it comes to.
    pub fn len(&self) -> usize {
        let len = |it: &Piece| if let Piece::Text(text) = it { text.len() } else { 0 };
        self.0.iter().map(|it| len(it) + size_of::<Piece>()).sum()
    }
}

/// A UUID is this and its argument, in twelve digits.
pub(crate) const UUID_START: &str = "00000000-0000-4000-8000-";

/// Makes the templates of one request.
pub(super) struct Expander<'a> {
    variables: &'a Variables<'a>,
    /// The name of each request.
    names: &'a [String],
    pub arguments: Vec<Argument>,
    /// A variable has one value in a request, however often it is used there.
    known: HashMap<String, Template>,
    /// The variables that are being expanded, outermost first.
    within: Vec<&'a str>,
    room: usize,
    expansions: usize,
}

impl<'a> Expander<'a> {
    pub fn new(variables: &'a Variables<'a>, names: &'a [String]) -> Self {
        let (arguments, known, within) = Default::default();
        Self { variables, names, arguments, known, within, room: MOST_BYTES, expansions: 0 }
    }

    /// Adds `text` to a template.
    pub fn expand(&mut self, (line, text): Line<'_>, into: &mut Template) -> Result<()> {
        let mut rest = text;
        while let Some(start) = rest.find("{{") {
            // In `{{{name}}}` the first brace is JSON's.
            let start = start + rest[start + 2..].bytes().take_while(|it| *it == b'{').count();
            let Some((inside, after)) = rest[start + 2..].split_once("}}") else { break };
            into.push_text(&rest.as_bytes()[..start]);
            let value = self.value_of((line, inside.trim()), &rest[..start])?;
            self.make_room(line, value.len())?;
            into.append(&value);
            rest = after;
        }
        into.push_text(rest.as_bytes());
        Ok(())
    }

    pub fn make_room(&mut self, line: usize, bytes: usize) -> Result<()> {
        self.expansions += 1;
        let left = self.room.checked_sub(bytes).filter(|_| self.expansions <= MOST_EXPANSIONS);
        let why = "the request is too large: it may have 256 MiB, and use variables 100,000 times";
        left.map(|left| self.room = left).ok_or_else(|| at(line, why))
    }

    /// `before` is the text that leads up to it.
    fn value_of(&mut self, (line, name): Line<'_>, before: &str) -> Result<Template> {
        let piece = if name == "port" {
            Piece::Port
        } else if let Some((name, definition)) = self.variables.get_key_value(name) {
            return self.variable(name, *definition);
        } else if name.starts_with('$') {
            self.built_in(name, before).map_err(|why| at(line, &why))?
        } else if let Some((request, part)) = name.split_once(".response.") {
            Piece::Answer(Reference::read(self.names, request, part).map_err(|why| at(line, &why))?)
        } else {
            let why = format!("`{name}` is not defined: add a line `@{name} = VALUE` to this file");
            return Err(at(line, &why));
        };
        Ok(Template(vec![piece]))
    }

    fn variable(&mut self, name: &'a str, definition: Line<'a>) -> Result<Template> {
        if self.within.contains(&name) || self.within.len() == DEEPEST {
            let why = format!("`{name}` is defined by itself, or over {DEEPEST} variables deep");
            return Err(at(definition.0, &why));
        }
        if !self.known.contains_key(name) {
            let mut value = Template::default();
            self.within.push(name);
            self.expand(definition, &mut value)?;
            self.within.pop();
            self.known.insert(name.into(), value);
        }
        Ok(self.known[name].clone())
    }

    fn built_in(&mut self, call: &str, before: &str) -> Result<Piece> {
        let words = call.split([' ', '\t', '(', ',', ')']).filter(|word| !word.is_empty());
        let variable = |name: &str| match std::env::var_os(name) {
            Some(_) => Ok(Piece::Environment(name.into())),
            None => Err(format!("the environment variable {name} is not set")),
        };
        match Vec::from_iter(words)[..] {
            ["$randomInt" | "$random.integer"] => Ok(Piece::Number(self.argument(before, 0, 999))),
            // As in editors, the upper end is left out.
            ["$randomInt" | "$random.integer", low, end] => match (low.parse(), end.parse::<i64>())
            {
                (Ok(low), Ok(end)) if low < end => {
                    Ok(Piece::Number(self.argument(before, low, end - 1)))
                }
                _ => Err(format!("`{call}` needs two whole numbers, the first below the second")),
            },
            ["$guid" | "$uuid" | "$random.uuid"] => {
                Ok(Piece::Uuid(self.argument(before, 0, 999_999_999_999)))
            }
            ["$timestamp"] => Ok(Piece::UnixTime),
            ["$isoTimestamp"] | ["$datetime", "iso8601"] => Ok(Piece::IsoTime),
            ["$processEnv", name] => variable(name),
            [word] if let Some(name) = word.strip_prefix("$env.") => variable(name),
            _ => Err(format!(
                "`{call}` is not known; there are `$randomInt LOW HIGH`, `$guid`, `$timestamp`, \
                 `$isoTimestamp` and `$processEnv NAME`"
            )),
        }
    }

    /// Adds one, which is named after its variable, or after the key that it is the value of.
    fn argument(&mut self, before: &str, low: i64, high: i64) -> usize {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let key = before.trim_end_matches([' ', '"', '[']).strip_suffix([':', '=']);
        let key =
            key.and_then(|it| it.trim_end_matches([' ', '"']).rsplit(|c| !is_plain(c)).next());
        let stem = key.or(self.within.last().copied()).filter(|it| !it.is_empty()).unwrap_or("n");
        let stem = stem.replace(|c| !is_plain(c), "_");
        let name =
            super::unused_name(&stem, |name| self.arguments.iter().any(|it| it.name == name));
        self.arguments.push(Argument { name, low, high });
        self.arguments.len() - 1
    }
}
