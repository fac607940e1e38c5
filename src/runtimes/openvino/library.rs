//! Opens OpenVINO's C library, and holds the part of its API that is used here.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;

pub use super::model::Options;
use crate::models::{Element, Result};

/// The releases, by year, whose functions have the signatures below.
const YEARS: std::ops::RangeInclusive<u32> = 2023..=2026;

/// Any of the runtime's opaque objects.
/// No object belongs to the thread that made it. Every call that is not thread-safe is made through a
/// `&mut` of the object's owner.
pub type Object = *mut c_void;
/// Zero on success.
pub type Status = c_int;
pub const INVALID_ARGUMENT: Status = -14;
pub type Text = *const c_char;
type Out = *mut Object;

/// `ov_shape_t`: the rank, and the size of each axis.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Shape(pub i64, pub *const i64);

/// `ov_partial_shape_t`: the rank and the axes, each as its lowest and highest value.
#[derive(Debug, Default)]
#[repr(C)]
pub struct PartialShape(pub [i64; 2], pub *const [i64; 2]);

macro_rules! functions {
    ($($name:ident $arguments:tt $(-> $result:ty)?;)*) => {
        #[derive(Debug)]
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn $arguments $(-> $result)?,)*
        }

        impl Functions {
            /// # Safety
            /// The library is OpenVINO, of one of the `YEARS`.
            unsafe fn find(library: &'static libloading::Library) -> Result<Self> {
                // SAFETY: the caller's promise.
                Ok(unsafe { Self { $($name: *library.get(concat!("ov_", stringify!($name)))?,)* } })
            }
        }
    };
}

functions! {
    free(Text);
    get_error_info(Status) -> Text;
    core_create(Out) -> Status;
    core_get_property(Object, Text, Text, *mut Text) -> Status;
    core_set_property(Object, Text, ...) -> Status;
    core_read_model(Object, Text, Text, Out) -> Status;
    core_compile_model(Object, Object, Text, usize, Out, ...) -> Status;
    core_free(Object);
    model_inputs_size(Object, *mut usize) -> Status;
    model_outputs_size(Object, *mut usize) -> Status;
    model_const_input_by_index(Object, usize, Out) -> Status;
    model_const_output_by_index(Object, usize, Out) -> Status;
    model_free(Object);
    port_get_any_name(Object, *mut Text) -> Status;
    port_get_element_type(Object, *mut c_int) -> Status;
    port_get_partial_shape(Object, *mut PartialShape) -> Status;
    partial_shape_free(*mut PartialShape);
    output_const_port_free(Object);
    compiled_model_outputs_size(Object, *mut usize) -> Status;
    compiled_model_create_infer_request(Object, Out) -> Status;
    compiled_model_free(Object);
    infer_request_set_input_tensor_by_index(Object, usize, Object) -> Status;
    infer_request_get_output_tensor_by_index(Object, usize, Out) -> Status;
    infer_request_infer(Object) -> Status;
    infer_request_start_async(Object) -> Status;
    infer_request_wait(Object) -> Status;
    infer_request_free(Object);
    tensor_create(c_int, Shape, Out) -> Status;
    tensor_get_element_type(Object, *mut c_int) -> Status;
    tensor_get_shape(Object, *mut Shape) -> Status;
    tensor_get_byte_size(Object, *mut usize) -> Status;
    tensor_data(Object, *mut *mut u8) -> Status;
    tensor_free(Object);
    shape_free(*mut Shape) -> Status;
}

/// The library is never closed.
#[derive(Debug)]
pub struct Library {
    pub ov: Functions,
    pub version: String,
    /// Each type of element, with this release's number for it.
    pub elements: Vec<(Element, c_int)>,
    /// This function and the next are not in 2023.0.
    pub read_bytes: Option<unsafe extern "C" fn(Object, *const u8, usize, Object, Out) -> Status>,
    last_error: Option<unsafe extern "C" fn() -> Text>,
    /// `ov::InferRequest::reset_state`, from 2024 on. The C API has no function for states.
    pub reset_state: Option<unsafe extern "C" fn(Object)>,
    /// This function and the next are there from 2025.2 on.
    pub add_extension: Option<unsafe extern "C" fn(Object, Text) -> Status>,
    pub from_strings: Option<unsafe extern "C" fn(*const Text, usize, Shape, Out) -> Status>,
}

