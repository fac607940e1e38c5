//! The front end for C, over which `c/include/leakproof.hpp` is the one for C++.
//!
//! cbindgen makes `c/include/leakproof.h` of the public items here, with their comments. So those
//! speak to a C programmer. Every pointer may be null, which is a mistake that the check reports.

#![allow(unsafe_code, clippy::missing_safety_doc, reason = "the header states the contract")]

mod calls;
mod declare;
mod program;
mod report;
mod settings;

use std::ffi::{CStr, c_char};
use std::panic::{self, AssertUnwindSafe};

use crate::report::Language;
use crate::schema::Schema;
use crate::subject::SystemClock;
use crate::worker::Declaration;
use crate::{Check, Report};
use calls::Functions;
use program::Test;
use report::CReport;

/// The operations of a subject, and the settings of its check. One thread uses it at a time.
///
/// The functions that fill it in return nothing. Its check reports their first mistake as an error.
/// They copy every string.
pub struct CApi {
    schema: Schema,
    functions: Functions,
    check: Check,
    test: Test,
    language: Language,
    mistake: Option<String>,
}

/// Returns one with no operations and the default settings, for `leakproof_api_free`.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_api_new() -> *mut CApi {
    Box::into_raw(Box::new(CApi {
        schema: Schema::default(),
        functions: Functions::default(),
        check: Check::new(),
        test: Test::default(),
        language: Language::C,
        mistake: None,
    }))
}

/// Does nothing with a null pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_api_free(api: *mut CApi) {
    if !api.is_null() {
        // SAFETY: it came from `leakproof_api_new`.
        drop(unsafe { Box::from_raw(api) });
    }
}

/// Searches the operations for leaks. The report is never null, and is for `leakproof_report_free`.
///
/// The operations run in workers: this program, started again. So the code before the check runs
/// again in each, and must do the same every time. Earlier checks return there at once.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_api_check(api: Option<&CApi>) -> *mut CReport {
    with_check(api, |check, declaration, language| {
        let report = check.run_at(&CALL_SITE, declaration, &SystemClock::start(), &|_| {});
        CReport::of_check(&Report { language, ..report })
    })
}

/// Counts what each operation allocates. The outcome is `LEAKPROOF_FINDINGS` if one is over its
/// budget, and the text says which. Otherwise it is as `leakproof_api_check`.
#[unsafe(no_mangle)]
pub extern "C" fn leakproof_api_profile(api: Option<&CApi>) -> *mut CReport {
    with_check(api, |check, declaration, _| {
        CReport::of_profile(&check.profile_at(&CALL_SITE, declaration))
    })
}

/// Checks are told apart by their test, their declaration and their order.
const CALL_SITE: &str = "a call of leakproof's library";

fn with_check(
    api: Option<&CApi>,
    work: impl FnOnce(&Check, &Declaration, Language) -> *mut CReport,
) -> *mut CReport {
    let error = |subject, why| CReport::of_check(&Report::of_error(subject, None, why));
    let Some(api) = api else { return error("the API".into(), "it is a null pointer".into()) };
    let whole = || {
        let mut check = api.check.clone();
        check.client.front_end = Some(api.test.front_end());
        if api.language == Language::C {
            check.plan.error_path_mark = Some("leakproof_may_fail(api)".into());
        }
        if let Some(why) = api.mistake.clone().or_else(program::obstacle) {
            return CReport::of_check(&check.error(why));
        }
        let (schema, calls) = (api.schema.clone(), api.functions.calls(api.language));
        work(&check, &Declaration { schema, calls, variants: Vec::new() }, api.language)
    };
    panic::catch_unwind(AssertUnwindSafe(whole)).unwrap_or_else(|_| {
        error("the API".into(), "the engine panicked, which is a bug in leakproof".into())
    })
}

/// For `leakproof.hpp`: reports then speak C++, and each handle must be a block from
/// `leakproof_uncounted`. A `mistake` that is not null becomes the error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn leakproof_speak_cpp(api: Option<&mut CApi>, mistake: *const c_char) {
    let Some(api) = api else { return };
    api.language = Language::Cpp;
    // SAFETY: the caller's promise.
    api.mistake = unsafe { text(mistake, "") }.ok().or(api.mistake.take());
}

/// Makes a change for the function `name`, and keeps the first mistake.
fn edit(api: Option<&mut CApi>, name: &str, change: impl FnOnce(&mut CApi) -> Result<(), String>) {
    let Some(api) = api else { return };
    if let Err(why) = change(api) {
        api.mistake.get_or_insert(format!("{name}: {why}"));
    }
}

/// # Safety
/// `pointer` is null or a C string, which outlives the result.
unsafe fn bytes<'a>(pointer: *const c_char, what: &str) -> Result<&'a [u8], String> {
    // SAFETY: the caller's promise.
    let bytes = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_bytes());
    bytes.ok_or_else(|| format!("the {what} is a null pointer"))
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char, what: &str) -> Result<String, String> {
    // SAFETY: the caller's promise.
    Ok(String::from_utf8_lossy(unsafe { bytes(pointer, what) }?).into_owned())
}
