//! The functions with which a C program changes the settings of its check.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::{CApi, bytes, edit, text};
use crate::{Allowance, Check};

fn set<T>(
    api: Option<&mut CApi>,
    name: &str,
    value: Result<T, String>,
    setter: impl FnOnce(Check, T) -> Check,
) {
    edit(api, name, |api| value.map(|it| api.check = setter(std::mem::take(&mut api.check), it)));
}

fn time(seconds: f64) -> Result<Duration, String> {
    Duration::try_from_secs_f64(seconds).map_err(|_| format!("{seconds} s is no length of time"))
}

/// Fixes the cases and their order. By default each check takes a new seed, and reports it.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_seed(api: Option<&mut CApi>, seed: u64) {
    set(api, "leakproof_set_seed", Ok(seed), Check::seed);
}

/// The number of random cases, on top of the systematic ones. 256 by default.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_cases(api: Option<&mut CApi>, cases: u32) {
    set(api, "leakproof_set_cases", Ok(cases), Check::cases);
}

/// How long growth must last to be a finding. 4,096 laps by default.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_laps(api: Option<&mut CApi>, laps: u32) {
    set(api, "leakproof_set_laps", Ok(laps), Check::laps);
}

/// The time after which no new case starts. 60 s by default.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_time(api: Option<&mut CApi>, seconds: f64) {
    set(api, "leakproof_set_time", time(seconds), Check::time);
}

/// The time by which the report is out. By default three times `time`, and at least 3 minutes.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_deadline(api: Option<&mut CApi>, seconds: f64) {
    set(api, "leakproof_set_deadline", time(seconds), Check::deadline);
}

/// How long one call may take before it is a hang. 30 s by default.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_call_timeout(api: Option<&mut CApi>, seconds: f64) {
    set(api, "leakproof_set_call_timeout", time(seconds), Check::call_timeout);
}

/// The growth that ends a run early. By default 4 GiB, or a quarter of the available memory.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_memory_limit(api: Option<&mut CApi>, bytes: u64) {
    set(api, "leakproof_set_memory_limit", Ok(bytes), Check::memory_limit);
}

/// The most that the subject may keep between calls, even if that is bounded. No limit by default.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_max_retained(api: Option<&mut CApi>, bytes: u64) {
    set(api, "leakproof_set_max_retained", Ok(bytes), Check::max_retained);
}

/// How many traces run side by side, each in a process of its own. One by default.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_jobs(api: Option<&mut CApi>, jobs: usize) {
    set(api, "leakproof_set_jobs", Ok(jobs), Check::jobs);
}

/// Whether some traces make each lap on a new thread. They do by default.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_new_threads(api: Option<&mut CApi>, new_threads: bool) {
    set(api, "leakproof_set_new_threads", Ok(new_threads), Check::new_threads);
}

/// Whether minimal traces are written to `proptest-regressions/leaks/`. They are by default.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_set_save(api: Option<&mut CApi>, save: bool) {
    set(api, "leakproof_set_save", Ok(save), Check::save);
}

/// The subject's name, in the report and for saved traces. By default the test's, or the program's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_set_name(api: Option<&mut CApi>, name: *const c_char) {
    // SAFETY: the caller's promise.
    set(api, "leakproof_set_name", unsafe { text(name, "name") }, |it, name| it.name(&name));
}

/// Runs this one trace to a verdict in place of a search.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_set_replay(api: Option<&mut CApi>, trace: *const c_char) {
    // SAFETY: the caller's promise.
    let trace = unsafe { text(trace, "trace") };
    set(api, "leakproof_set_replay", trace, |check, trace| check.replay(&trace));
}

/// Reads allowances from a TOML file, or from a LeakSanitizer suppression file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_allow_file(api: Option<&mut CApi>, path: *const c_char) {
    // SAFETY: the caller's promise.
    let path = unsafe { bytes(path, "path") }.map(OsStr::from_bytes);
    set(api, "leakproof_allow_file", path, Check::allow_file);
}

/// # Safety
/// The pointers are null or C strings.
unsafe fn allowance(
    rule: fn(&str, &str) -> Allowance,
    (pattern, reason): (*const c_char, *const c_char),
    max_per_lap: f64,
) -> Result<Allowance, String> {
    // SAFETY: the caller's promise.
    let allowance = unsafe { rule(&text(pattern, "pattern")?, &text(reason, "reason")?) };
    Ok(if max_per_lap == f64::INFINITY { allowance } else { allowance.max_per_lap(max_per_lap) })
}

/// Tolerates leaks whose stack has a function or source file that matches `pattern`. They are still
/// listed. One that grows by more than `max_per_lap` fails all the same; that may be `INFINITY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_allow_frame(
    api: Option<&mut CApi>,
    pattern: *const c_char,
    reason: *const c_char,
    max_per_lap: f64,
) {
    // SAFETY: the caller's promise.
    let allowance = unsafe { allowance(Allowance::frame, (pattern, reason), max_per_lap) };
    set(api, "leakproof_allow_frame", allowance, Check::allow);
}

/// The same for leaks whose stack passes through a shared library whose file name matches.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_allow_library(
    api: Option<&mut CApi>,
    pattern: *const c_char,
    reason: *const c_char,
    max_per_lap: f64,
) {
    // SAFETY: the caller's promise.
    let allowance = unsafe { allowance(Allowance::library, (pattern, reason), max_per_lap) };
    set(api, "leakproof_allow_library", allowance, Check::allow);
}

/// The same for leaks that the operation `name` allocates, or whose minimal loop ends with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_allow_op(
    api: Option<&mut CApi>,
    name: *const c_char,
    reason: *const c_char,
    max_per_lap: f64,
) {
    // SAFETY: the caller's promise.
    let allowance = unsafe { allowance(Allowance::operation, (name, reason), max_per_lap) };
    set(api, "leakproof_allow_op", allowance, Check::allow);
}
