//! Tensors, which LiteRT calls tensor buffers.

use std::ffi::c_int;
use std::rc::Rc;

use super::api::{Layout, MOST_AXES, Object, TensorType, get};
use super::library::Library;
use super::owned::Owned;
use crate::models::{Element, HostTensor, Result};

const HOST_MEMORY: c_int = 1;
const READ: c_int = 0;
const WRITE: c_int = 1;

/// Each with LiteRT's number for it.
#[rustfmt::skip]
const ELEMENTS: [(Element, c_int); 13] = {
    use Element::*;
    [
        (F32, 1), (I32, 2), (U8, 3), (I64, 4), (Bool, 6), (I16, 7), (I8, 9), (F16, 10), (F64, 11),
        (U64, 13), (U32, 16), (U16, 17), (BF16, 19),
    ]
};

impl TensorType {
    fn of(host: &HostTensor) -> Result<Self> {
        let (element, shape) = (host.element(), host.shape());
        let refused = || format!("LiteRT takes no {element:?} tensor of shape {shape:?}");
        let known = ELEMENTS.iter().find(|it| it.0 == element && shape.len() <= MOST_AXES);
        let mut layout = Layout { bits: shape.len() as u32, ..Layout::default() };
        for (to, size) in layout.sizes.iter_mut().zip(shape) {
            *to = (*size).try_into().map_err(|_| refused())?;
        }
        Ok(Self(known.ok_or_else(refused)?.1, layout))
    }

    pub fn element(&self) -> Result<Element> {
        let name = if self.0 == 5 { " (string)" } else { "" };
        let found = ELEMENTS.iter().find(|it| it.1 == self.0).map(|it| it.0);
        Ok(found.ok_or_else(|| format!("its element type {}{name} is not supported", self.0))?)
    }

    fn bytes(&self) -> Result<usize> {
        let times = |bytes: usize, size: &i32| bytes.checked_mul((*size).try_into().ok()?);
        let bytes =
            self.element()?.size().and_then(|one| self.1.axes().iter().try_fold(one, times));
        Ok(bytes.ok_or_else(|| format!("no tensor has the shape {:?}", self.1.axes()))?)
    }
}

/// A copy of some bytes for LiteRT to borrow. It is aligned as LiteRT asks, and has spare bytes at
/// its end, since XNNPACK's kernels read past their data.
#[derive(Debug)]
pub struct Lent(Vec<Line>);

#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
struct Line([u8; 64]);

impl Lent {
    pub fn copy(bytes: &[u8]) -> Self {
        let mut lines = vec![Line([0; 64]); bytes.len().div_ceil(64) + 2];
        for (line, part) in lines.iter_mut().zip(bytes.chunks(64)) {
            line.0[..part.len()].copy_from_slice(part);
        }
        Self(lines)
    }

    pub fn start(&mut self) -> Object {
        self.0.as_mut_ptr().cast()
    }
}

#[derive(Debug)]
pub struct Buffer {
    pub raw: Owned,
    pub kind: TensorType,
    library: &'static Library,
    /// The memory, if it is not LiteRT's. It is dropped after `raw`.
    lent: Option<Rc<Lent>>,
}

impl Library {
    /// A buffer in LiteRT's own memory, which is yet to be filled.
    pub fn buffer(&'static self, kind: TensorType) -> Result<Buffer> {
        let (environment, bytes) = (self.environment.raw(), kind.bytes()?);
        let create = self.api.CreateManagedTensorBuffer;
        // SAFETY: the environment is live, and the type is copied.
        let raw = unsafe {
            get("make a buffer", |out| create(environment, HOST_MEMORY, &kind, bytes, out))?
        };
        // SAFETY: the object is new, and this is the function that releases it.
        let raw = unsafe { Owned::new(raw, self.api.DestroyTensorBuffer) };
        Ok(Buffer { raw, kind, library: self, lent: None })
    }

    pub fn tensor(&'static self, host: &HostTensor) -> Result<Buffer> {
        if host.is_absent {
            extern "C" fn do_nothing(_: Object) {}
            // SAFETY: there is no object, and nothing is done to it.
            let raw = unsafe { Owned::new(std::ptr::null_mut(), do_nothing) };
            return Ok(Buffer { raw, kind: TensorType::of(host)?, library: self, lent: None });
        }
        let mut buffer = self.buffer(TensorType::of(host)?)?;
        buffer.fill(host).map(|()| buffer)
    }

    /// A buffer over memory of the caller's.
    pub fn borrowed_tensor(&'static self, host: &HostTensor) -> Result<Buffer> {
        if host.is_absent {
            return self.tensor(host);
        }
        let (kind, mut lent) = (TensorType::of(host)?, Lent::copy(host.bytes()));
        let (create, bytes) = (self.api.CreateTensorBufferFromHostMemory, host.bytes().len());
        // SAFETY: the memory has that many bytes, and outlives the buffer.
        let raw =
            unsafe { get("make a buffer", |out| create(&kind, lent.start(), bytes, None, out))? };
        // SAFETY: the object is new, and this is the function that releases it.
        let raw = unsafe { Owned::new(raw, self.api.DestroyTensorBuffer) };
        Ok(Buffer { raw, kind, library: self, lent: Some(Rc::new(lent)) })
    }
}

impl Buffer {
    /// Whether it only stands for an input of a signature that is not to run.
    pub fn is_absent(&self) -> bool {
        self.raw.raw().is_null()
    }

    /// Another reference to the same buffer.
    pub fn duplicate(&self) -> Result<Self> {
        if self.is_absent() {
            return self.library.tensor(&HostTensor::absent());
        }
        // SAFETY: the buffer is live. This adds the reference that the new owner gives up.
        unsafe { (self.library.api.DuplicateTensorBuffer)(self.raw.raw()) }
            .check("share a buffer")?;
        // SAFETY: that reference is this one's to give up.
        let raw = unsafe { Owned::new(self.raw.raw(), self.library.api.DestroyTensorBuffer) };
        Ok(Self { raw, lent: self.lent.clone(), ..*self })
    }

    pub fn to_host(&self) -> Result<HostTensor> {
        if self.is_absent() {
            return Ok(HostTensor::absent());
        }
        let mut bytes = vec![0; self.kind.bytes()?];
        // SAFETY: the buffer was made with this many bytes.
        self.locked(READ, |data| unsafe { data.copy_to(bytes.as_mut_ptr(), bytes.len()) })?;
        let shape: Vec<usize> = self.kind.1.axes().iter().map(|size| *size as usize).collect();
        HostTensor::from_bytes(self.kind.element()?, &shape, bytes)
    }

    pub fn fill(&mut self, host: &HostTensor) -> Result<()> {
        if self.is_absent() && host.is_absent {
            return Ok(());
        }
        let (given, bytes) = (TensorType::of(host)?, host.bytes());
        if (given.0, given.1.axes()) != (self.kind.0, self.kind.1.axes()) {
            return Err("the data has another type or shape than the buffer".into());
        }
        // SAFETY: the same type and shape have the same number of bytes.
        self.locked(WRITE, |data| unsafe { data.copy_from(bytes.as_ptr(), bytes.len()) })
    }

    fn locked(&self, mode: c_int, access: impl FnOnce(*mut u8)) -> Result<()> {
        let api = &self.library.api;
        // SAFETY: the buffer is live, and its address is used only while it is locked.
        unsafe {
            access(get("lock a buffer", |out| (api.LockTensorBuffer)(self.raw.raw(), out, mode))?);
            (api.UnlockTensorBuffer)(self.raw.raw()).check("unlock a buffer")
        }
    }
}
