//! What the meter knows of CPython: its frames and its objects.
//!
//! The engine is not linked to Python, since a worker's library must load into any program. All of
//! this is found by name once the Python front end asks for it, and is idle until then.

#![cfg_attr(not(all(c_hooks, feature = "ffi")), allow(dead_code))]

mod frames;
pub(crate) mod free_lists;
mod layout;
mod objects;
mod text;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

pub(crate) use frames::{Frame, Frames};
use layout::Layout;
pub(super) use objects::{Object, Objects, name_of_type};
pub(crate) use text::Text;

use super::modules::{self, SegmentKind};

const TYPE_OF_OBJECT: usize = size_of::<usize>();

struct Interpreter {
    /// Such as `3.12`.
    version: String,
    /// `None` for a version whose frames cannot be read.
    layout: Option<&'static Layout>,
    /// Where its executable or library is loaded.
    module: Range<usize>,
    code_type: usize,
    type_of_types: usize,
    /// Those of `weakref.ref` and of the two kinds of proxy.
    weak_types: [usize; 3],
    this_thread: unsafe extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(code: usize, byte: c_int) -> c_int,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

/// From now on stacks have Python's frames. `take_over_heap` is called once the interpreter has been
/// found. Returns `None` if this process has no CPython.
#[cfg(all(c_hooks, feature = "ffi"))]
pub(super) fn attach(take_over_heap: impl FnOnce() -> Option<()>) -> Option<()> {
    let interpreter = Interpreter::find()?;
    take_over_heap()?;
    INTERPRETER.set(interpreter).ok()
}

pub(crate) fn is_attached() -> bool {
    INTERPRETER.get().is_some()
}

/// The version of Python, if it is one whose frames cannot be read.
pub(crate) fn unknown_version() -> Option<String> {
    INTERPRETER.get().filter(|it| it.layout.is_none()).map(|it| it.version.clone())
}

impl Interpreter {
    fn find() -> Option<Self> {
        // SAFETY: these are the functions' types in every version, and the text is static.
        let (whole, this_thread, line_at) = unsafe {
            let version: unsafe extern "C" fn() -> *const c_char = function(c"Py_GetVersion")?;
            let whole = CStr::from_ptr(version()).to_str().ok()?;
            (whole, function(c"PyGILState_GetThisThreadState")?, function(c"PyCode_Addr2Line")?)
        };
        // Without the interpreter's lock, objects are laid out otherwise and must come from mimalloc.
        if whole.contains("free-threading") {
            return None;
        }
        let version = whole.split('.').take(2).collect::<Vec<_>>().join(".");
        Some(Self {
            layout: layout::of(&version),
            version,
            // The address of a public function may be that of a stub in the executable.
            module: module_around(whole.as_ptr().addr())?,
            code_type: symbol(c"PyCode_Type")?.addr(),
            type_of_types: symbol(c"PyType_Type")?.addr(),
            weak_types: [
                c"_PyWeakref_RefType",
                c"_PyWeakref_ProxyType",
                c"_PyWeakref_CallableProxyType",
            ]
            .map(|name| symbol(name).map_or(0, <*mut _>::addr)),
            this_thread,
            line_at,
        })
    }
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|it| !it.is_null())
}

/// # Safety
/// `F` is the type of a pointer to the function of this name.
pub(crate) unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    symbol(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

fn module_around(address: usize) -> Option<Range<usize>> {
    let mut found = None;
    modules::for_each_loaded(&mut |loaded| {
        let in_file = loaded.segments.filter(|it| it.kind != SegmentKind::ThreadLocal);
        let whole =
            in_file.map(|it| it.range).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        found = found.take().or(whole.filter(|whole| whole.contains(&address)));
    });
    found
}

/// # Safety
/// A `T` lies at this offset from `base`.
#[inline(always)]
unsafe fn field<T: Copy>(base: usize, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<T>(base + offset).read() }
}
