//! The executable and its libraries: where each is loaded, and what it keeps there.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use super::pages::Pages;
use super::table::mix;
use crate::readings::Address;

/// A module that is loaded now.
pub(super) struct Loaded<'a> {
    /// Empty for the executable.
    pub path: &'a [u8],
    /// What was added to the addresses in its file.
    pub bias: usize,
    pub segments: &'a mut dyn Iterator<Item = Segment>,
    /// The parts of its writable segments that only the loader writes: at once, and at a function's
    /// first call.
    pub relocated: &'a dyn Fn() -> [Range<usize>; 2],
}

pub(super) struct Segment {
    pub range: Range<usize>,
    pub kind: SegmentKind,
}

#[derive(PartialEq, Eq)]
pub(super) enum SegmentKind {
    ReadOnly,
    Writable,
    /// The calling thread's copy of the module's thread-locals.
    ThreadLocal,
}

#[derive(Clone, Copy)]
struct Module {
    bias: usize,
    end: usize,
    path: (usize, usize),
    path_hash: u64,
}

/// Every module that has been seen, in order, including those closed since.
pub(super) struct Modules {
    list: Pages<Module>,
    paths: Pages<u8>,
}

impl Modules {
    pub const fn new() -> Self {
        Self { list: Pages::new(), paths: Pages::new() }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    fn holding(&self, address: usize, known: usize) -> Option<(&Module, &[u8])> {
        let module = self.list[..known].iter().rfind(|m| (m.bias..m.end).contains(&address))?;
        Some((module, &self.paths[module.path.0..module.path.1]))
    }

    /// What `address` meant when only the first `known` modules had been seen.
    pub fn locate(&self, address: usize, known: usize) -> Address {
        let (module, offset) = self.place(address, known);
        Address::Native { module, offset }
    }

    /// The same, as the module's path and an offset.
    pub fn place(&self, address: usize, known: usize) -> (Option<String>, u64) {
        match self.holding(address, known) {
            Some((module, path)) => {
                let path = OsStr::from_bytes(path).to_string_lossy().into_owned();
                (Some(path), (address - module.bias) as u64)
            }
            None => (None, address as u64),
        }
    }

    /// The same for a stack wherever its modules are loaded.
    pub fn hash(&self, frames: &[usize]) -> u64 {
        frames.iter().fold(0, |hash, &frame| match self.holding(frame, self.len()) {
            Some((module, _)) => mix(mix(hash, module.path_hash), (frame - module.bias) as u64),
            None => mix(hash, frame as u64),
        })
    }

    pub fn record(&mut self, loaded: Loaded<'_>) {
        let in_file = loaded.segments.filter(|segment| segment.kind != SegmentKind::ThreadLocal);
        let Some(end) = in_file.map(|segment| segment.range.end).max() else { return };
        let path_hash = loaded.path.iter().fold(1, |hash, byte| mix(hash, (*byte).into()));
        let latest_there =
            self.list.iter().rfind(|other| other.bias < end && loaded.bias < other.end);
        if latest_there
            .is_some_and(|other| (other.bias, other.path_hash) == (loaded.bias, path_hash))
        {
            return;
        }
        let first = self.paths.len();
        loaded.path.iter().for_each(|byte| self.paths.push(*byte));
        self.list.push(Module {
            bias: loaded.bias,
            end,
            path: (first, self.paths.len()),
            path_hash,
        });
    }
}

#[cfg(target_os = "linux")]
pub(super) fn for_each_loaded(mut visit: &mut dyn FnMut(Loaded<'_>)) {
    use std::ffi::{CStr, c_int, c_void};

    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: the loader describes a loaded module, and `data` is the closure passed below.
        let (info, path, headers, visit) = unsafe {
            let info = &*info;
            let path = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (info, path, headers, &mut *data.cast::<&mut dyn FnMut(Loaded<'_>)>())
        };
        let bias = info.dlpi_addr as usize;
        let segments = &mut headers.iter().filter_map(|header| {
            let in_place = bias.wrapping_add(header.p_vaddr as usize);
            let (start, kind) = match header.p_type {
                libc::PT_LOAD if header.p_flags & libc::PF_W != 0 => {
                    (in_place, SegmentKind::Writable)
                }
                libc::PT_LOAD => (in_place, SegmentKind::ReadOnly),
                libc::PT_TLS if !info.dlpi_tls_data.is_null() => {
                    (info.dlpi_tls_data as usize, SegmentKind::ThreadLocal)
                }
                _ => return None,
            };
            Some(Segment { range: start..start + header.p_memsz as usize, kind })
        });
        let place = |kind| {
            let header = headers.iter().find(|header| header.p_type == kind);
            let start = header.map_or(0, |it| bias.wrapping_add(it.p_vaddr as usize));
            start..start + header.map_or(0, |it| it.p_memsz as usize)
        };
        // SAFETY: that is the module's dynamic section, or empty.
        let lazy = || unsafe { lazy_bindings(place(libc::PT_DYNAMIC)) };
        let relocated = &|| [place(libc::PT_GNU_RELRO), lazy()];
        visit(Loaded { path: path.to_bytes(), bias, segments, relocated });
        0
    }

    // SAFETY: `each` takes the data for what it is, and `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

/// The table in which the loader enters each function of another module, when it is first called.
///
/// # Safety
/// The range is a dynamic section: pairs of a tag and a value.
#[cfg(target_os = "linux")]
unsafe fn lazy_bindings(section: Range<usize>) -> Range<usize> {
    const WORD: usize = size_of::<usize>();
    const BYTES_OF_RELOCATIONS: usize = 2;
    const TABLE: usize = 3;
    /// The loader's own words, which come first, and the words of one relocation.
    const RESERVED: usize = 3;
    const RELOCATION: usize = 3;

    // SAFETY: the caller's promise.
    let entries = section.step_by(2 * WORD).map(|at| unsafe { *(at as *const [usize; 2]) });
    let value = |tag| entries.clone().find(|entry| entry[0] == tag).map(|entry| entry[1]);
    let table = value(TABLE).zip(value(BYTES_OF_RELOCATIONS));
    table.map_or(0..0, |(start, bytes)| start..start + RESERVED * WORD + bytes / RELOCATION)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn for_each_loaded(_: &mut dyn FnMut(Loaded<'_>)) {}
