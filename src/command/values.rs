//! The values of flags: reading them, and writing them back as a command line.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::arguments::{CheckOptions, ModelOptions, SearchOptions};
use crate::models::{Dim, Element, TensorInfo};
use crate::render::shell_word;
use crate::report::Shard;
use clap::ValueEnum;

pub fn parse_shard(text: &str) -> Result<Shard, String> {
    let numbers = text.split_once('/').and_then(|(i, n)| Some((i.parse().ok()?, n.parse().ok()?)));
    let shard = numbers.filter(|(index, of)| (1..=*of).contains(index));
    shard
        .map(|(index, of)| Shard { index, of })
        .ok_or("expected I/N with I from 1 to N, such as 2/3".into())
}

pub fn parse_dim(text: &str) -> Result<(String, RangeInclusive<usize>), String> {
    let usage = || "expected NAME=LO..HI, such as n=1..64".to_owned();
    let (name, range) = text
        .replace("..=", "..")
        .rsplit_once('=')
        .map(|(a, b)| (a.to_owned(), b.to_owned()))
        .ok_or_else(usage)?;
    let (low, high) = range.split_once("..").unwrap_or((&range, &range));
    let [low, high] = [low, high].map(|size| size.trim().parse::<usize>().map_err(|_| usage()));
    Ok((name.trim().to_owned(), low?..=high?))
}

pub fn parse_mebibytes(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| "expected a whole number of MiB, such as 1024 for 1 GiB".into())
}

/// Gives a share, such as 0.25 for `25%` or `25`.
pub fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or("expected a percentage, such as 25%".into())
}

pub fn parse_input(text: &str) -> Result<(String, PathBuf), String> {
    let (name, path) = text.split_once('=').ok_or("expected NAME=FILE.npy")?;
    Ok((name.to_owned(), path.into()))
}

pub fn parse_option(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

/// The text is kept, to be written back.
pub fn parse_shape(text: &str) -> Result<(String, TensorInfo), String> {
    use Element::{Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let usage = "expected NAME=TYPE[SIZE,..], such as 'x=f32[n,16]', with a type such as f32, i64, u8 or bool";
    let (name, rest) = text.rsplit_once('=').ok_or(usage)?;
    let (element, axes) =
        rest.trim().strip_suffix(']').and_then(|r| r.split_once('[')).ok_or(usage)?;
    let element = element.trim().replace("float", "f").replace("uint", "u").replace("int", "i");
    let mut known = [Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64].into_iter();
    let element =
        known.find(|known| format!("{known:?}").eq_ignore_ascii_case(&element)).ok_or(usage)?;
    let axis = |size: &str| match size.parse() {
        Ok(size) => Dim::Fixed(size),
        Err(_) if size == "?" || size == "-1" => Dim::Unknown,
        Err(_) => Dim::Free(size.to_owned()),
    };
    let shape = axes.split(',').map(str::trim).filter(|size| !size.is_empty()).map(axis).collect();
    Ok((text.to_owned(), TensorInfo::new(name.trim(), element, shape)))
}

/// A command line, without the program's name.
#[derive(Clone, Default)]
pub struct Words(pub Vec<OsString>);

impl Words {
    /// A path that is no flag's value, spelt so that it cannot be taken for a flag.
    pub fn path(mut self, path: Option<&Path>) -> Self {
        let has_dash = |path: &Path| path.as_os_str().as_encoded_bytes().starts_with(b"-");
        let spelt = |path| if has_dash(path) { Path::new(".").join(path) } else { path.to_owned() };
        self.0.extend(path.map(spelt).map(Into::into));
        self
    }

    pub fn flag<T: Into<OsString>>(
        mut self,
        name: &str,
        values: impl IntoIterator<Item = T>,
    ) -> Self {
        for value in values.into_iter().map(Into::<OsString>::into) {
            // As a word of its own, such a value would be taken for a flag.
            match value.as_encoded_bytes().starts_with(b"-") {
                true => self.0.push([name.into(), "=".into(), value].into_iter().collect()),
                false => self.0.extend([name.into(), value]),
            }
        }
        self
    }

    fn switch(mut self, name: &str, is_on: bool) -> Self {
        self.0.extend(is_on.then(|| name.into()));
        self
    }

    /// The model's flags, and those that say what is checked of it.
    pub fn checked(self, options: &CheckOptions) -> Self {
        self.model(&options.model)
            .flag("--only", Some(options.only.join(",")).filter(|names| !names.is_empty()))
            .flag("--max-retained", options.max_retained.map(|most| most.to_string()))
    }

    fn model(self, options: &ModelOptions) -> Self {
        fn name(value: impl ValueEnum) -> Option<String> {
            value.to_possible_value().map(|value| value.get_name().to_owned())
        }
        let dim = |(name, sizes): &(String, RangeInclusive<usize>)| {
            format!("{name}={}..{}", sizes.start(), sizes.end())
        };
        // What a given file said is among the flags, and another file must not be found in its place.
        self.switch("--no-config", options.no_config || options.config.is_some())
            .flag("--runtime", options.runtime.and_then(name))
            .flag("--library", &options.library)
            .flag("--extension", &options.extensions)
            .flag("--dim", options.dims.iter().map(dim))
            .flag(
                "--input",
                options.inputs.iter().map(|(name, at)| format!("{name}={}", at.display())),
            )
            .flag("--inputs", &options.requests)
            .flag("--option", options.options.iter().map(|(key, value)| format!("{key}={value}")))
            .flag("--shape", options.shapes.iter().map(|(text, _)| text))
            .flag("--allocator", options.allocator.and_then(name))
            .flag("--threads", options.threads.map(|threads| threads.to_string()))
            .switch("--no-arena", options.no_arena)
            .switch("--no-memory-pattern", options.no_memory_pattern)
    }

    /// All that decides what is searched, but the seed.
    pub fn search(self, options: &SearchOptions) -> Self {
        let time = |time| humantime::format_duration(time).to_string().replace(' ', "");
        self.flag("--cases", options.cases.map(|cases| cases.to_string()))
            .flag("--laps", options.laps.map(|laps| laps.to_string()))
            .flag("--time", options.time.map(time))
            .flag("--deadline", options.deadline.map(time))
            .flag("--call-timeout", options.call_timeout.map(time))
            .flag("--memory-limit", options.memory_limit.map(|limit| limit.to_string()))
            .flag("--allow", &options.allow)
    }

    /// For a shell, with a space before each word.
    pub fn text(&self) -> String {
        self.0.iter().map(|word| format!(" {}", shell_word(&word.to_string_lossy()))).collect()
    }
}
