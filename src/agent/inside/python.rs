//! What an agent asks of CPython, in a program that is linked with it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::Write;
use std::sync::OnceLock;

use crate::meter::{self, cpython};
use crate::readings::{Clues, Named};

type Object = *mut c_void;

/// `Py_file_input`: the text is a whole module.
const STATEMENTS: c_int = 257;

/// The functions are looked up before `main`, since a lookup takes the loader's lock.
macro_rules! functions {
    ($($field:ident = $name:literal($($parameter:ty),*) -> $result:ty;)*) => {
        struct Functions {
            $($field: unsafe extern "C-unwind" fn($($parameter),*) -> $result,)*
        }

        impl Functions {
            fn find() -> Option<Self> {
                // SAFETY: these are the functions' types in every version.
                Some(unsafe { Self { $($field: cpython::function($name)?,)* } })
            }
        }
    };
}

functions! {
    is_running = c"Py_IsInitialized"() -> c_int;
    lock = c"PyGILState_Ensure"() -> c_int;
    unlock = c"PyGILState_Release"(c_int) -> ();
    collect = c"PyGC_Collect"() -> isize;
    clear_type_cache = c"PyType_ClearCache"() -> u32;
    new_dict = c"PyDict_New"() -> Object;
    clear_dict = c"PyDict_Clear"(Object) -> ();
    item = c"PyDict_GetItemString"(Object, *const c_char) -> Object;
    run = c"PyRun_StringFlags"(*const c_char, c_int, Object, Object, *mut c_void) -> Object;
    text = c"PyUnicode_AsUTF8"(Object) -> *const c_char;
    release = c"Py_DecRef"(Object) -> ();
    clear_error = c"PyErr_Clear"() -> ();
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// Takes over Python's heap. Returns false if this process has no CPython.
pub(super) fn attach() -> bool {
    let Some(functions) = Functions::find() else { return false };
    // SAFETY: an interpreter that has not started has no blocks. Another library's constructor may
    // have started it.
    let is_attached = unsafe {
        (functions.is_running)() == 0 && meter::attach_python_before_it_starts().is_some()
    };
    is_attached && FUNCTIONS.set(functions).is_ok()
}

/// Whether the interpreter has started, and has not begun to end.
pub(super) fn is_running() -> bool {
    // SAFETY: it may be asked at any time.
    FUNCTIONS.get().is_some_and(|python| unsafe { (python.is_running)() } != 0)
}

fn with_lock<R>(body: impl FnOnce(&Functions) -> R) -> Option<R> {
    let python = FUNCTIONS.get().filter(|_| is_running())?;
    // SAFETY: any thread may ask for the lock of an interpreter that is running.
    unsafe {
        let state = (python.lock)();
        let result = body(python);
        (python.unlock)(state);
        Some(result)
    }
}

pub(super) fn holding_the_lock(body: fn()) {
    with_lock(|_| body());
}

/// It does nothing in a program that has turned the collector off, where a cycle is a leak.
pub(super) fn collect_garbage() {
    with_lock(|python| {
        meter::watched::unmetered(cpython::free_lists::prepare);
        // SAFETY: this thread holds the lock. The cache keeps the names of attributes alive.
        unsafe {
            (python.clear_type_cache)();
            (python.collect)();
        }
    });
}

/// Runs a script in a namespace of its own, and returns the text that it leaves in `answer`.
pub(super) fn run(script: &CStr) -> Option<CString> {
    // SAFETY: this thread holds the lock, and the text is copied while its object lives.
    with_lock(|python| unsafe {
        let names = std::ptr::NonNull::new((python.new_dict)())?.as_ptr();
        let none = std::ptr::null_mut();
        (python.release)((python.run)(script.as_ptr(), STATEMENTS, names, names, none));
        (python.clear_error)();
        let answer = (python.item)(names, c"answer".as_ptr());
        let answer = answer.as_mut().and_then(|answer| (python.text)(answer).as_ref());
        let answer = answer.map(|text| CStr::from_ptr(text).to_owned());
        (python.clear_error)();
        (python.clear_dict)(names);
        (python.release)(names);
        answer
    })?
}

/// Collects, and keeps all that is left out of later collections, which then cost next to nothing.
pub(super) fn freeze() {
    collect_garbage();
    run(c"__import__('gc').freeze()");
}

/// A script that says what Python calls the holder that each of these leads to.
pub(super) fn question(clues: &[Clues]) -> Option<CString> {
    let mut script = include_str!("../../../python/src/leakproof/_holders.py").to_owned();
    script.push_str("\nclues = [\n");
    for Clues { way, samples } in clues {
        _ = writeln!(script, "{{'way': {way:?}, 'samples': {samples:?}}},");
    }
    script.push_str("]\n");
    script.push_str(include_str!("answer.py"));
    CString::new(script).ok()
}

pub(super) fn read_answer(answer: &CStr) -> Vec<Option<Named>> {
    let named = |line: &str| match line.splitn(3, '\t').collect::<Vec<_>>()[..] {
        [position, root, expression] => {
            let (root, expression) = (root.into(), expression.into());
            Some(Named { position: position.parse().ok(), root, expression })
        }
        _ => None,
    };
    answer.to_string_lossy().split('\n').map(named).collect()
}
