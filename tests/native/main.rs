//! Leaks inside a C++ library that is opened with `dlopen`.
//!
//! The stripped library's test runs once, or `NATIVE_RUNS` times.

mod crashes;
mod suppressions;
mod symbols;
mod tbb;

use std::ffi::{CStr, CString, c_void};
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use leakproof::{Check, Outcome, Reachability};

leakproof::install!();

/// Compiles the engine, unless that has been done since its source changed.
fn build(name: &str, flags: &[&str]) -> CString {
    build_from("tests/native/engine.cpp", name, flags, |_| {})
}

/// `finish` works on the new library before it gets its name.
fn build_from(source: &str, name: &str, flags: &[&str], finish: impl FnOnce(&Path)) -> CString {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("lib{name}.so"));
    let modified = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
    if modified(&library) < modified(source.as_ref()) {
        let unfinished = library.with_extension(std::process::id().to_string());
        let mut compiler = Command::new("c++");
        compiler.args([
            "-std=c++17",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-shared",
            "-fPIC",
            "-pthread",
        ]);
        run(compiler.arg(source).args(flags).arg("-o").arg(&unfinished));
        finish(&unfinished);
        std::fs::rename(unfinished, &library).unwrap();
    }
    CString::new(library.to_str().unwrap()).unwrap()
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

fn quick() -> Check {
    Check::new().seed(1).save(false).cases(0).laps(256)
}

/// Opened at first use, so in the worker alone.
struct Library(CString, i32, OnceLock<usize>);

impl Library {
    fn new(path: CString, flags: i32) -> &'static Self {
        Box::leak(Box::new(Self(path, libc::RTLD_NOW | flags, OnceLock::new())))
    }

    fn call(&self, name: &CStr, argument: *mut c_void) -> *mut c_void {
        call(
            *self.2.get_or_init(|| unsafe { libc::dlopen(self.0.as_ptr(), self.1) } as usize) as _,
            name,
            argument,
        )
    }
}

fn call(library: *mut c_void, name: &CStr, argument: *mut c_void) -> *mut c_void {
    assert!(!library.is_null());
    let function: extern "C" fn(*mut c_void) -> *mut c_void =
        unsafe { std::mem::transmute(libc::dlsym(library, name.as_ptr())) };
    function(argument)
}

const NOTHING: *mut c_void = std::ptr::null_mut();

#[test]
#[ignore = "needs a C++ compiler"]
fn a_leak_on_a_thread_of_a_stripped_library() {
    let library = Library::new(build("stripped", &["-O2", "-s"]), 0);
    for seed in 1..=std::env::var("NATIVE_RUNS").map_or(1, |runs| runs.parse().unwrap()) {
        let report = Check::new().seed(seed).save(false).cases(4).laps(256).run(|api| {
            let pool = api.handle_with("pool", |pool| _ = library.call(c"engine_close", pool));
            api.create("open", pool, (), |()| library.call(c"engine_open", NOTHING));
            api.call("run", pool.read(), |pool| _ = library.call(c"engine_run", *pool));
        });
        let [found] = report.findings() else { panic!("{report}") };
        assert_eq!((found.resource(), found.per_lap()), (Some("c-heap"), Some(300.0)), "{report}");
        assert_eq!((found.reachability(), found.calls()), (Reachability::Lost, 2), "{report}");
        assert!(
            found.stack()[0].to_string().starts_with("engine::Pool::work() (libstripped.so+0x"),
            "{report}"
        );
    }
}

/// The library is closed again in every lap, so its addresses are gone when the report is made.
#[test]
#[ignore = "needs a C++ compiler"]
fn every_way_to_allocate_is_seen_with_its_line() {
    let path = build("debug", &["-O0", "-g"]);
    let report = Check::new().seed(1).save(false).cases(0).laps(64).run(|api| {
        api.call("plug_in", (), move |()| unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            call(library, c"engine_lose_one_of_each", NOTHING);
            libc::dlclose(library);
        });
    });
    let source = std::fs::read_to_string("tests/native/engine.cpp").unwrap();
    assert_eq!(report.findings().len(), 6, "{report}");
    for (size, code) in [
        (11, "posix_memalign"),
        (13, "strdup"),
        (14, "new char"),
        (16, "aligned_alloc"),
        (17, "realloc"),
        (192, "new Tile"),
    ] {
        let found = report.findings().iter().find(|found| found.per_lap() == Some(size.into()));
        let frame = &found.unwrap_or_else(|| panic!("{report}")).stack()[0];
        assert_eq!(
            (frame.function(), frame.file()),
            (Some("engine::lose_one_of_each()"), Some("tests/native/engine.cpp"))
        );
        assert!(
            source.lines().nth(frame.line().unwrap() as usize - 1).unwrap().contains(code),
            "{report}"
        );
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_free_behind_the_meter_is_an_error_and_no_leak() {
    let library = Library::new(build("deep", &["-O0"]), libc::RTLD_DEEPBIND);
    let report = Check::new().seed(1).save(false).run(|api| {
        api.call("hand_over", (), |()| {
            _ = library.call(c"engine_free", unsafe { libc::malloc(100) })
        });
    });
    assert_eq!(report.outcome(), Outcome::Error, "{report}");
    assert!(report.error().unwrap().contains("RTLD_DEEPBIND"));
}
