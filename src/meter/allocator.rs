//! The C allocator that the hooks pass their calls on to.
//!
//! It is glibc's, unless a library such as jemalloc comes before libc. That library also defines
//! `operator delete` and `malloc_usable_size`, which would crash on a block of glibc's, so it is
//! then given every call. Such a process runs as it would without the hooks, but cannot be checked.

#![cfg(c_hooks)]

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};

use super::errno;

type Block = *mut c_void;

const UNKNOWN: u8 = 0;
const BEING_FOUND: u8 = 1;
const GLIBC: u8 = 2;
const REPLACED: u8 = 3;
static KIND: AtomicU8 = AtomicU8::new(UNKNOWN);

/// Defines each function, with glibc's own name for it, and what it returns to the loader while
/// the allocator is being found. Before glibc 2.34 `dlsym` asks for a block, and can do without.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $glibc:ident, $none:expr;)*) => {
        unsafe extern "C" {
            $(fn $glibc($($argument: $type),*) -> $result;)*
        }

        struct Replacements {
            $($name: AtomicPtr<c_void>,)*
        }

        static REPLACEMENTS: Replacements =
            Replacements { $($name: AtomicPtr::new(ptr::null_mut()),)* };

        fn find_replacements() {
            $(
                let name = CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes());
                REPLACEMENTS.$name.store(next(name.unwrap_or_default()), Relaxed);
            )*
        }

        $(
            /// # Safety
            /// As for the C function of the same name.
            #[inline(always)]
            #[allow(clippy::unused_unit)]
            pub(super) unsafe fn $name($($argument: $type),*) -> $result {
                #[cold]
                unsafe fn otherwise($($argument: $type),*) -> $result {
                    type Function = unsafe extern "C" fn($($type),*) -> $result;
                    let function = match kind() {
                        GLIBC => $glibc,
                        // SAFETY: this is the address of the C function with this signature.
                        REPLACED => unsafe {
                            std::mem::transmute::<Block, Function>(REPLACEMENTS.$name.load(Relaxed))
                        },
                        _ => return $none,
                    };
                    // SAFETY: the caller's promise.
                    unsafe { function($($argument),*) }
                }
                let is_glibc = KIND.load(Relaxed) == GLIBC;
                // SAFETY: the caller's promise.
                unsafe { if is_glibc { $glibc($($argument),*) } else { otherwise($($argument),*) } }
            }
        )*
    };
}

functions! {
    malloc(size: usize) -> Block = __libc_malloc, ptr::null_mut();
    calloc(count: usize, size: usize) -> Block = __libc_calloc, ptr::null_mut();
    realloc(block: Block, size: usize) -> Block = __libc_realloc, ptr::null_mut();
    memalign(alignment: usize, size: usize) -> Block = __libc_memalign, ptr::null_mut();
    free(block: Block) -> () = __libc_free, ();
}

/// The first allocation finds out. It comes before any second thread, since starting one allocates.
fn kind() -> u8 {
    if KIND.load(Relaxed) == UNKNOWN {
        KIND.store(BEING_FOUND, Relaxed);
        let _errno = errno::Kept::new();
        let is_replaced = replacement().is_some();
        if is_replaced {
            find_replacements();
        }
        KIND.store(if is_replaced { REPLACED } else { GLIBC }, Release);
    }
    KIND.load(Acquire)
}

/// The definition of a function of libc's that the executable's own would hide.
fn next(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }
}

/// The path of the library that has replaced glibc's allocator, if one has.
///
/// A tool that only watches `malloc` leaves `malloc_usable_size` to glibc, and does not count.
pub(super) fn replacement() -> Option<&'static CStr> {
    let library = library_of(next(c"malloc_usable_size"))?;
    (Some(library) != library_of(next(c"gnu_get_libc_version"))).then_some(library)
}

/// The path of the module whose `malloc` the program calls, unless it is the one with the hooks.
#[cfg(feature = "ffi")]
pub(crate) fn another_malloc() -> Option<String> {
    // The address of `malloc` itself may be that of a stub in the executable.
    // SAFETY: the name is a C string.
    let first = library_of(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"valloc".as_ptr()) })?;
    let is_own = Some(first) == library_of(another_malloc as *mut c_void);
    (!is_own).then(|| first.to_string_lossy().into_owned())
}

/// The path of the module that holds a function. It is valid until that module is closed.
pub(super) fn library_of(function: *mut c_void) -> Option<&'static CStr> {
    // SAFETY: all zeros is a valid `Dl_info`, and a name that the loader gives is a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(function, &mut info) != 0 && !info.dli_fname.is_null();
        is_known.then(|| CStr::from_ptr(info.dli_fname))
    }
}
