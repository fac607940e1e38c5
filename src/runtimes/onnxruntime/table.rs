//! The part of ONNX Runtime's C API that is used here, and how its errors are read.
//!
//! It is declared here, and not taken from `ort-sys`, since a build can hold only one version of
//! that crate, which may be the very subject that a user wants to check.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::owned::Owned;
use crate::models::Result;

/// The oldest API that has every function below. The table only ever grows at its end.
pub const API_VERSION: u32 = 15;

/// Any of the runtime's opaque objects.
/// The runtime ties no object to a thread, and the binding changes one only through `&mut`.
pub type Object = *mut c_void;
/// Null on success.
pub type Status = *mut c_void;
type Text = *const c_char;
type Out = *mut Object;

/// The runtime's table of functions, which lasts as long as the process.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Table(pub &'static [*const c_void; 252]);

// SAFETY: the table is constant.
unsafe impl Send for Table {}
// SAFETY: as above.
unsafe impl Sync for Table {}

macro_rules! functions {
    ($($index:literal $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        impl Table {
            $(pub fn $name(self) -> unsafe extern "C" fn($($argument),*) $(-> $result)? {
                // SAFETY: this entry of the table is a function with this signature.
                unsafe { std::mem::transmute_copy(&self.0[$index]) }
            })*
        }

        #[test]
        fn each_function_is_where_ort_sys_has_it() {
            $(assert_eq!(std::mem::offset_of!(ort_sys::OrtApi, $name), $index * size_of::<usize>());)*
            let known = [$(concat!($index, " ", stringify!($name))),*];
            for entry in include_str!("runtime.h").split("    F(").skip(1) {
                let words = Vec::from_iter(entry.split(", "));
                assert!(known.contains(&&*format!("{} {}", words[0], words[2])), "{entry}");
            }
        }
    };
}

functions! {
    2 GetErrorMessage(Status) -> Text;
    3 CreateEnv(c_int, Text, Out) -> Status;
    6 DisableTelemetryEvents(Object) -> Status;
    7 CreateSession(Object, Text, Object, Out) -> Status;
    8 CreateSessionFromArray(Object, *const u8, usize, Object, Out) -> Status;
    9 Run(Object, Object, *const Text, *const Object, usize, *const Text, usize, Out) -> Status;
    10 CreateSessionOptions(Out) -> Status;
    13 SetSessionExecutionMode(Object, c_int) -> Status;
    14 EnableProfiling(Object, Text) -> Status;
    17 DisableMemPattern(Object) -> Status;
    19 DisableCpuMemArena(Object) -> Status;
    23 SetSessionGraphOptimizationLevel(Object, c_int) -> Status;
    24 SetIntraOpNumThreads(Object, c_int) -> Status;
    25 SetInterOpNumThreads(Object, c_int) -> Status;
    30 SessionGetInputCount(Object, *mut usize) -> Status;
    31 SessionGetOutputCount(Object, *mut usize) -> Status;
    32 SessionGetOverridableInitializerCount(Object, *mut usize) -> Status;
    33 SessionGetInputTypeInfo(Object, usize, Out) -> Status;
    34 SessionGetOutputTypeInfo(Object, usize, Out) -> Status;
    35 SessionGetOverridableInitializerTypeInfo(Object, usize, Out) -> Status;
    36 SessionGetInputName(Object, usize, Object, Out) -> Status;
    37 SessionGetOutputName(Object, usize, Object, Out) -> Status;
    38 SessionGetOverridableInitializerName(Object, usize, Object, Out) -> Status;
    39 CreateRunOptions(Out) -> Status;
    48 CreateTensorAsOrtValue(Object, *const i64, usize, c_int, Out) -> Status;
    49 CreateTensorWithDataAsOrtValue(Object, *mut u8, usize, *const i64, usize, c_int, Out) -> Status;
    51 GetTensorMutableData(Object, Out) -> Status;
    52 FillStringTensor(Object, *const Text, usize) -> Status;
    53 GetStringTensorDataLength(Object, *mut usize) -> Status;
    54 GetStringTensorContent(Object, *mut u8, usize, *mut usize, usize) -> Status;
    55 CastTypeInfoToTensorInfo(Object, Out) -> Status;
    56 GetOnnxTypeFromTypeInfo(Object, *mut c_int) -> Status;
    60 GetTensorElementType(Object, *mut c_int) -> Status;
    61 GetDimensionsCount(Object, *mut usize) -> Status;
    62 GetDimensions(Object, *mut i64, usize) -> Status;
    63 GetSymbolicDimensions(Object, *mut Text, usize) -> Status;
    65 GetTensorTypeAndShape(Object, Out) -> Status;
    67 GetValueType(Object, *mut c_int) -> Status;
    69 CreateCpuMemoryInfo(c_int, c_int, Out) -> Status;
    76 AllocatorFree(Object, Object) -> Status;
    78 GetAllocatorWithDefaultOptions(Out) -> Status;
    80 GetValue(Object, c_int, Object, Out) -> Status;
    81 GetValueCount(Object, *mut usize) -> Status;
    82 CreateValue(*const Object, usize, c_int, Out) -> Status;
    93 ReleaseStatus(Status);
    94 ReleaseMemoryInfo(Object);
    95 ReleaseSession(Object);
    96 ReleaseValue(Object);
    97 ReleaseRunOptions(Object);
    98 ReleaseTypeInfo(Object);
    99 ReleaseTensorTypeAndShapeInfo(Object);
    100 ReleaseSessionOptions(Object);
    103 CastTypeInfoToMapTypeInfo(Object, Out) -> Status;
    104 CastTypeInfoToSequenceTypeInfo(Object, Out) -> Status;
    105 GetMapKeyType(Object, *mut c_int) -> Status;
    106 GetMapValueType(Object, Out) -> Status;
    107 GetSequenceElementType(Object, Out) -> Status;
    111 SessionGetModelMetadata(Object, Out) -> Status;
    112 ModelMetadataGetProducerName(Object, Object, Out) -> Status;
    113 ModelMetadataGetGraphName(Object, Object, Out) -> Status;
    115 ModelMetadataGetDescription(Object, Object, Out) -> Status;
    116 ModelMetadataLookupCustomMetadataMap(Object, Object, Text, Out) -> Status;
    118 ReleaseModelMetadata(Object);
    123 ModelMetadataGetCustomMetadataMapKeys(Object, Object, *mut Out, *mut i64) -> Status;
    130 AddSessionConfigEntry(Object, Text, Text) -> Status;
    133 RunWithBinding(Object, Object, Object) -> Status;
    134 CreateIoBinding(Object, Out) -> Status;
    135 ReleaseIoBinding(Object);
    136 BindInput(Object, Text, Object) -> Status;
    138 BindOutputToDevice(Object, Text, Object) -> Status;
    140 GetBoundOutputValues(Object, Object, *mut Out, *mut usize) -> Status;
    141 ClearBoundInputs(Object);
    142 ClearBoundOutputs(Object);
    144 CreateAndRegisterAllocator(Object, Object, Object) -> Status;
    157 ReleaseArenaCfg(Object);
    164 CreateArenaCfgV2(*const Text, *const usize, usize, Out) -> Status;
    165 AddRunConfigEntry(Object, Text, Text) -> Status;
    192 HasValue(Object, *mut c_int) -> Status;
    228 RegisterCustomOpsLibrary_V2(Object, Text) -> Status;
    250 CastTypeInfoToOptionalTypeInfo(Object, Out) -> Status;
    251 GetOptionalContainedTypeInfo(Object, Out) -> Status;
}

impl Table {
    /// # Safety
    /// `status` has just been returned by the runtime.
    pub unsafe fn check(self, status: Status) -> Result<()> {
        if status.is_null() {
            return Ok(());
        }
        // SAFETY: a status is its caller's to release.
        let status = unsafe { Owned::new(status, self.ReleaseStatus()) };
        // SAFETY: the message lasts as long as the status.
        Err(unsafe { CStr::from_ptr(self.GetErrorMessage()(status.raw())) }
            .to_string_lossy()
            .into())
    }

    /// What `call` writes to its last argument.
    ///
    /// # Safety
    /// `call` returns a status of the runtime's.
    pub unsafe fn get<T: Default>(self, call: impl FnOnce(*mut T) -> Status) -> Result<T> {
        let mut out = T::default();
        // SAFETY: the caller's promise.
        unsafe { self.check(call(&mut out)) }.map(|()| out)
    }
}
