//! Where results go: text for people, and files.

use std::fmt::Write as _;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};

use super::{colour, exit_status};
use crate::inference::has_extension;
use crate::render::{RENDERERS, Tone, Toned};
use crate::report::{Outcome, Report, Results};

/// A flag whose own file name was forgotten takes the next word, which is often one of these.
const NEVER_REPORTS: [&str; 9] =
    ["onnx", "ort", "so", "tflite", "gguf", "npy", "npz", "toml", "trace"];

pub type Render<T> = fn(&T) -> String;

/// The reports that the command line asks for. Each renderer has a flag.
#[derive(Clone)]
pub struct ReportFiles(Vec<(PathBuf, Render<Results>)>);

impl Args for ReportFiles {
    fn augment_args(command: Command) -> Command {
        command.args(RENDERERS.iter().map(|renderer| {
            let flag = Arg::new(renderer.flag).long(renderer.flag).value_name("FILE|-");
            flag.value_parser(value_parser!(PathBuf)).help(renderer.help).help_heading("Reports")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ReportFiles {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = RENDERERS.iter().filter_map(|renderer| {
            Some((matches.get_one::<PathBuf>(renderer.flag)?.clone(), renderer.render))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|files| *self = files)
    }
}

/// The files that a `T` is to be written to.
pub struct Output<T = Results>(Vec<(PathBuf, Render<T>)>);

fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-")
}

impl<T> Output<T> {
    /// Fails now, and not after the search, if a file could not be written or is one that is `read`.
    pub fn new(files: Vec<(PathBuf, Render<T>)>, read: &[&PathBuf]) -> Result<Self, String> {
        for (path, _) in files.iter().filter(|(path, _)| !is_standard_output(path)) {
            let real = fs::canonicalize(path).ok();
            if real.is_some() && read.iter().any(|input| fs::canonicalize(input).ok() == real) {
                return Err(format!(
                    "{} is an input, and would be overwritten: give another path",
                    path.display()
                ));
            }
            if let Some(extension) = NEVER_REPORTS
                .into_iter()
                .find(|it| has_extension(path, it))
                .filter(|_| real.is_some())
            {
                return Err(format!(
                    "the report would overwrite the .{extension} file {}: give the report a file name of its own",
                    path.display()
                ));
            }
            test_file(path).map_err(|error| cannot_write(path, &error))?;
        }
        Ok(Self(files))
    }

    /// The text goes to standard error if a file goes to standard output. A reader that has gone,
    /// as `head` does, is no reason to lose the exit status.
    pub fn say_toned(&self, text: &Toned) {
        _ = match self.0.iter().any(|(path, _)| is_standard_output(path)) {
            true => colour::write(anstream::stderr(), text),
            false => colour::write(anstream::stdout(), text),
        };
    }

    pub fn say(&self, text: &str) {
        let mut plain = Toned::default();
        _ = plain.write_str(text);
        self.say_toned(&plain);
    }

    /// Says lines, of which only the first has the tone.
    pub fn say_headed(&self, tone: Tone, text: &str) {
        let mut headed = Toned::default();
        headed.headed(tone, text);
        self.say_toned(&headed);
    }

    /// Writes every file that it can, and then reports the first that it could not.
    pub fn finish(self, what: &T) -> Result<(), String> {
        let write = |(path, render): (PathBuf, Render<T>)| {
            let text = format!("{}\n", render(what).trim_end());
            match is_standard_output(&path) {
                true => io::stdout().write_all(text.as_bytes()),
                false => fs::write(&path, text),
            }
            .or_else(|error| match error.kind() {
                io::ErrorKind::BrokenPipe => Ok(()),
                _ => Err(cannot_write(&path, &error)),
            })
        };
        self.0.into_iter().map(write).collect::<Vec<_>>().into_iter().collect()
    }
}

impl Output {
    pub fn for_reports(files: &ReportFiles, read: &[&PathBuf]) -> Result<Self, String> {
        Self::new(files.0.clone(), read)
    }

    /// An error goes to standard error, and anything else is said.
    pub fn show(&self, report: &Report) {
        match report.outcome {
            Outcome::Error => _ = colour::write(anstream::stderr(), &report.toned()),
            _ => self.say_toned(&report.toned()),
        }
    }

    /// Returns the exit status.
    pub fn finish_reports(self, results: &Results) -> Result<u8, String> {
        self.finish(results).map(|()| exit_status(results.outcome()))
    }
}

fn test_file(path: &Path) -> io::Result<()> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    match fs::metadata(path) {
        // Opening a pipe to try it would end its reader's input.
        Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
        Ok(_) => fs::OpenOptions::new().append(true).open(path).map(drop),
        Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
            Err(io::ErrorKind::IsADirectory.into())
        }
        Err(_) => tempfile::tempfile_in(folder).map(drop),
    }
}

/// Whether a folder could be made, or written in. Nothing is left behind.
pub fn test_folder(folder: &Path) -> Result<(), String> {
    let existing = folder.ancestors().find(|above| above.exists()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(existing).map(drop).map_err(|error| cannot_write(folder, &error))
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    // tempfile adds the name that it made up, which would only puzzle.
    format!(
        "{} cannot be written: {}; give another path",
        path.display(),
        error.to_string().split(" at path ").next().unwrap_or_default()
    )
}
