//! Why a process cannot be metered, or cannot be scanned.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, FileKind, Object, ReadCache};
use rustix::process::{getgid, getuid};

use crate::agent::protocol::VARIABLE;

/// What keeps the loader from preloading a library into this executable, if something does.
pub(crate) fn in_file(path: &Path) -> Option<String> {
    let (file, name) = (fs::metadata(path).ok().filter(|it| it.is_file())?, path.display());
    let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != getuid().as_raw();
    let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != getgid().as_raw();
    if changes_user || changes_group {
        let bit = if changes_user { "setuid" } else { "setgid" };
        return Some(format!(
            "{name} is {bit}, so no library is preloaded into it; run a plain copy"
        ));
    }
    let bytes = &ReadCache::new(File::open(path).ok()?);
    if FileKind::parse(bytes).ok()? == FileKind::Elf32 {
        return Some(format!("{name} is a 32-bit program"));
    }
    let header = FileHeader64::<Endianness>::parse(bytes).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, bytes).ok()?;
    let has_loader = segments.iter().any(|segment| segment.p_type(endian) == PT_INTERP);
    let is_loader = path.file_name()?.as_encoded_bytes().starts_with(b"ld-");
    (!has_loader && !is_loader).then(|| {
        format!("{name} is statically linked, so no library can be preloaded; link it dynamically")
    })
}

/// The same for a process that has no agent. `None` if it may only be slow to start.
pub(crate) fn in_process(pid: u32) -> Option<String> {
    let without_the_library = || {
        let environment = procfs::process::Process::new(pid as i32).ok()?.environ().ok()?;
        let lacks = |name: &&str| !environment.contains_key(std::ffi::OsStr::new(name));
        let lacking = ["LD_PRELOAD", VARIABLE].into_iter().find(lacks)?;
        Some(format!("it was started without the variable {lacking}, which must be passed on"))
    };
    in_file(&fs::read_link(format!("/proc/{pid}/exe")).ok()?).or_else(without_the_library)
}

pub(crate) fn other_allocator(file: &str) -> String {
    format!("{file} has an allocator of its own, which the meter cannot see; build it without that")
}

/// Go's stacks are too small for the signal that stops a thread, and its heap is not read.
pub(crate) fn can_be_scanned(executable: &Path) -> bool {
    let Ok(bytes) = File::open(executable).map(ReadCache::new) else { return true };
    let file = ElfFile64::<Endianness, _>::parse(&bytes);
    !file.is_ok_and(|file| file.section_by_name(".go.buildinfo").is_some())
}

/// Says so, if the process keeps its objects in a heap that the meter sees only as pages, or not at all.
pub(crate) fn own_heap(pid: u32) -> Option<String> {
    let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let runtimes = [
        ("Java", "/libjvm.so"),
        (".NET", "/libcoreclr.so"),
        ("Node.js", "/libnode.so"),
        ("Node.js", "/node\n"),
    ];
    let runtime = runtimes.into_iter().find(|(_, file)| maps.contains(file)).map(|it| it.0);
    let go = || (!can_be_scanned(format!("/proc/{pid}/exe").as_ref())).then_some("Go");
    Some(format!("{} keeps its objects in a heap of its own", runtime.or_else(go)?))
}
