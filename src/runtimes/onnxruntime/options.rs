//! ONNX Runtime's settings, under the names that its Python API and its configuration keys have.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;

use super::library::{DEFAULT_MEMORY, Library};
use super::owned::Owned;
use crate::models::Result;
use crate::models::repro::c::literal;
use crate::runtimes::native::repro::list_of_names;

pub const THREADS: &str = "intra_op_num_threads";
pub const ARENA: &str = "enable_cpu_mem_arena";
pub const MEMORY_PATTERN: &str = "enable_mem_pattern";
pub const EXTEND_STRATEGY: &str = "arena_extend_strategy";
pub const SHRINKAGE: &str = "memory.enable_memory_arena_shrinkage";
pub const EXTENSION: &str = "extension";
const PROFILING: &str = "enable_profiling";
const INTER_THREADS: &str = "inter_op_num_threads";
const EXECUTION_MODE: &str = "execution_mode";
const OPTIMISATION: &str = "graph_optimization_level";

/// Keys that begin so are passed on as they are, as entries of a session's configuration.
const SESSION_ENTRIES: [&str; 3] = ["session.", "optimization.", "mlas."];
const ARENA_ALLOCATOR: c_int = 1;

#[derive(Clone, Debug)]
pub struct Options {
    threads: u16,
    inter_threads: u16,
    execution_mode: c_int,
    optimisation: c_int,
    arena: bool,
    memory_pattern: bool,
    profiling: bool,
    extensions: Vec<CString>,
    extend_strategy: usize,
    shrinkage: Option<CString>,
    entries: Vec<(CString, CString)>,
    /// The inputs that the user has data for. One that has a default is fed only if it is here.
    pub with_data: BTreeSet<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: 1,
            inter_threads: 0,
            execution_mode: 0,
            optimisation: 99,
            arena: true,
            memory_pattern: true,
            profiling: false,
            extensions: Vec::new(),
            extend_strategy: 0,
            shrinkage: None,
            entries: Vec::new(),
            with_data: BTreeSet::new(),
        }
    }
}

/// The value with this name, in any case.
fn one_of<T: Copy>(key: &str, value: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    Ok(found.ok_or_else(|| format!("`{key}` is one of {}, not `{value}`", names()))?.1)
}

/// The loader's own words come last, after the library's path for a second time.
fn explain_extension(error: &str) -> String {
    if error.contains("undefined symbol: Py") || error.contains("undefined symbol: _Py") {
        return "the extension is a module of Python's, and loads only there: load and run the model \
                in a Python file, and check that"
            .into();
    }
    let cause = error.rsplit_once("with error: ").map_or(error, |(_, cause)| cause);
    format!("the extension cannot be loaded: {cause}")
}

