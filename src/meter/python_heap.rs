//! Python's allocator. It is still `malloc`, but its blocks are charged to a resource of their own.

use std::ffi::{c_int, c_void};

use super::{c_heap, cpython};
use crate::readings::Resource::PythonHeap;

/// `PYMEM_DOMAIN_MEM` has the buffers of objects, and `PYMEM_DOMAIN_OBJ` the objects.
const DOMAINS: [c_int; 2] = [1, 2];

/// `PyMemAllocatorEx`. Each function gets the context first.
#[repr(C)]
struct Allocator {
    context: usize,
    malloc: unsafe extern "C" fn(usize, usize) -> *mut c_void,
    calloc: unsafe extern "C" fn(usize, usize, usize) -> *mut c_void,
    realloc: unsafe extern "C" fn(usize, *mut c_void, usize) -> *mut c_void,
    free: unsafe extern "C" fn(usize, *mut c_void),
}

/// From now on Python's blocks count as its own heap, and stacks have its frames. Returns `None` if
/// this process has no CPython.
///
/// # Safety
/// The interpreter takes each of its blocks from `malloc`.
pub(crate) unsafe fn attach_python() -> Option<()> {
    cpython::free_lists::prepare()?;
    // SAFETY: the caller's promise.
    unsafe { attach_python_before_it_starts() }
}

/// The same, but for the free lists, which cannot be prepared yet.
///
/// # Safety
/// The interpreter has no block that is not from `malloc`.
pub(crate) unsafe fn attach_python_before_it_starts() -> Option<()> {
    // SAFETY: the caller's promise.
    cpython::attach(|| unsafe { take_over() })
}

/// # Safety
/// The blocks that Python has made so far come straight from `malloc`.
unsafe fn take_over() -> Option<()> {
    // SAFETY: that is the function's type, and it copies the table. The caller's promise lets
    // these functions take the older blocks too.
    unsafe {
        let set: unsafe extern "C" fn(c_int, &Allocator) =
            cpython::function(c"PyMem_SetAllocator")?;
        for domain in DOMAINS {
            set(domain, &Allocator { context: 0, malloc, calloc, realloc, free });
        }
    }
    Some(())
}

// Python wants a block even for no bytes.

unsafe extern "C" fn malloc(_: usize, size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    unsafe { c_heap::malloc_on(PythonHeap, size.max(1)) }
}

unsafe extern "C" fn calloc(_: usize, count: usize, size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    unsafe { c_heap::calloc_on(PythonHeap, count.saturating_mul(size).max(1), 1) }
}

unsafe extern "C" fn realloc(_: usize, old: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: Python passes null or a block of its own.
    unsafe { c_heap::realloc_on(PythonHeap, old, size.max(1)) }
}

unsafe extern "C" fn free(_: usize, block: *mut c_void) {
    // SAFETY: Python passes null or a block of its own.
    unsafe { c_heap::free(block) }
}
