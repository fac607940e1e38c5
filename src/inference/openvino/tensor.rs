//! OpenVINO's tensors, and its numbers for the types of their elements.

use std::ffi::c_int;

use super::library::{INVALID_ARGUMENT, Library, Owned, Shape, copied};
use crate::inference::{Element, HostTensor, Result};

#[derive(Debug)]
pub struct Tensor(pub &'static Library, pub Owned);

impl Library {
    /// Releases have added and removed types in the middle of `ov_element_type_e`, but have kept
    /// the order of the others. So each has the next number whose tensors are of its size.
    pub fn number_elements(&self) -> Option<Vec<(Element, c_int)>> {
        use Element::*;
        // Eight elements fill whole bytes even if each is a single bit.
        let size =
            |number| self.byte_size(&self.allocate(number, &[8]).ok()?).ok().map(|it| it / 8);
        let mut numbers = 0..32;
        [Bool, BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64]
            .into_iter()
            .map(|element| Some((element, numbers.find(|it| size(*it) == element.size())?)))
            .collect()
    }

    pub fn element(&self, number: c_int) -> Result<Element> {
        let found = self.elements.iter().find(|it| it.1 == number);
        Ok(found.ok_or("strings, 8-bit floats and types of under a byte are not supported")?.0)
    }

    pub fn tensor(&'static self, host: &HostTensor) -> Result<Tensor> {
        let found = self.elements.iter().find(|it| it.0 == host.element());
        let (_, number) = found.ok_or("OpenVINO's C API cannot read a tensor of strings")?;
        let mut tensor = Tensor(self, self.allocate(*number, host.shape())?);
        tensor.fill(host).map(|()| tensor)
    }

    fn allocate(&self, number: c_int, shape: &[usize]) -> Result<Owned> {
        let sizes =
            shape.iter().map(|size| Ok(i64::try_from(*size)?)).collect::<Result<Vec<_>>>()?;
        let shape = Shape(sizes.len() as i64, sizes.as_ptr());
        // SAFETY: the sizes are copied, and an unknown number is refused.
        let object = self.get(|out| unsafe { (self.ov.tensor_create)(number, shape, out) })?;
        Ok(Owned(object, self.ov.tensor_free))
    }

    fn byte_size(&self, tensor: &Owned) -> Result<usize> {
        // SAFETY: the tensor is live.
        self.get(|out| unsafe { (self.ov.tensor_get_byte_size)(tensor.0, out) })
    }
}

impl Tensor {
    /// Where its bytes are, and how many.
    fn data(&self) -> Result<(*mut u8, usize)> {
        let Self(library, tensor) = self;
        // SAFETY: the tensor is live.
        let data = || library.get(|out| unsafe { (library.ov.tensor_data)(tensor.0, out) });
        let len = library.byte_size(tensor)?;
        Ok((if len == 0 { std::ptr::dangling_mut() } else { data()? }, len))
    }

    pub fn to_host(&self) -> Result<HostTensor> {
        let (Self(library, tensor), ov) = (self, &self.0.ov);
        // SAFETY: the tensor is live and dense, and the shape is the caller's to free.
        unsafe {
            let number = library.get(|out| (ov.tensor_get_element_type)(tensor.0, out))?;
            let (element, (data, len)) = (library.element(number)?, self.data()?);
            let mut shape = library.get(|out| match (ov.tensor_get_shape)(tensor.0, out) {
                // Recent releases say this of a scalar, and leave the shape empty.
                INVALID_ARGUMENT => 0,
                status => status,
            })?;
            let sizes = copied(shape.1, shape.0 as usize);
            (ov.shape_free)(&mut shape);
            let sizes: Vec<usize> = sizes.into_iter().map(|size| size as usize).collect();
            HostTensor::from_bytes(element, &sizes, copied(data, len))
        }
    }

    pub fn fill(&mut self, host: &HostTensor) -> Result<()> {
        let ((data, len), bytes) = (self.data()?, host.bytes());
        if len != bytes.len() {
            return Err(format!("{} bytes do not fill a tensor of {len}", bytes.len()).into());
        }
        // SAFETY: the tensor has this many bytes, and a request reads them only during a run.
        unsafe { data.copy_from_nonoverlapping(bytes.as_ptr(), len) };
        Ok(())
    }
}
