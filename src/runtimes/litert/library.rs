//! Opens LiteRT, and holds its environment and its settings.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;

use super::api::{Any, Api, EnvironmentOption, Object, Status, get};
use super::owned::Owned;
use crate::models::Result;
use crate::models::repro::c::literal;
use crate::runtimes::native::repro::list_of_names;

/// The ABI of ai-edge-litert 2.4.1. Others differ in their signatures, or in the names of their
/// options, and LiteRT passes over an unknown name in silence.
const ABI: &str = "1.7.";
const NEEDED: &str = "use the libLiteRt.so of `pip install ai-edge-litert==2.4.1`";

const CPU: c_int = 1;
const INTEGER: c_int = 2;
const ACCELERATORS_TO_REGISTER: c_int = 24;
const LEAST_SEVERITY_TO_LOG: c_int = 25;
const SILENT: i64 = 4;

/// The library is never closed, nor this environment destroyed.
#[derive(Debug)]
pub struct Library {
    pub api: Api,
    pub version: String,
    pub environment: Owned,
}

impl Library {
    pub fn open(path: &Path) -> Result<&'static Self> {
        type GetVersion = unsafe extern "C" fn(*mut *const c_char) -> Status;
        let refuse = |what: &str| format!("{} is {what}: {NEEDED}", path.display());
        // SAFETY: the library is the user's choice. Only the function that gives the version, as a
        // static string, is called before that version is known.
        let (api, abi) = unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(path)?));
            let version =
                library.get::<GetVersion>("LiteRtGetRuntimeAbiVersion").map_err(|_| {
                    let is_litert = library.get::<Object>("LiteRtCreateEnvironment").is_ok();
                    refuse(if is_litert { "an older LiteRT" } else { "not LiteRT" })
                })?;
            let abi = CStr::from_ptr(get("give its version", |out| version(out))?);
            let abi = abi.to_string_lossy();
            if !abi.starts_with(ABI) {
                return Err(refuse(&format!("LiteRT with ABI {abi}, not {ABI}x")).into());
            }
            (Api::find(library)?, abi)
        };
        let environment = environment(&api)?;
        Ok(Box::leak(Box::new(Self { api, version: format!("ABI {abi}"), environment })))
    }

    /// Another environment. Python's `CompiledModel.from_file` makes one for each model.
    pub fn new_environment(&self) -> Result<Owned> {
        environment(&self.api)
    }
}

/// It logs nothing, and does not look for the libraries of GPUs and NPUs.
fn environment(api: &Api) -> Result<Owned> {
    let options = [(LEAST_SEVERITY_TO_LOG, SILENT), (ACCELERATORS_TO_REGISTER, CPU.into())]
        .map(|(tag, value)| EnvironmentOption(tag, Any(INTEGER, value)));
    // SAFETY: there are two options, and they are copied.
    let made = unsafe { get("start", |out| (api.CreateEnvironment)(2, options.as_ptr(), out))? };
    // SAFETY: the object is new, and this is the function that releases it.
    Ok(unsafe { Owned::new(made, api.DestroyEnvironment) })
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The settings of the CPU. They are given under the names that Python's `CpuOptions` has, and
    /// kept under those of the TOML text that the C API takes.
    cpu: BTreeMap<&'static str, String>,
    /// The names of the signatures to run, or none for all.
    pub signatures: Vec<String>,
}

impl Options {
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let number =
            |most| value.parse::<u32>().ok().filter(|it| *it <= most).map(|it| it.to_string());
        let one_of =
            |all: &[&'static str]| all.iter().copied().find(|it| it.eq_ignore_ascii_case(value));
        let mode =
            one_of(&["delegate", "xnnpack", "builtin", "reference"]).map(|it| format!("{it:?}"));
        let switch = one_of(&["true", "false"]).map(str::to_owned);
        // LiteRT's parser takes a line's text between its outer quotes, and knows no escapes.
        let path =
            (!value.is_empty() && !value.contains(['\n', '\0'])).then(|| format!("\"{value}\""));
        let (name, parsed, expected) = match key {
            "num_threads" => ("num_threads", number(1024), "from 0 to 1024"),
            "xnnpack_flags" => ("flags", number(0xffff), "a sum of flags, from 0 to 65535"),
            "kernel_mode" => ("kernel_mode", mode, "delegate, builtin or reference"),
            "enable_ynnpack" => ("enable_ynnpack", switch, "true or false"),
            "xnnpack_weight_cache_path" => {
                ("weight_cache_file_path", path, "a file's path, on one line")
            }
            "signature" => {
                self.signatures = value.split(',').map(|name| name.trim().to_owned()).collect();
                return Ok(());
            }
            _ => {
                let known = "num_threads, kernel_mode, enable_ynnpack, xnnpack_flags, \
                             xnnpack_weight_cache_path and signature";
                return Err(format!("there is no option `{key}`: LiteRT has {known}").into());
            }
        };
        let parsed = parsed.ok_or_else(|| format!("`{key}` is {expected}, not `{value}`"))?;
        self.cpu.insert(name, parsed);
        Ok(())
    }

    fn cpu_text(&self) -> String {
        self.cpu.iter().map(|(key, value)| format!("{key} = {value}\n")).collect()
    }

    /// The same settings, as statements for a repro.
    pub fn in_c(&self) -> Vec<String> {
        let cpu = format!("cpu_options = {};", literal(self.cpu_text()));
        let signatures = list_of_names("chosen_signatures", &Vec::from_iter(&self.signatures));
        [cpu].into_iter().chain(signatures).collect()
    }

    pub fn wants_ynnpack(&self) -> bool {
        self.cpu.get("enable_ynnpack").is_some_and(|value| value == "true")
    }

    /// The options for compiling a model. Its errors go to a buffer, and not to standard error.
    pub fn for_compiling(&self, api: &Api) -> Result<Owned> {
        const ACTION: &str = "take its options";
        unsafe extern "C" fn free_text(text: Object) {
            // SAFETY: LiteRT calls this once, with the pointer from `into_raw` below.
            drop(unsafe { CString::from_raw(text.cast()) });
        }
        let cpu = self.cpu_text();
        let parts =
            [(c"runtime_options_string", "error_reporter_mode = 2\n"), (c"cpu_options", &cpu)];
        // SAFETY: each part takes over its text, and the options take over each part.
        unsafe {
            let options =
                Owned::new(get(ACTION, |out| (api.CreateOptions)(out))?, api.DestroyOptions);
            (api.SetOptionsHardwareAccelerators)(options.raw(), CPU).check(ACTION)?;
            for (name, text) in parts.into_iter().filter(|(_, text)| !text.is_empty()) {
                let (name, text) = (name.as_ptr(), CString::new(text)?.into_raw().cast());
                let part =
                    get(ACTION, |out| (api.CreateOpaqueOptions)(name, text, free_text, out))?;
                (api.AddOpaqueOptions)(options.raw(), part).check(ACTION)?;
            }
            Ok(options)
        }
    }
}