impl Options {
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let switch =
            || one_of(key, value, &[("true", true), ("false", false), ("1", true), ("0", false)]);
        let count =
            || value.parse().map_err(|_| format!("`{key}` is a number of threads, not `{value}`"));
        match key {
            THREADS => self.threads = count()?,
            INTER_THREADS => self.inter_threads = count()?,
            ARENA => self.arena = switch()?,
            MEMORY_PATTERN => self.memory_pattern = switch()?,
            PROFILING => self.profiling = switch()?,
            EXTENSION => self.extensions.push(CString::new(value)?),
            EXECUTION_MODE => {
                let modes = [("ORT_SEQUENTIAL", 0), ("ORT_PARALLEL", 1)];
                self.execution_mode = one_of(key, value, &modes)?;
            }
            OPTIMISATION => {
                let levels = [
                    ("ORT_DISABLE_ALL", 0),
                    ("ORT_ENABLE_BASIC", 1),
                    ("ORT_ENABLE_EXTENDED", 2),
                    ("ORT_ENABLE_LAYOUT", 3),
                    ("ORT_ENABLE_ALL", 99),
                ];
                self.optimisation = one_of(key, value, &levels)?;
            }
            EXTEND_STRATEGY => {
                let strategies =
                    [("kNextPowerOfTwo", 0), ("kSameAsRequested", 1), ("0", 0), ("1", 1)];
                self.extend_strategy = one_of(key, value, &strategies)?;
            }
            SHRINKAGE => {
                one_of(key, value, &[("cpu:0", ()), ("cpu", ())])?;
                self.shrinkage = Some(CString::new(value.to_lowercase())?);
            }
            _ if SESSION_ENTRIES.iter().any(|start| key.starts_with(start)) => {
                self.entries.push((CString::new(key)?, CString::new(value)?));
            }
            _ => {
                return Err(format!(
                    "ONNX Runtime has no option `{key}`; it has {THREADS}, {INTER_THREADS}, \
                     {EXECUTION_MODE}, {OPTIMISATION}, {ARENA}, {MEMORY_PATTERN}, {EXTEND_STRATEGY}, \
                     {SHRINKAGE}, {PROFILING}, and the keys that begin with {}",
                    SESSION_ENTRIES.join(" or ")
                )
                .into());
            }
        }
        Ok(())
    }

    /// ONNX Runtime passes over an entry that it does not know. It can know only a key that is
    /// among the strings of its library, or of an extension.
    pub fn vet(&self, library: &Library) -> Result<()> {
        let extensions = self.extensions.iter().map(|path| OsStr::from_bytes(path.as_bytes()));
        let mut unknown: Vec<&CString> = self.entries.iter().map(|(key, _)| key).collect();
        for path in [library.path.as_os_str()].into_iter().chain(extensions) {
            if !unknown.is_empty() {
                let bytes = std::fs::read(path).unwrap_or_default();
                let texts: Vec<&[u8]> =
                    bytes.split(|byte| *byte == 0).filter(|it| it.len() > 4).collect();
                unknown.retain(|key| !texts.iter().any(|text| text.ends_with(key.as_bytes())));
            }
        }
        let Some(key) = unknown.first().map(|key| key.to_string_lossy()) else { return Ok(()) };
        let version = &library.version;
        Err(format!("ONNX Runtime {version} does not know the option `{key}`, and would ignore it")
            .into())
    }

    /// Whether ONNX Runtime can run with all of them together.
    fn agree(&self) -> Result<()> {
        if self.shrinkage.is_some() && !self.arena {
            let why = "with no arena to shrink, ONNX Runtime fails every run";
            return Err(
                format!("`{SHRINKAGE}` cannot be combined with `{ARENA}=false`: {why}").into()
            );
        }
        Ok(())
    }

    pub fn for_session(&self, library: &Library) -> Result<Owned> {
        let api = library.api;
        // SAFETY: the options are live until they are returned, and copy each string.
        unsafe {
            let with = api.get(|out| api.CreateSessionOptions()(out))?;
            let with = Owned::new(with, api.ReleaseSessionOptions());
            api.check(api.SetIntraOpNumThreads()(with.raw(), self.threads.into()))?;
            api.check(api.SetInterOpNumThreads()(with.raw(), self.inter_threads.into()))?;
            api.check(api.SetSessionExecutionMode()(with.raw(), self.execution_mode))?;
            api.check(api.SetSessionGraphOptimizationLevel()(with.raw(), self.optimisation))?;
            if !self.arena {
                api.check(api.DisableCpuMemArena()(with.raw()))?;
            }
            if !self.memory_pattern {
                api.check(api.DisableMemPattern()(with.raw()))?;
            }
            // Each session would leave a file behind. None can be made at this path.
            if self.profiling {
                api.check(api.EnableProfiling()(with.raw(), c"/dev/null/profile".as_ptr()))?;
            }
            for path in &self.extensions {
                let registered =
                    api.check(api.RegisterCustomOpsLibrary_V2()(with.raw(), path.as_ptr()));
                registered.map_err(|why| explain_extension(&why.to_string()))?;
            }
            // On the CPU, only an arena that the environment shares out can be given a strategy.
            if self.arena && self.extend_strategy != 0 {
                let share = || self.share_an_arena(library).map_err(|error| error.to_string());
                library.shared_arena.get_or_init(share).clone()?;
                let key = c"session.use_env_allocators".as_ptr();
                api.check(api.AddSessionConfigEntry()(with.raw(), key, c"1".as_ptr()))?;
            }
            for (key, value) in &self.entries {
                api.check(api.AddSessionConfigEntry()(with.raw(), key.as_ptr(), value.as_ptr()))?;
            }
            Ok(with)
        }
    }

    /// The same settings, as statements for a repro.
    pub fn in_c(&self) -> Vec<String> {
        let text = |it: &CString| literal(it.as_bytes());
        let mut calls = vec![
            format!("SetIntraOpNumThreads(options, {})", self.threads),
            format!("SetInterOpNumThreads(options, {})", self.inter_threads),
            format!("SetSessionExecutionMode(options, {})", self.execution_mode),
            format!("SetSessionGraphOptimizationLevel(options, {})", self.optimisation),
        ];
        let switches = [
            (!self.arena, "DisableCpuMemArena(options)"),
            (!self.memory_pattern, "DisableMemPattern(options)"),
            (self.profiling, "EnableProfiling(options, \"/dev/null/profile\")"),
        ];
        calls.extend(switches.into_iter().filter(|it| it.0).map(|it| it.1.into()));
        for path in &self.extensions {
            calls.push(format!("RegisterCustomOpsLibrary_V2(options, {})", text(path)));
        }
        for (key, value) in &self.entries {
            calls.push(format!("AddSessionConfigEntry(options, {}, {})", text(key), text(value)));
        }
        let strategy = Some(self.extend_strategy).filter(|it| self.arena && *it != 0);
        let others = [
            strategy.map(|it| format!("use_a_shared_arena(options, {it});")),
            self.shrinkage.as_ref().map(|it| format!("arenas_to_shrink = {};", text(it))),
            list_of_names("with_data", &Vec::from_iter(&self.with_data)),
        ];
        calls
            .iter()
            .map(|call| format!("CALL({call});"))
            .chain(others.into_iter().flatten())
            .collect()
    }

    fn share_an_arena(&self, library: &Library) -> Result<()> {
        let (api, key) = (library.api, c"arena_extend_strategy".as_ptr());
        // SAFETY: there is one key and one value. The environment copies what it needs.
        unsafe {
            let cpu =
                api.get(|out| api.CreateCpuMemoryInfo()(ARENA_ALLOCATOR, DEFAULT_MEMORY, out))?;
            let cpu = Owned::new(cpu, api.ReleaseMemoryInfo());
            let arena =
                api.get(|out| api.CreateArenaCfgV2()(&key, &self.extend_strategy, 1, out))?;
            let arena = Owned::new(arena, api.ReleaseArenaCfg());
            api.check(api.CreateAndRegisterAllocator()(library.environment, cpu.raw(), arena.raw()))
        }
    }

    /// `None` if a run needs no options.
    pub fn for_run(&self, library: &Library) -> Result<Option<Owned>> {
        self.agree()?;
        let (api, key) = (library.api, CString::new(SHRINKAGE)?);
        let Some(arenas) = &self.shrinkage else { return Ok(None) };
        // SAFETY: the options are live until they are returned, and copy each string.
        unsafe {
            let with =
                Owned::new(api.get(|out| api.CreateRunOptions()(out))?, api.ReleaseRunOptions());
            api.check(api.AddRunConfigEntry()(with.raw(), key.as_ptr(), arenas.as_ptr()))?;
            Ok(Some(with))
        }
    }
}
