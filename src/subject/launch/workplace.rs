//! The temporary folder that the parent makes for each worker.

use std::fs::{File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

/// The keeper removes the folder. Dropping this does too, in case the keeper was killed.
pub(super) struct Workplace(TempDir);

impl Workplace {
    /// Also returns a file without a name, for the worker's standard error.
    pub fn create() -> io::Result<(Self, File)> {
        let within = std::env::temp_dir();
        // An empty `TMPDIR` is taken as unset.
        let within = if within.as_os_str().is_empty() { "/tmp".into() } else { within };
        Self::create_in(&within).map_err(|error| {
            let why = match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "is full".to_owned(),
                kind => format!("cannot be written to ({kind})"),
            };
            let folder = within.display();
            let text = format!("the temporary folder {folder} {why}: set TMPDIR to one with room");
            io::Error::new(error.kind(), text)
        })
    }

    fn create_in(within: &Path) -> io::Result<(Self, File)> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("leakproof-").permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir_in(std::path::absolute(within)?)?;
        let mut errors = tempfile::tempfile_in(within)?;
        // A full disk may still take empty files. The subject would then be blamed for failing.
        errors.write_all(&[0; 4096])?;
        errors.set_len(0)?;
        errors.rewind()?;
        Ok((Self(folder), errors))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}
