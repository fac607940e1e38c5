//! Opens ONNX Runtime, and holds what it shares among all sessions.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use super::options::Options;
use super::owned::Owned;
use super::table::{API_VERSION, Object, Table};
use crate::models::Result;

/// Unless this variable is 1, recent builds upload telemetry from the moment they are loaded.
pub const NO_TELEMETRY: &str = "ORT_DISABLE_TELEMETRY";

const LOG_ONLY_FATAL: c_int = 4;
const DEVICE_ALLOCATOR: c_int = 0;
pub const DEFAULT_MEMORY: c_int = 0;

#[repr(C)]
struct ApiBase {
    table: unsafe extern "C" fn(u32) -> Option<Table>,
    version: unsafe extern "C" fn() -> *const c_char,
}

/// The library is never closed, nor its environment released.
#[derive(Debug)]
pub struct Library {
    pub api: Table,
    pub version: String,
    pub path: PathBuf,
    pub environment: Object,
    /// The runtime's own, which nobody releases.
    pub allocator: Object,
    pub cpu: Owned,
    /// The outcome of giving the environment an arena for sessions to share, which is done once.
    pub shared_arena: OnceLock<std::result::Result<(), String>>,
}

// SAFETY: the environment and the allocator may be used from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    pub fn open(path: &Path) -> Result<&'static Self> {
        // Setting it here could race with another thread that reads the environment.
        if std::env::var_os(NO_TELEMETRY).is_none_or(|value| value != "1") {
            return Err(format!(
                "ONNX Runtime was not loaded, since it could send telemetry: start this program \
                 with {NO_TELEMETRY}=1 in its environment"
            )
            .into());
        }
        let shown = path.display();
        // SAFETY: the library is the user's choice. Its entry point has this signature, and what
        // that returns is static.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(path)?));
            let base = library.get::<unsafe extern "C" fn() -> &'static ApiBase>("OrtGetApiBase");
            let base = base
                .map_err(|_| format!("{shown} is not ONNX Runtime: it has no OrtGetApiBase"))?(
            );
            let version = CStr::from_ptr((base.version)()).to_string_lossy().into_owned();
            let api = (base.table)(API_VERSION).ok_or_else(|| {
                format!("{shown} is ONNX Runtime {version}, and 1.{API_VERSION} or later is needed")
            })?;
            let environment = api.get(|out| api.CreateEnv()(LOG_ONLY_FATAL, c"".as_ptr(), out))?;
            api.check(api.DisableTelemetryEvents()(environment))?;
            let allocator = api.get(|out| api.GetAllocatorWithDefaultOptions()(out))?;
            let cpu =
                api.get(|out| api.CreateCpuMemoryInfo()(DEVICE_ALLOCATOR, DEFAULT_MEMORY, out))?;
            let cpu = Owned::new(cpu, api.ReleaseMemoryInfo());
            let shared_arena = OnceLock::new();
            Ok(Box::leak(Box::new(Self {
                api,
                version,
                path: path.to_owned(),
                environment,
                allocator,
                cpu,
                shared_arena,
            })))
        }
    }

    /// Copies a string, and frees it.
    ///
    /// # Safety
    /// `text` is null, or a string that the caller owns, from the default allocator.
    pub unsafe fn take_text(&self, text: Object) -> Result<CString> {
        if text.is_null() {
            return Ok(CString::default());
        }
        // SAFETY: the caller's promise.
        unsafe {
            let copy = CStr::from_ptr(text.cast()).to_owned();
            self.api.check(self.api.AllocatorFree()(self.allocator, text)).map(|()| copy)
        }
    }

    /// Copies a list of pointers, and frees the list alone.
    ///
    /// # Safety
    /// `list` is null, or `count` pointers that the caller owns, from the default allocator.
    pub unsafe fn take_list(&self, list: *mut Object, count: usize) -> Result<Vec<Object>> {
        if list.is_null() {
            return Ok(Vec::new());
        }
        // SAFETY: the caller's promise.
        unsafe {
            let copy = std::slice::from_raw_parts(list, count).to_vec();
            self.api.check(self.api.AllocatorFree()(self.allocator, list.cast())).map(|()| copy)
        }
    }
}
