//! The functions that the hooks stand in for. `interposed` has the list.

#![allow(missing_docs, non_snake_case)]

use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::context::InMeter;
use super::errno;
use types::*;

/// Short names for the types in the list of hooks.
pub mod types {
    pub type Int = std::ffi::c_int;
    pub type Long = std::ffi::c_long;
    pub type Clock = libc::clockid_t;
    pub type Time = *const libc::timespec;
    pub type TimeOut = *mut libc::timespec;
    pub type Schedule = *const libc::itimerspec;
    pub type Mask = *const libc::sigset_t;
    /// A pointer that a hook only passes on.
    pub type Ptr = *mut std::ffi::c_void;
    pub use libc::timeval;
}

crate::__with_interposed!(__find_interposed);

/// Looks every function up before `main`. A lookup takes the loader's lock, which a hook may not
/// do once there are threads and signal handlers.
pub extern "C" fn find_all() {
    ALL.iter().for_each(|symbol| _ = symbol.find_in(libc::RTLD_NEXT));
}

pub struct Symbol {
    /// It ends with a zero byte.
    name: &'static str,
    versions: &'static [&'static CStr],
    address: AtomicPtr<libc::c_void>,
}

impl Symbol {
    const fn new(name: &'static str, versions: &'static [&'static CStr]) -> Self {
        Self { name, versions, address: AtomicPtr::new(ptr::null_mut()) }
    }

    #[inline(always)]
    fn address(&self) -> Ptr {
        let known = self.address.load(Relaxed);
        if known.is_null() { self.find_late() } else { known }
    }

    fn find_in(&self, library: Ptr) -> Option<Ptr> {
        let (_errno, _meter) = (errno::Kept::new(), InMeter::enter());
        let name = self.name.as_ptr().cast();
        // SAFETY: the name and the versions are C strings. `dlerror` clears a failure, which the
        // program would otherwise take for its own.
        let found = unsafe {
            let versioned = self.versions.iter().map(|it| libc::dlvsym(library, name, it.as_ptr()));
            let plain = std::iter::once_with(|| libc::dlsym(library, name));
            versioned.chain(plain).find(|address| {
                if address.is_null() {
                    libc::dlerror();
                }
                !address.is_null()
            })
        };
        found.inspect(|address| self.address.store(*address, Relaxed))
    }

    /// A library's constructor may call a hook before [`find_all`] has run. And before glibc 2.34
    /// some of the functions are in librt, which the executable may not have loaded.
    #[cold]
    fn find_late(&self) -> Ptr {
        let in_librt = || {
            // SAFETY: the name is a C string.
            let library = unsafe { libc::dlopen(c"librt.so.1".as_ptr(), libc::RTLD_LAZY) };
            if library.is_null() { None } else { self.find_in(library) }
        };
        self.find_in(libc::RTLD_NEXT).or_else(in_librt).unwrap_or_else(|| {
            let name = self.name.trim_end_matches('\0');
            for part in ["leakproof: the program called ", name, ", which this system lacks\n"] {
                // SAFETY: the buffer is valid for its length.
                unsafe { libc::write(2, part.as_ptr().cast(), part.len()) };
            }
            std::process::abort()
        })
    }
}
