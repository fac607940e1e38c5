//! Reads the text files that people keep, such as traces and reports, and writes them whole.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

const MOST_MEBIBYTES: u64 = 16;
#[cfg(feature = "cli")]
const MOST_MEBIBYTES_OF_A_REPORT: u64 = 1024;

/// The text, without a byte-order mark. UTF-16 is read too, since PowerShell writes it.
pub fn read(path: &Path) -> Result<String, String> {
    read_up_to(path, MOST_MEBIBYTES)
}

/// The same for a report, which may be far larger.
#[cfg(feature = "cli")]
pub fn read_report(path: &Path) -> Result<String, String> {
    read_up_to(path, MOST_MEBIBYTES_OF_A_REPORT)
}

fn read_up_to(path: &Path, mebibytes: u64) -> Result<String, String> {
    let (mut bytes, most) = (Vec::new(), mebibytes << 20);
    let read = File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > most {
        return Err(format!("it is larger than {mebibytes} MiB"));
    }
    // A byte-order mark overrides the encoding that is given here.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err("it is not UTF-8 text".into());
    }
    Ok(text.into_owned())
}

/// A file in `folder` that holds all of `text` on disk, and has yet to be given its name. Without
/// `permissions` it has those of any new file.
pub(crate) fn draft(
    folder: &Path,
    text: &str,
    permissions: Option<Permissions>,
) -> io::Result<NamedTempFile> {
    let usual = Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(usual).tempfile_in(folder)?;
    permissions.into_iter().try_for_each(|it| file.as_file().set_permissions(it))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// The number of the line that has the byte at `offset`.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// Every line, trimmed, whether it ends with LF, CRLF or CR.
pub(crate) fn all_lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).map(str::trim)
}

/// The lines that are neither blank nor a comment, each with its number.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(all_lines(text)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// For a repro. Never an existing folder: someone may have edited the program in it.
#[cfg(any(feature = "_built-in", feature = "ffi"))]
pub(crate) fn new_folder(parent: &Path, name: &str) -> io::Result<std::path::PathBuf> {
    std::fs::create_dir_all(parent)?;
    let mut folder = parent.join(name);
    for number in 2.. {
        match std::fs::create_dir(&folder) {
            Err(taken) if taken.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| folder),
        }
        folder = parent.join(format!("{name}-{number}"));
    }
    Err(io::ErrorKind::StorageFull.into())
}
