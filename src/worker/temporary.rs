//! The worker's own temporary folder: what is in it, and putting it back between runs.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use super::folder;

/// The time of modification, in seconds, that an empty folder is given. The kernel replaces it when
/// anything is put there, so one `stat` shows that the folder is still empty.
const EMPTY_MARK: i64 = 1_000_000_000;

static ADOPTED: OnceLock<TemporaryFolder> = OnceLock::new();

pub(super) struct TemporaryFolder {
    path: PathBuf,
    /// What the code before the check left there, which every run must find again.
    original: BTreeMap<PathBuf, Version>,
}

/// Differs once a file has been written to or replaced. A folder changes with its entries, which
/// are compared one by one.
#[derive(PartialEq, Eq)]
struct Version {
    inode: u64,
    contents: Option<(u64, Option<SystemTime>)>,
}

impl Version {
    fn of(entry: &Metadata) -> Self {
        let contents = entry.is_file().then(|| (entry.len(), entry.modified().ok()));
        Self { inode: entry.ino(), contents }
    }
}

impl TemporaryFolder {
    /// Takes note of the folder as it is when the worker comes to its check.
    pub fn adopt(path: &Path) -> &'static Self {
        ADOPTED.get_or_init(|| {
            let mut original = BTreeMap::new();
            walk(path, &mut |path, entry| _ = original.insert(path.to_owned(), Version::of(entry)));
            let adopted = Self { path: path.to_owned(), original };
            adopted.mark_if_empty();
            adopted
        })
    }

    pub fn adopted() -> Option<&'static Self> {
        ADOPTED.get()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Visits every file, folder and link at any depth.
    pub fn for_each_entry(&self, mut visit: impl FnMut(&Path, &Metadata)) {
        if !self.is_marked() {
            walk(&self.path, &mut visit);
        }
    }

    /// Removes what a run left. Returns whether the folder is now as the first run found it.
    pub fn restore(&self) -> bool {
        if self.is_marked() {
            return true;
        }
        walk(&self.path, &mut |path, _| {
            if !self.original.contains_key(path)
                && let Ok(path) = CString::new(path.as_os_str().as_bytes())
            {
                folder::remove(&path);
            }
        });
        let mut left = BTreeMap::new();
        walk(&self.path, &mut |path, entry| _ = left.insert(path.to_owned(), Version::of(entry)));
        let is_restored = left == self.original && self.path.is_dir();
        if is_restored {
            self.mark_if_empty();
        }
        is_restored
    }

    fn mark_if_empty(&self) {
        if self.original.is_empty() {
            let mark = SystemTime::UNIX_EPOCH + Duration::from_secs(EMPTY_MARK as u64);
            _ = File::open(&self.path).and_then(|folder| folder.set_modified(mark));
        }
    }

    fn is_marked(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|folder| folder.mtime() == EMPTY_MARK)
    }
}

/// Visits a folder before its entries, and follows no link.
fn walk(top: &Path, visit: &mut dyn FnMut(&Path, &Metadata)) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
            visit(&path, &metadata);
            if metadata.is_dir() {
                folders.push(path);
            }
        }
    }
}
