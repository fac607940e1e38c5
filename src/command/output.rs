//! Where results go: text for people, and files.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};

use super::destination::{Destination, test_folder};
use super::{colour, exit_status};
use crate::render::{RENDERERS, Renderer, Tone, Toned};
use crate::report::{Outcome, Report, Results};
use crate::subject::is_worker;

/// The reports that the command line asks for. Each renderer has a flag.
#[derive(Clone)]
pub struct ReportFiles(Vec<(&'static Renderer, PathBuf)>);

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
            Some((renderer, matches.get_one::<PathBuf>(renderer.flag)?.clone()))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|files| *self = files)
    }
}

/// The files that a `T` is to be written to.
pub struct Output<T: 'static = Results>(Vec<Destination<T>>);

impl<T> Output<T> {
    /// Fails now, and not after the search, if a file could not be written or would destroy
    /// something. `read` is the files that the command reads.
    pub fn new(files: Vec<Destination<T>>, read: &[&Path]) -> Result<Self, String> {
        // A worker writes no report, and its standard output is not that of the command.
        if is_worker() {
            return Ok(Self(Vec::new()));
        }
        for (position, file) in files.iter().enumerate() {
            if read.iter().any(|input| file.is_at(input)) {
                return Err(format!(
                    "{} is an input, and would be overwritten: give --{} another path",
                    file.path.display(),
                    file.renderer.flag
                ));
            }
            if let Some(other) = files[..position].iter().find(|other| other.is_at(&file.path)) {
                return Err(shared(other, file.renderer.flag));
            }
            file.vet()?;
        }
        Ok(Self(files))
    }

    /// The same for the folder of repros.
    pub fn vet_repros(&self, folder: &Path) -> Result<(), String> {
        let in_the_way = |file: &&Destination<T>| folder.ancestors().any(|it| file.is_at(it));
        self.0
            .iter()
            .find(in_the_way)
            .map_or_else(|| test_folder(folder), |it| Err(shared(it, "repro")))
    }

    pub fn takes_standard_output(&self) -> bool {
        self.0.iter().any(Destination::is_standard_output)
    }

    /// The text goes to standard error if a file goes to standard output. A reader that has gone,
    /// as `head` does, is no reason to lose the exit status.
    pub fn say_toned(&self, text: &Toned) {
        _ = match self.takes_standard_output() {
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
        self.0.iter().map(|file| file.write(what)).collect::<Vec<_>>().into_iter().collect()
    }
}

fn shared<T>(file: &Destination<T>, other_flag: &str) -> String {
    let place = match file.is_standard_output() {
        true => "standard output".into(),
        false => file.path.display().to_string(),
    };
    format!(
        "--{} and --{other_flag} would both write to {place}: give each a path of its own",
        file.renderer.flag
    )
}

impl Output {
    pub fn for_reports(files: &ReportFiles, read: &[&Path]) -> Result<Self, String> {
        let each = files.0.iter().cloned().map(|(renderer, path)| Destination { renderer, path });
        Self::new(each.collect(), read)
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
