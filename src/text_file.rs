//! Reads the small text files that people edit: traces and allow files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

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
