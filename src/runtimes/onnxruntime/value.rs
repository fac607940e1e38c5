//! ONNX Runtime's values: tensors, sequences and maps.

use std::ffi::{CStr, CString, c_int};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::library::Library;
use super::owned::Owned;
use super::table::Object;
use crate::models::{Dim, Element, HostTensor, Result};

pub const TENSOR: c_int = 1;

/// Memory of the caller's that a tensor points into. The runtime writes it through shared pointers.
pub type Buffer = Arc<[AtomicU64]>;

#[derive(Debug)]
pub struct Value {
    library: &'static Library,
    pub object: Owned,
    /// It is dropped after the tensor that borrows it.
    pub buffer: Option<Buffer>,
    /// What it was made from, if it is no tensor.
    source: Option<Box<HostTensor>>,
}

impl Library {
    /// # Safety
    /// `info` is a live `OrtTensorTypeAndShapeInfo`.
    pub unsafe fn element_and_shape(&self, info: Object) -> Result<(Element, Vec<Dim>)> {
        let api = self.api;
        // SAFETY: the caller's promise. The names last as long as `info`.
        unsafe {
            let element =
                Element::from_onnx(api.get(|out| api.GetTensorElementType()(info, out))?)?;
            let rank = api.get(|out| api.GetDimensionsCount()(info, out))?;
            let (mut sizes, mut names) = (vec![0; rank], vec![c"".as_ptr(); rank]);
            api.check(api.GetDimensions()(info, sizes.as_mut_ptr(), rank))?;
            if sizes.iter().any(|size| *size < 0) {
                api.check(api.GetSymbolicDimensions()(info, names.as_mut_ptr(), rank))?;
            }
            let dim = |(size, name)| match usize::try_from(size) {
                Ok(size) => Dim::Fixed(size),
                Err(_) => Dim::Free(CStr::from_ptr(name).to_string_lossy().into_owned()),
            };
            Ok((element, sizes.into_iter().zip(names).map(dim).collect()))
        }
    }

    /// # Safety
    /// `object` is an `OrtValue` that the caller owns.
    pub unsafe fn adopt(&'static self, object: Object) -> Value {
        // SAFETY: the caller's promise.
        let object = unsafe { Owned::new(object, self.api.ReleaseValue()) };
        Value { library: self, object, buffer: None, source: None }
    }

    /// A tensor in the runtime's own memory, with no data set.
    pub fn empty_tensor(&'static self, element: Element, shape: &[usize]) -> Result<Value> {
        let (api, sizes, rank) = (self.api, shape.as_ptr().cast(), shape.len());
        // SAFETY: a `usize` is as wide as an `int64_t`, and the runtime refuses a negative size.
        unsafe {
            let create = api.CreateTensorAsOrtValue();
            Ok(self.adopt(api.get(|out| create(self.allocator, sizes, rank, element.onnx(), out))?))
        }
    }

    pub fn tensor(&'static self, host: &HostTensor) -> Result<Value> {
        if !is_plain(host) {
            return self.container(host);
        }
        let mut tensor = self.empty_tensor(host.element(), host.shape())?;
        tensor.fill(host).map(|()| tensor)
    }

    /// A tensor over a buffer of the caller's. Strings, sequences and maps are copied.
    pub fn borrowed_tensor(&'static self, host: &HostTensor) -> Result<Value> {
        if host.element() == Element::String || !is_plain(host) {
            return self.tensor(host);
        }
        let (api, shape, len) = (self.api, host.shape(), host.bytes().len());
        let buffer: Buffer = (0..=len / size_of::<u64>()).map(|_| AtomicU64::new(0)).collect();
        let (data, element) = (buffer.as_ptr().cast_mut().cast(), host.element().onnx());
        // SAFETY: the buffer is aligned and large enough, and outlives the tensor.
        let mut tensor = unsafe {
            let (create, sizes) = (api.CreateTensorWithDataAsOrtValue(), shape.as_ptr().cast());
            self.adopt(
                api.get(|out| create(self.cpu.raw(), data, len, sizes, shape.len(), element, out))?,
            )
        };
        tensor.buffer = Some(buffer);
        tensor.fill(host).map(|()| tensor)
    }
}

fn is_plain(host: &HostTensor) -> bool {
    host.containers.is_empty() && !host.is_absent
}

