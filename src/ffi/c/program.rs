//! The C or C++ program that makes a check: how it is started again, and whether it can be metered.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use super::{CApi, bytes, edit, text};
use crate::front_end::{FrontEnd, Launch};
use crate::meter::process::executable;

/// The folder that the program began in, and its words. It may leave the folder before its check,
/// and a test framework takes its flags out of the words.
static START: LazyLock<(PathBuf, Vec<OsString>)> =
    LazyLock::new(|| (env::current_dir().unwrap_or(".".into()), env::args_os().collect()));

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_the_start;

extern "C" fn note_the_start() {
    LazyLock::force(&START);
    // These are told from the program's words by their number.
    executable::loader_words();
}

/// The test that is running, in a program that has several.
#[derive(Default)]
pub(super) struct Test {
    name: Option<String>,
    /// The arguments that make the program run that test alone.
    selection: Vec<OsString>,
    replaces_arguments: bool,
    variables: Vec<(String, String)>,
}

impl Test {
    pub fn front_end(&self) -> FrontEnd {
        let (folder, given) = &*START;
        let own = given.iter().skip(1).filter(|_| !self.replaces_arguments);
        let arguments = Vec::from_iter(own.chain(&self.selection).cloned());
        let typed = given.iter().take(1).chain(&arguments);
        let stem = || executable::path().file_name().unwrap_or_default().display().to_string();
        let name = self.name.clone().unwrap_or_else(stem);
        FrontEnd {
            launch: Launch {
                program: None,
                args: arguments.clone(),
                env: self.variables.clone(),
                cwd: folder.clone(),
                library: None,
            },
            subject: numbered(&name),
            thread: name,
            repeat: typed.map(|word| word.display().to_string()).collect(),
            is_cancelled: Arc::default(),
        }
    }
}

/// Each check of one test needs a name of its own, for its saved traces.
fn numbered(name: &str) -> String {
    static CHECKS: Mutex<BTreeMap<String, u32>> = Mutex::new(BTreeMap::new());
    let mut checks = CHECKS.lock().unwrap_or_else(PoisonError::into_inner);
    match checks.entry(name.into()).and_modify(|count| *count += 1).or_insert(1) {
        1 => name.into(),
        count => format!("{name}-check{count}"),
    }
}

/// For a program with several tests: names the one that is running. A worker is started with
/// `arguments`, a list that ends in a null pointer, and they must make it run that test alone. They
/// follow the program's own, unless `replace` is set. `leakproof.hpp` does this for GoogleTest,
/// Catch2 and doctest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_set_test(
    api: Option<&mut CApi>,
    name: *const c_char,
    arguments: *const *const c_char,
    replace: bool,
) {
    edit(api, "leakproof_set_test", |api| {
        if arguments.is_null() {
            return Err("the list of arguments is a null pointer".into());
        }
        // SAFETY: the caller's promise. No element after the null one is read.
        unsafe {
            let words = (0..).map_while(|at| bytes(*arguments.add(at), "").ok());
            api.test.selection = words.map(|word| OsStr::from_bytes(word).into()).collect();
            api.test.name = Some(text(name, "name")?);
        }
        api.test.replaces_arguments = replace;
        Ok(())
    });
}

/// Sets a variable in the environment of the workers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_set_variable(
    api: Option<&mut CApi>,
    name: *const c_char,
    value: *const c_char,
) {
    edit(api, "leakproof_set_variable", |api| {
        // SAFETY: the caller's promise.
        api.test.variables.push(unsafe { (text(name, "name")?, text(value, "value")?) });
        Ok(())
    });
}

/// Those that bring an allocator, each with a function that only it has.
const SANITIZERS: [(&str, &CStr); 5] = [
    ("AddressSanitizer", c"__asan_init"),
    ("HWAddressSanitizer", c"__hwasan_init"),
    ("ThreadSanitizer", c"__tsan_init"),
    ("MemorySanitizer", c"__msan_init"),
    ("LeakSanitizer", c"__lsan_do_leak_check"),
];

pub(super) fn obstacle() -> Option<String> {
    // SAFETY: the name is a C string.
    let has = |name: &CStr| !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null();
    if let Some((sanitizer, _)) = SANITIZERS.iter().find(|(_, function)| has(function)) {
        return Some(format!(
            "this program is built with {sanitizer}, which replaces `malloc` and `new`, so its heap \
             cannot be metered. Run this test in a build without that sanitizer"
        ));
    }
    crate::meter::another_malloc().map(|module| {
        format!(
            "`malloc` is that of {module}, so the heap cannot be metered. Link the test program \
             itself with leakproof, as its CMake target and its pkg-config file do, and with no \
             other allocator"
        )
    })
}

/// Why no check can be made in this program, as in a build with AddressSanitizer, or else null.
/// A check would be an error with the same words. A test can ask first, and skip itself.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_obstacle() -> *const c_char {
    static WHY: LazyLock<Option<CString>> = LazyLock::new(|| CString::new(obstacle()?).ok());
    WHY.as_deref().map_or(std::ptr::null(), CStr::as_ptr)
}
