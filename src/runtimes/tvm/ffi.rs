//! TVM's calling convention: every value is an `Any`, and every function takes a list of them.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;

use crate::models::Result;

// The type indices of `tvm/ffi/c_api.h`.
const INT: i32 = 1;
const POINTER: i32 = 4;
const DATA_TYPE: i32 = 5;
const DEVICE: i32 = 6;
const C_STRING: i32 = 8;
const SMALL_STRING: i32 = 11;
const FIRST_OBJECT: i32 = 64;
const STRING: i32 = 65;
const FUNCTION: i32 = 68;
pub const TENSOR: i32 = 70;
pub const ARRAY: i32 = 71;

pub const CPU: i64 = 1;
/// An object's own fields follow its counts, type and deleter.
const HEADER_BYTES: usize = 24;

#[repr(C)]
struct Bytes(*const u8, usize);

impl Bytes {
    /// # Safety
    /// The bytes are live.
    unsafe fn text(&self) -> String {
        // SAFETY: the caller's promise.
        String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(self.0, self.1) }).into_owned()
    }
}

/// An argument, which borrows what it points to.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Any<'a> {
    pub kind: i32,
    small_len: u32,
    pub word: u64,
    borrows: PhantomData<&'a ()>,
}

impl<'a> Any<'a> {
    fn new(kind: i32, word: u64) -> Self {
        Self { kind, word, ..Self::default() }
    }

    pub fn int(value: i64) -> Self {
        Self::new(INT, value as u64)
    }

    pub fn text(text: &'a CStr) -> Self {
        Self::new(C_STRING, text.as_ptr() as u64)
    }

    pub fn pointer(pointer: *const u8) -> Self {
        Self::new(POINTER, pointer as u64)
    }

    /// A `DLDataType` of one lane.
    pub fn data_type(code: u8, bits: u8) -> Self {
        let [low, high] = 1u16.to_ne_bytes();
        Self::new(DATA_TYPE, u64::from_ne_bytes([code, bits, low, high, 0, 0, 0, 0]))
    }

    pub fn cpu() -> Self {
        let [a, b, c, d] = (CPU as i32).to_ne_bytes();
        Self::new(DEVICE, u64::from_ne_bytes([a, b, c, d, 0, 0, 0, 0]))
    }
}

/// The entry points of `libtvm_ffi.so`.
#[derive(Debug)]
pub struct Ffi {
    get_global: unsafe extern "C" fn(&Bytes, &mut u64) -> c_int,
    call: unsafe extern "C" fn(u64, *const Any<'_>, i32, &mut Any<'static>) -> c_int,
    release: unsafe extern "C" fn(u64) -> c_int,
    take_error: unsafe extern "C" fn(&mut u64),
    pub version: [u32; 3],
}

/// A result, which owns a reference to its object if it is one.
#[derive(Debug)]
pub struct Returned(Any<'static>, &'static Ffi);

impl Ffi {
    /// # Safety
    /// `library` is TVM's, and is never closed.
    pub unsafe fn new(library: &libloading::os::unix::Library) -> Result<&'static Self> {
        let mut version = [0; 3];
        // SAFETY: these are the signatures in the header.
        unsafe {
            library.get::<unsafe extern "C" fn(&mut [u32; 3])>("TVMFFIGetVersion")?(&mut version);
            Ok(Box::leak(Box::new(Self {
                get_global: *library.get("TVMFFIFunctionGetGlobal")?,
                call: *library.get("TVMFFIFunctionCall")?,
                release: *library.get("TVMFFIObjectDecRef")?,
                take_error: *library.get("TVMFFIErrorMoveFromRaised")?,
                version,
            })))
        }
    }

    pub fn global(&'static self, name: &str) -> Result<Returned> {
        let mut function = 0;
        // SAFETY: the name is live, and the caller owns the function.
        self.check(unsafe { (self.get_global)(&Bytes(name.as_ptr(), name.len()), &mut function) })?;
        match function {
            0 => Err(format!("this TVM has no function {name}; 0.27 is known to work").into()),
            _ => Ok(Returned(Any::new(FUNCTION, function), self)),
        }
    }

    fn check(&'static self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut error = 0;
        // SAFETY: the caller owns the error, whose fields begin with its kind and its message.
        unsafe {
            (self.take_error)(&mut error);
            if error == 0 {
                return Err("TVM failed without saying why".into());
            }
            let error = Returned(Any::new(FIRST_OBJECT, error), self);
            Err(error.fields::<[Bytes; 2]>()[1].text().into())
        }
    }
}

impl Returned {
    pub fn any(&self) -> Any<'_> {
        self.0
    }

    /// # Safety
    /// It is an object whose fields begin with a `T`.
    pub unsafe fn fields<T>(&self) -> &T {
        // SAFETY: the caller's promise.
        unsafe { &*(self.0.word as *const c_void).byte_add(HEADER_BYTES).cast() }
    }

    pub fn text(&self) -> Option<String> {
        let small = self.0.word.to_ne_bytes();
        match self.0.kind {
            SMALL_STRING => {
                Some(String::from_utf8_lossy(small.get(..self.0.small_len as usize)?).into())
            }
            // SAFETY: a string's fields are its bytes.
            STRING => Some(unsafe { self.fields::<Bytes>().text() }),
            _ => None,
        }
    }

    /// The runtime checks the number and the types of the arguments.
    ///
    /// # Safety
    /// A plain pointer among them is valid for what the function does with it.
    pub unsafe fn call_with_pointers(&self, arguments: &[Any<'_>]) -> Result<Self> {
        if self.0.kind != FUNCTION {
            return Err("there is no such function".into());
        }
        let (mut result, count) = (Any::default(), arguments.len() as i32);
        // SAFETY: the function and the arguments are live, and the result starts as none.
        let status = unsafe { (self.1.call)(self.0.word, arguments.as_ptr(), count, &mut result) };
        let result = Self(result, self.1);
        self.1.check(status).map(|()| result)
    }

    pub fn call(&self, arguments: &[Any<'_>]) -> Result<Self> {
        assert!(arguments.iter().all(|argument| argument.kind != POINTER));
        // SAFETY: there is no plain pointer.
        unsafe { self.call_with_pointers(arguments) }
    }

    pub fn is_none(&self) -> bool {
        self.0.kind == 0
    }
}

impl Drop for Returned {
    fn drop(&mut self) {
        if self.0.kind >= FIRST_OBJECT {
            // SAFETY: this gives up the one reference that `self` owns.
            unsafe { (self.1.release)(self.0.word) };
        }
    }
}
