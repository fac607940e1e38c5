//! Finds debug information that was moved to a file of its own, in the places where GDB looks.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::{Object, ReadCache};

pub(super) struct Places {
    /// The folder that distributions install debug files in.
    system: PathBuf,
    /// The folder that debuginfod's client keeps its downloads in. Nothing is ever downloaded here.
    downloads: Option<PathBuf>,
}

pub(super) fn usual_places() -> Places {
    let folder = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let caches = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    let downloads =
        folder("DEBUGINFOD_CACHE_PATH").or_else(|| Some(caches()?.join("debuginfod_client")));
    Places { system: "/usr/lib/debug".into(), downloads }
}

/// What a file says about its debug information.
struct Links {
    has_lines: bool,
    build_id: Option<Vec<u8>>,
    /// From `.gnu_debuglink`: the debug file's name and checksum.
    debug_link: Option<(PathBuf, u32)>,
    /// From `.gnu_debugaltlink`: the path and build id of what `dwz` moved to a common file.
    supplement: Option<(PathBuf, Vec<u8>)>,
}

fn links(path: &Path) -> Option<Links> {
    let file = ReadCache::new(File::open(path).ok()?);
    let object = object::File::parse(&file).ok()?;
    let to_path = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
    let supplement = object.gnu_debugaltlink().ok().flatten();
    Some(Links {
        has_lines: object.has_debug_symbols(),
        build_id: object.build_id().ok().flatten().map(<[u8]>::to_vec),
        debug_link: object.gnu_debuglink().ok().flatten().map(|(name, sum)| (to_path(name), sum)),
        supplement: supplement.map(|(name, id)| (to_path(name), id.to_vec())),
    })
}

fn has_build_id(path: &Path, id: &[u8]) -> bool {
    links(path).is_some_and(|links| links.build_id.as_deref() == Some(id))
}

/// The debug file of a module that has no lines of its own. One from another build is passed over,
/// since its lines would be wrong.
pub(super) fn find(path: &Path, contents: &Path, places: &Places) -> Option<PathBuf> {
    let own = links(contents).filter(|own| !own.has_lines)?;
    let by_id = own.build_id.as_deref().and_then(|id| find_by_build_id(id, places));
    by_id.or_else(|| {
        let (name, checksum) = own.debug_link?;
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let beside = path.parent()?;
        let mirrored = places.system.join(beside.strip_prefix("/").unwrap_or(beside));
        let is_ours = |file: &PathBuf| match &own.build_id {
            Some(id) => has_build_id(file, id),
            None => fs::read(file).is_ok_and(|bytes| crc32(&bytes) == checksum),
        };
        let files = [beside.to_owned(), beside.join(".debug"), mirrored].map(|it| it.join(&name));
        files.into_iter().filter(|file| *file != path).find(is_ours)
    })
}

fn find_by_build_id(id: &[u8], places: &Places) -> Option<PathBuf> {
    let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (first, rest) = digits.split_at_checked(2)?;
    let installed = places.system.join(format!(".build-id/{first}/{rest}.debug"));
    let downloaded = places.downloads.as_ref().map(|it| it.join(&digits).join("debuginfo"));
    [installed].into_iter().chain(downloaded).find(|file| has_build_id(file, id))
}

/// The file that holds the part of `debug_file` that it has in common with others.
pub(super) fn supplement(debug_file: &Path) -> Option<PathBuf> {
    let (name, id) = links(debug_file)?.supplement?;
    let named = fs::canonicalize(debug_file).ok()?.parent()?.join(name);
    has_build_id(&named, &id).then_some(named).or_else(|| find_by_build_id(&id, &usual_places()))
}

/// The checksum that `.gnu_debuglink` has, which is also zlib's.
fn crc32(bytes: &[u8]) -> u32 {
    let shift = |sum: u32, _| (sum >> 1) ^ if sum & 1 == 1 { 0xedb8_8320 } else { 0 };
    let table: [u32; 256] = std::array::from_fn(|byte| (0..8).fold(byte as u32, shift));
    !bytes.iter().fold(!0, |sum, byte| table[usize::from(sum as u8 ^ byte)] ^ (sum >> 8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installed_debug_file_is_found_by_its_build_id_alone() {
        let (system, program) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
        let places = Places { system: system.path().into(), downloads: None };
        let install = |id: &[u8]| {
            let rest: String = id[1..].iter().map(|byte| format!("{byte:02x}")).collect();
            let file = system.path().join(format!(".build-id/{:02x}/{rest}.debug", id[0]));
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::os::unix::fs::symlink(&program, &file).unwrap();
            file
        };
        let id = links(&program).unwrap().build_id.unwrap();
        assert_eq!(find_by_build_id(&id, &places), None);
        let installed = install(&id);
        assert_eq!(find_by_build_id(&id, &places), Some(installed));
        install(b"another build");
        assert_eq!(find_by_build_id(b"another build", &places), None);
    }
}
