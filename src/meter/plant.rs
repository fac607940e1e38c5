//! Proves that each meter works, by planting an allocation and looking for it.

use std::hint::black_box;

use super::context::{InMeter, is_preloaded};
use super::installation::{Installation, installation};
use super::ledger::lock;
use super::process;
use crate::readings::Resource;

pub(crate) const NOT_INSTALLED: &str = "a planted allocation did not show on the Rust heap: add \
    `leakproof::install!();` once, at the top level of this test binary or program";

/// The meters that are on, or why the check cannot be trusted.
pub(crate) fn test_meters() -> Result<Meters, String> {
    let Some(installation) = installation() else {
        return Err(NOT_INSTALLED.into());
    };
    let mut planted = Vec::new();
    let stats = (installation.region)(&mut || planted = black_box(vec![1u8; 100]));
    if stats.bytes_allocated < 100 || !is_recorded(planted.as_ptr() as usize) {
        return Err("a planted allocation did not show on the Rust heap, although \
                    `leakproof::install!()` is there"
            .into());
    }
    let mut meters = vec![Resource::RustHeap];
    if installation.c_heap {
        let in_rust = |advice| if is_preloaded() { "" } else { advice };
        #[cfg(c_hooks)]
        if let Some(library) = other_allocators::at_start() {
            return Err(format!(
                "{library} replaces the C allocator, so memory would pass the meter unseen. Take \
                 it out of LD_PRELOAD for the check, or, if it is linked in, build without it{}",
                in_rust(". `leakproof::install!(rust_only)` checks the Rust heap alone")
            ));
        }
        if !sees_c_heap() {
            return Err(format!(
                "a planted allocation did not show on the C heap: something else has replaced \
                 `malloc`. {}Under Valgrind pass --soname-synonyms=somalloc=nouserintercepts",
                in_rust("Under a sanitizer use `leakproof::install!(rust_only)`. ")
            ));
        }
        meters.push(Resource::CHeap);
        if !sees_mappings() {
            return Err("a planted mapping did not show: something else has replaced `mmap`".into());
        }
        meters.push(Resource::Mmap);
    }
    meters.extend(process::descriptors().map(|_| Resource::Fd));
    meters.extend(process::thread_count().map(|_| Resource::Thread));
    Ok(Meters { installation, resources: meters })
}

/// What a worker measures with.
pub(crate) struct Meters {
    pub installation: Installation,
    pub resources: Vec<Resource>,
}

/// Why the check can no longer be trusted, if the subject has opened a library that brought an
/// allocator with it.
pub(crate) fn test_opened_libraries() -> Result<(), String> {
    #[cfg(c_hooks)]
    if super::hooks::is_on()
        && installation().is_some_and(|installation| installation.c_heap)
        && let Some(library) = other_allocators::opened_later()
    {
        return Err(format!(
            "a library that the subject opened is linked with {library}, whose `operator new` \
             would pass the meter unseen. Build it without that allocator, or put the usual \
             `operator new` first with LD_PRELOAD=libstdc++.so.6"
        ));
    }
    Ok(())
}

/// What keeps the meter from a program's C heap, if something does: the path of a library or of the
/// executable that has an allocator of its own.
#[cfg(all(c_hooks, feature = "ffi"))]
pub(crate) fn other_allocator() -> Option<String> {
    // An executable with its own `malloc` hides every library's `operator new` too.
    let own = (!sees_c_heap()).then(|| process::executable::path().display().to_string());
    own.or_else(other_allocators::at_start)
}

pub(crate) fn is_recorded(address: usize) -> bool {
    let meter = InMeter::enter();
    let ledger = lock(&meter);
    ledger.heap.iter().chain(ledger.mappings.iter()).any(|(start, _)| start == address)
}

/// `strdup` calls `malloc` from inside libc, as any other library would.
fn sees_c_heap() -> bool {
    // SAFETY: the argument is a C string, and the copy is freed once.
    unsafe {
        let copy = black_box(libc::strdup(black_box(c"planted".as_ptr())));
        let seen = is_recorded(copy as usize);
        libc::free(copy.cast());
        seen
    }
}

fn sees_mappings() -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, never read, and unmapped once.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 1, libc::PROT_READ, flags, -1, 0);
        let seen = is_recorded(page as usize);
        libc::munmap(page, 1);
        seen
    }
}

/// Allocators such as tcmalloc define `operator new` too, which then never calls `malloc`.
#[cfg(c_hooks)]
mod other_allocators {
    use std::ffi::{CStr, c_void};

    use crate::meter::context::InMeter;
    use crate::meter::ledger::lock;
    use crate::meter::{allocator, modules};

    const KNOWN: [&str; 3] = ["libtcmalloc", "libjemalloc", "libmimalloc"];

    /// The path of one that was preloaded or linked in.
    pub fn at_start() -> Option<String> {
        // Valgrind replaces the standard library's `operator new` by itself.
        let is_standard = |path: &String| is_one_of(path, &["libstdc++", "libc++"]);
        let by_new = || {
            let (library, is_seen) = plant_with_new()?;
            Some(library).filter(|library| !is_seen && !is_standard(library))
        };
        allocator::replacement().map(|path| path.to_string_lossy().into_owned()).or_else(by_new)
    }

    /// The path of one that came with a library. That library uses its `operator new`, unless
    /// the process already had one.
    pub fn opened_later() -> Option<String> {
        let mut found = None;
        modules::for_each_loaded(&mut |loaded| {
            let path = String::from_utf8_lossy(loaded.path);
            if is_one_of(&path, &KNOWN) {
                found = Some(path.into_owned());
            }
        });
        found.filter(|_| !plant_with_new().is_some_and(|(_, is_seen)| is_seen))
    }

    fn is_one_of(path: &str, names: &[&str]) -> bool {
        let file = path.rsplit('/').next().unwrap_or_default();
        names.iter().any(|name| file.starts_with(name))
    }

    /// The module that defines the process's `operator new`, and whether the meter sees its blocks.
    fn plant_with_new() -> Option<(String, bool)> {
        let (new, delete) = (function(c"_Znwm")?, function(c"_ZdlPv")?);
        let library = allocator::library_of(new)?.to_string_lossy().into_owned();
        // SAFETY: the two names stand for functions with these signatures, and the block is
        // deleted once.
        unsafe {
            let new = std::mem::transmute::<*mut c_void, extern "C" fn(usize) -> usize>(new);
            let delete = std::mem::transmute::<*mut c_void, extern "C" fn(usize)>(delete);
            let block = new(100);
            let is_seen = is_in_heap_block(block);
            delete(block);
            Some((library, is_seen))
        }
    }

    fn function(name: &CStr) -> Option<*mut c_void> {
        let _meter = InMeter::enter();
        // SAFETY: the name is a C string. `dlerror` clears a failure, which the subject would
        // otherwise take for its own.
        unsafe {
            let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            libc::dlerror();
            (!address.is_null()).then_some(address)
        }
    }

    /// A program's own `operator new` may put a header before what it returns.
    fn is_in_heap_block(address: usize) -> bool {
        let meter = InMeter::enter();
        let ledger = &mut *lock(&meter);
        ledger.recent.find(address).is_some()
            || ledger.heap.iter().any(|(start, it)| (start..start + it.size).contains(&address))
    }
}
