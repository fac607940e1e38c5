//! Where results go: text for people, and JSON.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use leakproof::Report;

const FORMAT: u32 = 1;

pub enum Output {
    Text,
    TextAndFile(PathBuf),
    /// The text goes to standard error.
    Json,
}

impl Output {
    /// Fails now, and not after the search, if the JSON could not be written.
    pub fn new(json: Option<&Path>) -> Result<Self, String> {
        let Some(path) = json else { return Ok(Self::Text) };
        if path == Path::new("-") {
            return Ok(Self::Json);
        }
        let folder =
            path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let tested = match fs::metadata(path) {
            // Opening a pipe to try it would end its reader's input.
            Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
            Ok(_) => fs::OpenOptions::new().append(true).open(path).map(drop),
            Err(_) => tempfile::tempfile_in(folder).map(drop),
        };
        tested
            .map(|()| Self::TextAndFile(path.to_owned()))
            .map_err(|error| cannot_write(path, &error))
    }

    /// A reader that has gone, as `head` does, is no reason to lose the exit status.
    pub fn say(&self, text: &str) {
        _ = match self {
            Self::Json => io::stderr().write_all(text.as_bytes()),
            _ => io::stdout().write_all(text.as_bytes()),
        };
    }

    pub fn finish(self, json: &str) -> Result<(), String> {
        let json = format!("{json}\n");
        match self {
            Self::Text => Ok(()),
            Self::TextAndFile(path) => {
                fs::write(&path, json).map_err(|error| cannot_write(&path, &error))
            }
            Self::Json => match io::stdout().write_all(json.as_bytes()) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    Err(cannot_write(Path::new("standard output"), &error))
                }
                _ => Ok(()),
            },
        }
    }
}

pub fn results(reports: &[Report]) -> String {
    let results: Vec<String> = reports.iter().map(Report::to_json).collect();
    format!("{{\"format\": {FORMAT}, \"results\": [{}]}}", results.join(", "))
}

/// Whether a folder could be made, or written in. Nothing is left behind.
pub fn test_folder(folder: &Path) -> Result<(), String> {
    let existing = folder.ancestors().find(|above| above.exists()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(existing).map(drop).map_err(|error| cannot_write(folder, &error))
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    // tempfile adds the name that it made up, which would only puzzle.
    format!(
        "{} cannot be written: {}",
        path.display(),
        error.to_string().split(" at path ").next().unwrap_or_default()
    )
}
