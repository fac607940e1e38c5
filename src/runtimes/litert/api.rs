//! The part of LiteRT's C API that is used here.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use super::owned::Release;
use crate::models::Result;

/// Any of the runtime's opaque objects.
/// No object for the CPU belongs to a thread. Environments and models are only read once they are
/// made, a compiled model is used through `&mut` alone, and a tensor is not `Sync`.
pub type Object = *mut c_void;
type Out = *mut Object;
type Text = *const c_char;

pub const MOST_AXES: usize = 8;

/// `LiteRtLayout`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Layout {
    /// The rank is in the low seven bits. The next says whether there are strides.
    pub bits: u32,
    pub sizes: [i32; MOST_AXES],
    pub strides: [u32; MOST_AXES],
}

impl Layout {
    pub fn axes(&self) -> &[i32] {
        &self.sizes[..MOST_AXES.min(self.bits as usize & 0x7f)]
    }
}

/// `LiteRtRankedTensorType`: the element's number, and the layout.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TensorType(pub c_int, pub Layout);

/// `LiteRtEnvOption`: a tag, and a value with its type.
#[derive(Debug)]
#[repr(C)]
pub struct EnvironmentOption(pub c_int, pub Any);

/// `LiteRtAny`, when it holds an integer.
#[derive(Debug)]
#[repr(C)]
pub struct Any(pub c_int, pub i64);

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions, without the prefix `LiteRt`.
        #[derive(Debug)]
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            /// # Safety
            /// The library has the ABI that these signatures are from, and is never closed.
            pub unsafe fn find(library: &libloading::Library) -> Result<Self> {
                // SAFETY: the caller's promise.
                Ok(unsafe { Self { $($name: *library.get(concat!("LiteRt", stringify!($name)))?,)* } })
            }
        }
    };
}

functions! {
    CreateEnvironment(c_int, *const EnvironmentOption, Out) -> Status;
    DestroyEnvironment(Object);
    CreateOptions(Out) -> Status;
    SetOptionsHardwareAccelerators(Object, c_int) -> Status;
    CreateOpaqueOptions(Text, Object, Release, Out) -> Status;
    AddOpaqueOptions(Object, Object) -> Status;
    DestroyOptions(Object);
    CreateModelFromFile(Object, Text, Out) -> Status;
    CreateModelFromBuffer(Object, Object, usize, Out) -> Status;
    DestroyModel(Object);
    GetNumModelSignatures(Object, *mut usize) -> Status;
    GetSignatureKey(Object, *mut Text) -> Status;
    GetModelSignature(Object, usize, Out) -> Status;
    GetNumSignatureInputs(Object, *mut usize) -> Status;
    GetNumSignatureOutputs(Object, *mut usize) -> Status;
    GetSignatureInputName(Object, usize, *mut Text) -> Status;
    GetSignatureOutputName(Object, usize, *mut Text) -> Status;
    GetSignatureInputTensorByIndex(Object, usize, Out) -> Status;
    GetSignatureOutputTensorByIndex(Object, usize, Out) -> Status;
    GetRankedTensorType(Object, *mut TensorType) -> Status;
    CreateCompiledModel(Object, Object, Object, Out) -> Status;
    DestroyCompiledModel(Object);
    CompiledModelResizeInputTensor(Object, usize, usize, *const c_int, usize) -> Status;
    GetCompiledModelOutputTensorLayouts(Object, usize, usize, *mut Layout, bool) -> Status;
    GetCompiledModelInputBufferRequirements(Object, usize, usize, Out) -> Status;
    GetCompiledModelOutputBufferRequirements(Object, usize, usize, Out) -> Status;
    RunCompiledModel(Object, usize, usize, *const Object, usize, *const Object) -> Status;
    CompiledModelGetErrorMessages(Object, *mut *mut c_char) -> Status;
    CompiledModelClearErrors(Object) -> Status;
    CreateManagedTensorBuffer(Object, c_int, *const TensorType, usize, Out) -> Status;
    CreateTensorBufferFromHostMemory(*const TensorType, Object, usize, Option<Release>, Out) -> Status;
    DuplicateTensorBuffer(Object) -> Status;
    LockTensorBuffer(Object, *mut *mut u8, c_int) -> Status;
    UnlockTensorBuffer(Object) -> Status;
    DestroyTensorBuffer(Object);
}

/// `LiteRtStatus`.
#[derive(Debug)]
#[must_use]
#[repr(transparent)]
pub struct Status(c_int);

impl Status {
    /// `action` follows "cannot".
    pub fn check(self, action: &str) -> Result<()> {
        let meaning = match self.0 {
            0 => return Ok(()),
            1 => "an invalid argument",
            2 => "no memory",
            5 => "not supported",
            6 => "not found",
            500 | 501 => "an unreadable or damaged file",
            _ => "a failure",
        };
        Err(format!("LiteRT cannot {action} ({meaning}, status {})", self.0).into())
    }
}

/// What a function gives through its last argument.
///
/// # Safety
/// All zeros are a valid `T`.
pub unsafe fn get<T>(action: &str, call: impl FnOnce(*mut T) -> Status) -> Result<T> {
    let mut value = MaybeUninit::zeroed();
    call(value.as_mut_ptr()).check(action)?;
    // SAFETY: it is still zeros, or what the function wrote.
    Ok(unsafe { value.assume_init() })
}
