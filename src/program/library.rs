//! The library that is preloaded. The command carries it, and writes it to the user's cache folder.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Empty where the C heap cannot be metered.
static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libleakproof.so"));

pub(super) fn path() -> Result<PathBuf, String> {
    if LIBRARY.is_empty() {
        return Err(
            "a program can be metered only by a build of leakproof for 64-bit Linux with glibc"
                .into(),
        );
    }
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache =
        cache.ok_or("there is no home folder for leakproof's library: set XDG_CACHE_HOME")?;
    // Each build has a folder of its own, since a watch by another may still be running.
    let mut hasher = DefaultHasher::new();
    LIBRARY.hash(&mut hasher);
    let folder = cache.join(format!("leakproof/{:016x}", hasher.finish()));
    let path = folder.join("libleakproof.so");
    if !fs::read(&path).is_ok_and(|bytes| bytes == LIBRARY) {
        write(&folder, &path).map_err(|why| {
            format!(
                "leakproof's library cannot be written to {} ({}): set XDG_CACHE_HOME to a folder of yours",
                folder.display(),
                why.kind()
            )
        })?;
    }
    Ok(path)
}

fn write(folder: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(LIBRARY)?;
    // A program may start children as another user.
    draft.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
    draft.persist(path).map(drop).map_err(|failed| failed.error)
}
