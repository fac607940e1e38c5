//! The hooks that `install!` adds for the counted resources that the kernel keeps no count of.
//!
//! Each has the contract of the C function of the same name, and leaves `errno` as that would.

#![allow(unsafe_code, missing_docs, clippy::missing_safety_doc)]

#[cfg(c_hooks)]
pub use with_glibc::{brk, sbrk, shm_open, shmget};

#[doc(hidden)]
#[macro_export]
macro_rules! __resource_hooks {
    () => {
        const _: () = {
            use ::core::ffi::{c_char, c_int, c_uint, c_void};
            $crate::__resource_hooks! {
                brk(end: *mut c_void) -> c_int;
                sbrk(bytes: isize) -> *mut c_void;
                shm_open(name: *const c_char, flags: c_int, mode: c_uint) -> c_int;
                shmget(key: c_int, bytes: usize, flags: c_int) -> c_int;
            }
        };
    };
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the hook has the contract of the C function that it stands in for.
            unsafe { $crate::__private::resource_hooks::$name($($argument),*) }
        }
    )+};
}

/// `install!` adds these hooks wherever it adds those of the C heap.
pub(super) fn are_installed() -> bool {
    crate::meter::installation().is_some_and(|installation| installation.c_heap)
}

#[cfg(c_hooks)]
mod with_glibc {
    use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
    use std::os::fd::BorrowedFd;
    use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

    use crate::worker::counts::note_move_of_break;
    use crate::worker::shared_memory::SharedObjects;

    unsafe extern "C" {
        /// glibc's `malloc` calls this name directly, so its moves never reach the hook.
        fn __sbrk(bytes: isize) -> *mut c_void;
    }

    type ShmOpen = unsafe extern "C" fn(*const c_char, c_int, c_uint) -> c_int;

    fn errno() -> c_int {
        // SAFETY: the location is this thread's own.
        unsafe { *libc::__errno_location() }
    }

    fn set_errno(value: c_int) {
        // SAFETY: the location is this thread's own.
        unsafe { *libc::__errno_location() = value };
    }

    pub unsafe fn sbrk(bytes: isize) -> *mut c_void {
        // SAFETY: the caller's promise.
        let old = unsafe { __sbrk(bytes) };
        if old as isize != -1 {
            note_move_of_break(bytes);
        }
        old
    }

    pub unsafe fn brk(end: *mut c_void) -> c_int {
        // The kernel takes a null end as a question, and leaves the break where it is.
        if end.is_null() {
            return 0;
        }
        // SAFETY: the caller's promise.
        let old = unsafe { sbrk((end as isize).wrapping_sub(__sbrk(0) as isize)) };
        if old as isize == -1 { -1 } else { 0 }
    }

    /// Calls `open` with `flags`, and passes its result to `note` if that call made the object.
    ///
    /// An object that was there already is another process's, and must be neither counted nor
    /// removed. Only an exclusive creation tells the two apart, so that is tried first.
    fn open_and_note(
        flags: c_int,
        (create, exclusive): (c_int, c_int),
        open: impl Fn(c_int) -> c_int,
        note: impl FnOnce(&SharedObjects, c_int),
    ) -> c_int {
        let Some(objects) = SharedObjects::recording().filter(|_| flags & create != 0) else {
            return open(flags);
        };
        let (before, made) = (errno(), open(flags | exclusive));
        if made < 0 && (flags & exclusive != 0 || errno() != libc::EEXIST) {
            return made;
        }
        if made >= 0 {
            note(objects, made);
        }
        set_errno(before);
        if made >= 0 { made } else { open(flags) }
    }

    pub unsafe fn shmget(key: c_int, bytes: usize, flags: c_int) -> c_int {
        // A private segment is always new, whatever the flags say.
        let flags = if key == libc::IPC_PRIVATE { flags | libc::IPC_CREAT } else { flags };
        // SAFETY: the system call takes only numbers.
        let open =
            |flags: c_int| unsafe { libc::syscall(libc::SYS_shmget, key, bytes, flags) as c_int };
        open_and_note(flags, (libc::IPC_CREAT, libc::IPC_EXCL), open, SharedObjects::add_system_v)
    }

    pub unsafe fn shm_open(name: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        let Some(next) = next_shm_open() else {
            set_errno(libc::ENOSYS);
            return -1;
        };
        // SAFETY: the caller's promise.
        let open = |flags| unsafe { next(name, flags, mode) };
        open_and_note(flags, (libc::O_CREAT, libc::O_EXCL), open, |objects, descriptor| {
            // SAFETY: the name is a C string, and the descriptor has just been opened.
            let (name, object) =
                unsafe { (CStr::from_ptr(name), BorrowedFd::borrow_raw(descriptor)) };
            if let Ok(object) = rustix::fs::fstat(object) {
                objects.add_posix(name, object.st_ino);
            }
        })
    }

    /// Before version 2.34, glibc has it in a library that may not be loaded.
    fn next_shm_open() -> Option<ShmOpen> {
        static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        let (name, before) = (c"shm_open".as_ptr(), errno());
        let mut next = NEXT.load(Relaxed);
        // SAFETY: the names are C strings, and what is found under this one has this type.
        unsafe {
            if next.is_null() {
                next = libc::dlsym(libc::RTLD_NEXT, name);
            }
            if next.is_null() {
                let library = libc::dlopen(c"librt.so.1".as_ptr(), libc::RTLD_NOW);
                next = if library.is_null() { library } else { libc::dlsym(library, name) };
            }
            NEXT.store(next, Relaxed);
            set_errno(before);
            std::mem::transmute::<*mut c_void, Option<ShmOpen>>(next)
        }
    }
}