impl Library {
    pub fn open(path: &Path) -> Result<&'static Self> {
        type OnVersion<T> = unsafe extern "C" fn(*mut [Text; 2]) -> T;
        let shown = path.display();
        // SAFETY: the library is the user's choice. Every release gives its version in this way,
        // and nothing else is called until that is known to be a release with these signatures.
        let mut opened = unsafe {
            let library = &*Box::leak(Box::new(libloading::Library::new(path)?));
            let other = |_| format!("{shown} is not OpenVINO's C library, libopenvino_c.so");
            let get = library.get::<OnVersion<Status>>("ov_get_openvino_version").map_err(other)?;
            let free = library.get::<OnVersion<()>>("ov_version_free").map_err(other)?;
            let mut build = [std::ptr::null(); 2];
            if get(&mut build) != 0 || build[0].is_null() {
                return Err(format!("{shown} does not tell its version of OpenVINO").into());
            }
            let text = CStr::from_ptr(build[0]).to_string_lossy();
            let version = text.split('-').next().unwrap_or_default().to_owned();
            free(&mut build);
            if !YEARS.into_iter().any(|year| version.starts_with(&format!("{year}."))) {
                let (first, last) = YEARS.into_inner();
                let needed = format!("a release from {first} to {last} is needed");
                return Err(format!("{shown} is OpenVINO {version}, and {needed}").into());
            }
            Self {
                ov: Functions::find(library)?,
                version,
                elements: Vec::new(),
                read_bytes: library.get("ov_core_read_model_from_memory_buffer").ok().map(|it| *it),
                last_error: library.get("ov_get_last_err_msg").ok().map(|it| *it),
                add_extension: library.get("ov_core_add_extension").ok().map(|it| *it),
                from_strings: library.get("ov_tensor_create_from_string_array").ok().map(|it| *it),
                reset_state: library.get("_ZN2ov12InferRequest11reset_stateEv").ok().map(|it| *it),
            }
        };
        opened.elements = opened.number_elements().ok_or_else(|| {
            format!("{shown} is OpenVINO {}, whose types of element are unknown", opened.version)
        })?;
        Ok(Box::leak(Box::new(opened)))
    }

    /// Calls a function whose last argument takes its result.
    pub fn get<T: Default>(&self, call: impl FnOnce(*mut T) -> Status) -> Result<T> {
        let mut out = T::default();
        self.check(call(&mut out)).map(|()| out)
    }

    pub fn check(&self, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: a status's name is static, and the last message is a copy that the caller frees.
        let (name, message) = unsafe {
            let name = CStr::from_ptr((self.ov.get_error_info)(status)).to_string_lossy();
            (name, self.last_error.map(|get| self.take_text(get())).unwrap_or_default())
        };
        // Each layer that an exception passes adds a line with its place in OpenVINO's source.
        let is_place = |line: &&str| line.ends_with(':') && line.contains("src/");
        let lines = message.lines().filter(|line| !is_place(line));
        let cause = lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
        // An argument is refused with no message, so the last one is about an earlier error.
        Err(if cause.is_empty() || status == INVALID_ARGUMENT { name.into() } else { cause.into() })
    }

    /// Copies a string, and frees it.
    ///
    /// # Safety
    /// `text` is null, or a string from the runtime that the caller owns.
    pub unsafe fn take_text(&self, text: Text) -> String {
        if text.is_null() {
            return String::new();
        }
        // SAFETY: the caller's promise.
        unsafe {
            let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
            (self.ov.free)(text);
            copy
        }
    }
}

/// Copies an array, which may be null if it is empty.
///
/// # Safety
/// `items` is null, or points to `count` items.
pub unsafe fn copied<T: Clone>(items: *const T, count: usize) -> Vec<T> {
    if items.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(items, count) }.to_vec()
}
