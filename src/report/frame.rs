//! One frame of a stack.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A place in the code. `Display` gives `function (file:line)`, or as much as is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Frame {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) library: Option<String>,
    pub(crate) offset: u64,
}

impl Frame {
    /// The demangled name, unless the library is stripped and exports no symbol that covers it.
    pub fn function(&self) -> Option<&str> {
        self.function.as_deref()
    }

    /// The source file, if there is debug information.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The line in that file.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    /// Whether it is a line of Python. Native code that has a source file also has a library.
    pub(crate) fn is_python(&self) -> bool {
        self.library.is_none() && self.file.is_some()
    }

    /// The positions of the user's own lines of Python, which are no package's and not the standard
    /// library's. If some are under the folder where the check ran, only those count.
    pub(crate) fn own_lines(stack: &[Self]) -> impl Iterator<Item = usize> {
        fn own_file(frame: &Frame) -> Option<&str> {
            frame.file().filter(|file| frame.is_python() && !Frame::is_installed_path(file))
        }
        let has_near = stack.iter().filter_map(own_file).any(|file| !file.starts_with(['/', '<']));
        let is_own = move |file: &str| !has_near || !file.starts_with(['/', '<']);
        (0..stack.len()).filter(move |at| own_file(&stack[*at]).is_some_and(is_own))
    }

    /// Whether a path begins with a folder that Python installs into, or is no file's at all.
    pub(crate) fn is_installed_path(path: &str) -> bool {
        let folder = path.split('/').next().unwrap_or_default();
        let version = folder.strip_prefix("python3.");
        ["site-packages", "dist-packages"].contains(&folder)
            || version.is_some_and(|minor| minor.parse::<u8>().is_ok())
            || path.starts_with("<frozen ")
    }

    pub(crate) fn place(&self) -> String {
        match (&self.file, self.line, &self.library) {
            (Some(file), Some(line), _) => format!("{file}:{line}"),
            (Some(file), None, _) => file.clone(),
            (None, _, Some(library)) => format!("{library}+{:#x}", self.offset),
            (None, _, None) => format!("{:#x}", self.offset),
        }
    }

    /// Code that is inlined twice has two addresses and one place.
    pub(crate) fn is_same_place(&self, other: &Self) -> bool {
        let by_line = self.line.is_some() && (&self.file, self.line) == (&other.file, other.line);
        let by_address =
            !self.is_python() && (&self.library, self.offset) == (&other.library, other.offset);
        self.function == other.function && (by_line || by_address)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.function().unwrap_or("?"), self.place())
    }
}