impl Value {
    pub fn made_from(self, host: &HostTensor) -> Self {
        Self { source: Some(Box::new(host.clone())), ..self }
    }

    /// `None` for a sequence, a map, or an optional value that is absent.
    pub fn element_and_shape(&self) -> Result<Option<(Element, Vec<usize>)>> {
        let (api, value) = (self.library.api, self.object.raw());
        // SAFETY: the value is live, and is a tensor by the time that it is asked for its shape.
        let (element, dims) = unsafe {
            if !self.is_present()? || api.get(|out| api.GetValueType()(value, out))? != TENSOR {
                return Ok(None);
            }
            let info = api.get(|out| api.GetTensorTypeAndShape()(value, out))?;
            let info = Owned::new(info, api.ReleaseTensorTypeAndShapeInfo());
            self.library.element_and_shape(info.raw())?
        };
        let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { 0 };
        Ok(Some((element, dims.iter().map(size).collect())))
    }

    fn is_present(&self) -> Result<bool> {
        let (api, value) = (self.library.api, self.object.raw());
        // SAFETY: the value is live.
        Ok(!value.is_null() && unsafe { api.get(|out| api.HasValue()(value, out)) }? != 0)
    }

    pub fn fill(&mut self, host: &HostTensor) -> Result<()> {
        // A sequence or a map cannot be written to.
        if !is_plain(host) {
            return self.library.container(host).map(|made| *self = made);
        }
        if self.element_and_shape()? != Some((host.element(), host.shape().to_vec())) {
            return Err("the tensors differ in type or shape".into());
        }
        let (api, value, bytes) = (self.library.api, self.object.raw(), host.bytes());
        let strings = host.strings().iter().map(|text| CString::new(text.as_str()));
        let strings = strings.collect::<std::result::Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = strings.iter().map(|text| text.as_ptr()).collect();
        // SAFETY: the tensor has the host's type and shape, so as many strings or bytes.
        unsafe {
            if !pointers.is_empty() {
                api.check(api.FillStringTensor()(value, pointers.as_ptr(), pointers.len()))?;
            } else if !bytes.is_empty() {
                let data = api.get(|out| api.GetTensorMutableData()(value, out))?;
                data.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            }
        }
        Ok(())
    }

    /// Of a sequence or a map, every part is read. An output gives its last part, and an input
    /// what it was made from.
    pub fn to_host(&self) -> Result<HostTensor> {
        let (api, value) = (self.library.api, self.object.raw());
        let Some((element, shape)) = self.element_and_shape()? else { return self.read_parts() };
        let count: usize = shape.iter().product();
        // SAFETY: the tensor holds `count` elements, and each buffer is as large as is said.
        unsafe {
            if let Some(size) = element.size() {
                let data = api.get(|out| api.GetTensorMutableData()(value, out))?;
                let bytes = match count {
                    0 => Vec::new(),
                    _ => std::slice::from_raw_parts(data.cast::<u8>(), count * size).to_vec(),
                };
                return HostTensor::from_bytes(element, &shape, bytes);
            }
            let len = api.get(|out| api.GetStringTensorDataLength()(value, out))?;
            let (mut text, mut starts) = (vec![0; len], vec![len; count + 1]);
            let read = api.GetStringTensorContent();
            api.check(read(value, text.as_mut_ptr(), len, starts.as_mut_ptr(), count))?;
            let strings = starts.windows(2).map(|at| String::from_utf8_lossy(&text[at[0]..at[1]]));
            HostTensor::from_strings(&shape, strings.map(String::from).collect())
        }
    }

    fn read_parts(&self) -> Result<HostTensor> {
        let (library, api, value) = (self.library, self.library.api, self.object.raw());
        let mut last = HostTensor::from_strings(&[0], Vec::new())?;
        if self.is_present()? {
            // SAFETY: the value is live, and each part is a copy that the caller owns.
            unsafe {
                for index in 0..api.get(|out| api.GetValueCount()(value, out))? as c_int {
                    let part =
                        api.get(|out| api.GetValue()(value, index, library.allocator, out))?;
                    last = library.adopt(part).to_host()?;
                }
            }
        }
        Ok(self.source.as_deref().cloned().unwrap_or(last))
    }
}
