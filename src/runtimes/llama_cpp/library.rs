//! Opens llama.cpp, loads models, and turns its log into errors.

use std::cell::RefCell;
use std::error::Error;
use std::ffi::{CStr, CString, c_int, c_uint};
use std::fs::File;
use std::io::{Cursor, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::ffi::{Functions, Object, Text};
use super::layout::{Layout, NEEDED, Params};
use super::model::{Model, Tensor};
pub use super::options::Options;
use super::owned::{Owned, Release};
use crate::models::{HostTensor, Result};

unsafe extern "C" {
    fn memfd_create(name: Text, flags: c_uint) -> c_int;
}

/// The library is never closed.
#[derive(Debug)]
pub struct Library {
    pub api: Functions,
    pub version: String,
    pub layout: Layout,
}

impl Library {
    pub fn open(path: &Path) -> Result<&'static Self> {
        let shown = path.display();
        let folder = CString::new(path.parent().unwrap_or(path).as_os_str().as_bytes())?;
        // SAFETY: the library is the user's choice. Until its layout is known to be right, the only
        // functions called take no arguments, and return a static string or a struct that fits.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(path)?));
            if library.get::<Object>("llama_backend_init").is_err() {
                return Err(
                    format!("{shown} is not llama.cpp: it has no llama_backend_init").into()
                );
            }
            let text = |name: &str| {
                let function = library.get::<unsafe extern "C" fn() -> Text>(name).ok()?;
                Some(CStr::from_ptr(function()).to_string_lossy())
            };
            let version = match text("ggml_version").zip(text("ggml_commit")) {
                Some((version, commit)) => format!("with ggml {version} ({commit})"),
                None => "of an unknown version".into(),
            };
            let refuse = |why: &str| format!("this llama.cpp {version} {why}; {NEEDED}");
            let api = Functions::of(library).map_err(|name| refuse(&format!("has no {name}")))?;
            let layout = Layout::of(&mut defaults(&api))
                .ok_or_else(|| refuse("lays out its parameters in another way"))?;
            (api.llama_log_set)(keep_errors, std::ptr::null_mut());
            (api.ggml_set_abort_callback)(print_assertion);
            // Some builds have even the CPU's backend as a plugin, beside the library.
            if (api.ggml_backend_dev_count)() == 0 {
                (api.ggml_backend_load_all_from_path)(folder.as_ptr());
            }
            (api.llama_backend_init)();
            Ok(Box::leak(Box::new(Self { api, version, layout })))
        }
    }

    pub fn params(&self, options: &Options) -> Params {
        let mut params = defaults(&self.api);
        options.apply(self.layout, &mut params);
        params
    }

    pub fn load(&'static self, path: &Path, options: &Options) -> Result<Model> {
        let (path, params) =
            (CString::new(path.as_os_str().as_bytes())?, self.params(options).model);
        // SAFETY: the path is a C string, and the list of devices in `params` is static.
        let load = || unsafe { (self.api.llama_model_load_from_file)(path.as_ptr(), params) };
        // SAFETY: the object is new, and this is the function that releases it.
        let raw = unsafe { own(load, self.api.llama_model_free)? };
        Ok(Model { library: self, raw: Arc::new(raw) })
    }

    /// llama.cpp reads only files, so the bytes go into one that is in memory and has no name.
    pub fn load_bytes(&'static self, bytes: &[u8], options: &Options) -> Result<Model> {
        const CLOSE_ON_EXEC: c_uint = 1;
        // SAFETY: the name is a C string, and nothing else owns the new descriptor.
        let mut file = unsafe {
            match memfd_create(c"model.gguf".as_ptr(), CLOSE_ON_EXEC) {
                -1 => return Err(std::io::Error::last_os_error().into()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        file.write_all(bytes)?;
        self.load(format!("/dev/fd/{}", file.as_raw_fd()).as_ref(), options)
    }

    pub fn tensor(&self, host: &HostTensor) -> Result<Tensor> {
        Ok(Tensor(host.clone()))
    }
}

fn defaults(api: &Functions) -> Params {
    // SAFETY: both take no arguments, and there is room for what any build returns.
    unsafe {
        Params {
            model: (api.llama_model_default_params)(),
            context: (api.llama_context_default_params)(),
        }
    }
}

thread_local! {
    /// The error lines that llama.cpp has logged. The first has the cause, and the rest follow as
    /// far as they fit. The buffer is fixed, so that the log never shows as memory that is kept.
    static ERRORS: RefCell<Cursor<[u8; 512]>> = const { RefCell::new(Cursor::new([0; 512])) };
}

extern "C" fn keep_errors(level: c_int, line: Text, _: Object) {
    const ERROR: c_int = 4;
    if level == ERROR {
        // SAFETY: llama.cpp logs C strings.
        let line = unsafe { CStr::from_ptr(line) }.to_bytes();
        ERRORS.with_borrow_mut(|errors| drop(errors.write(line)));
    }
}

/// Without this, a failed assertion starts a debugger to print the stack before it aborts.
extern "C" fn print_assertion(message: Text) {
    // SAFETY: the message is a C string.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    let _ = writeln!(std::io::stderr(), "{message}");
}

/// Makes a call. If its result is not good, the error is what llama.cpp logged during it.
pub fn checked<T>(call: impl FnOnce() -> T, is_good: impl FnOnce(&T) -> bool) -> Result<T> {
    ERRORS.with_borrow_mut(|errors| errors.set_position(0));
    Some(call()).filter(is_good).ok_or_else(|| ERRORS.with_borrow(logged_error))
}

fn logged_error(errors: &Cursor<[u8; 512]>) -> Box<dyn Error> {
    match String::from_utf8_lossy(&errors.get_ref()[..errors.position() as usize]).trim() {
        "" => "llama.cpp failed, and logged no reason".into(),
        lines => lines.replace('\n', "; ").into(),
    }
}

/// Makes an object with a call that returns null on failure.
///
/// # Safety
/// What `make` returns is the caller's, and `free` is the function for its type.
pub unsafe fn own(make: impl FnOnce() -> Object, free: Release) -> Result<Owned> {
    let made = checked(make, |made| !made.is_null())?;
    // SAFETY: the caller's promise. A model is only ever read, and a context or a sampler is changed
    // only through `&mut`.
    Ok(unsafe { Owned::new(made, free) })
}
