//! What a subject prints. It goes to a file, since a pipe would fill and libtest's capture would grow.

use std::fs::File;
use std::os::unix::fs::FileExt;

const LAST_BYTES: u64 = 16_384;
/// A longer line loses its middle. In a C++ template, a failed assertion names all its types.
const LONGEST_LINE: usize = 600;

/// The last lines in the file, if there are any.
pub(super) fn last_lines(file: &File, most: usize) -> Option<Vec<String>> {
    let length = file.metadata().ok()?.len();
    let mut tail = vec![0; length.min(LAST_BYTES) as usize];
    file.read_exact_at(&mut tail, length.saturating_sub(LAST_BYTES)).ok()?;
    let tail = String::from_utf8_lossy(&tail);
    // Indented lines are a backtrace, which would crowd out the message, or a C++ exception's text.
    let lines = tail.lines().map(|line| line.strip_prefix("  what():  ").unwrap_or(line));
    let mut lines: Vec<&str> = lines.filter(|line| line.starts_with(|c| c != ' ')).collect();
    lines.retain(|line| *line != "stack backtrace:" && !line.starts_with("note: "));
    lines.dedup();
    let last = &lines[lines.len().saturating_sub(most)..];
    (!last.is_empty()).then(|| last.iter().map(|line| abridge(line)).collect())
}

fn abridge(line: &str) -> String {
    if line.len() <= LONGEST_LINE {
        return line.to_owned();
    }
    let head = line.floor_char_boundary(LONGEST_LINE / 2);
    let tail = line.ceil_char_boundary(line.len() - LONGEST_LINE / 2);
    format!("{} ... {}", &line[..head], &line[tail..])
}
