//! Writes a report without destroying anything: not an input, another report, or a file of the
//! user's that a slip of the keyboard has named.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::render::Renderer;
use crate::text_file;

/// As many links as the kernel follows.
const MOST_LINKS: usize = 40;

/// A report that was asked for, and the path that its flag was given.
pub struct Destination<T: 'static> {
    pub renderer: &'static Renderer<T>,
    pub path: PathBuf,
}

/// What a path leads to. Two spellings of one file give the same value.
#[derive(PartialEq)]
enum Target {
    StandardOutput,
    /// A terminal or `/dev/null`, which any number of reports can share.
    Device,
    /// With its device and inode.
    Existing(u64, u64),
    New(PathBuf),
}

impl Target {
    fn of(path: &Path) -> Self {
        let id = |file: &Metadata| (file.dev(), file.ino());
        let standard_output =
            || io::stdout().as_fd().try_clone_to_owned().and_then(|it| File::from(it).metadata());
        match fs::metadata(path) {
            _ if path == Path::new("-") => Self::StandardOutput,
            Ok(file) if file.file_type().is_char_device() => Self::Device,
            Ok(file) if standard_output().is_ok_and(|it| id(&it) == id(&file)) => {
                Self::StandardOutput
            }
            Ok(file) => Self::Existing(file.dev(), file.ino()),
            Err(_) => Self::New(real_path(path).unwrap_or_else(|_| path.to_owned())),
        }
    }
}

impl<T> Destination<T> {
    pub fn is_standard_output(&self) -> bool {
        Target::of(&self.path) == Target::StandardOutput
    }

    /// Whether this and `other` are one file, or would be once they are written.
    pub fn is_at(&self, other: &Path) -> bool {
        let target = Target::of(&self.path);
        target != Target::Device && target == Target::of(other)
    }

    /// Fails if the report could not be written, or would replace what is not its own kind.
    pub fn vet(&self) -> Result<(), String> {
        if self.is_standard_output() {
            return Ok(());
        }
        self.refuse_other_contents()?;
        self.try_writing().map_err(|error| cannot_write(&self.path, &error))
    }

    /// A reader that has gone, as `head` does, is no reason to lose the exit status.
    pub fn write(&self, what: &T) -> Result<(), String> {
        // A check may take hours, in which a file can appear.
        self.vet()?;
        let text = format!("{}\n", (self.renderer.render)(what).trim_end());
        let written = match fs::metadata(&self.path) {
            _ if self.is_standard_output() => io::stdout().write_all(text.as_bytes()),
            Ok(file) if !holds_data(&file) => fs::write(&self.path, text),
            old => replace(&self.path, &text, old.ok().map(|old| old.permissions())),
        };
        written.or_else(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Ok(()),
            _ => Err(cannot_write(&self.path, &error)),
        })
    }

    fn refuse_other_contents(&self) -> Result<(), String> {
        let Renderer { flag, name, recognises, .. } = self.renderer;
        let is_replaceable = !fs::metadata(&self.path).is_ok_and(|file| holds_data(&file))
            || text_file::read_report(&self.path)
                .is_ok_and(|text| text.trim().is_empty() || recognises(&text));
        match is_replaceable {
            true => Ok(()),
            false => Err(format!(
                "--{flag} would overwrite {}, which is not {name}: give the report a file name of its own",
                self.path.display()
            )),
        }
    }

    /// Leaves nothing behind.
    fn try_writing(&self) -> io::Result<()> {
        let beside = || tempfile::tempfile_in(folder_of(&real_path(&self.path)?)).map(drop);
        match fs::metadata(&self.path) {
            // Opening a pipe to try it would end its reader's input.
            Ok(file) if !file.is_file() && !file.is_dir() => Ok(()),
            Ok(file) => {
                File::options().append(true).open(&self.path)?;
                if holds_data(&file) { beside() } else { Ok(()) }
            }
            Err(_) if self.path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                Err(io::ErrorKind::IsADirectory.into())
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => beside(),
            Err(error) => Err(error),
        }
    }
}

/// Anything else has nothing to lose, and is written where it is. That keeps a pipe a pipe, and
/// suits the empty file that a CI service mounts for a job's summary.
fn holds_data(file: &Metadata) -> bool {
    file.is_file() && file.len() > 0
}

/// Writes a new file beside the old one and renames it, so a failed write leaves the old one whole.
fn replace(path: &Path, text: &str, old: Option<Permissions>) -> io::Result<()> {
    let path = real_path(path)?;
    let file = text_file::draft(folder_of(&path), text, old)?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

/// The path without links. Unlike `fs::canonicalize`, it does not need the file to exist yet.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    let follow = |link: &PathBuf| Some(folder_of(link).join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), follow);
    let end = chain.take(MOST_LINKS).last().unwrap_or_default();
    let name = end.file_name().ok_or(io::ErrorKind::IsADirectory)?;
    Ok(fs::canonicalize(folder_of(&end))?.join(name))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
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
