//! OpenVINO's tensors, and its numbers for the types of their elements.

use std::ffi::{CStr, CString, c_int};

use super::library::{INVALID_ARGUMENT, Library, Object, Shape, Status, Text, copied};
use super::owned::Owned;
use crate::models::{Element, HostTensor, Result};

const NO_STRINGS: &str = "a tensor of strings needs OpenVINO 2025.2 or later";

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
        let mut elements: Vec<_> =
            [Bool, BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64]
                .into_iter()
                .map(|element| Some((element, numbers.find(|it| size(*it) == element.size())?)))
                .collect::<Option<_>>()?;
        if let Ok(sample) = self.strings(&HostTensor::from_strings(&[1], vec!["".into()]).ok()?) {
            elements.push((String, self.element_number(&sample).ok()?));
        }
        Some(elements)
    }

    pub fn element(&self, number: c_int) -> Result<Element> {
        let found = self.elements.iter().find(|it| it.1 == number);
        let lacking = match self.from_strings {
            Some(_) => "8-bit floats and types of under a byte are not supported",
            None => {
                "8-bit floats and types of under a byte are not supported, nor strings before OpenVINO 2025.2"
            }
        };
        Ok(found.ok_or(lacking)?.0)
    }

    pub fn tensor(&'static self, host: &HostTensor) -> Result<Tensor> {
        let found = self.elements.iter().find(|it| it.0 == host.element());
        let (element, number) = found.ok_or(NO_STRINGS)?;
        if *element == Element::String && !host.strings().is_empty() {
            return Ok(Tensor(self, self.strings(host)?));
        }
        let mut tensor = Tensor(self, self.allocate(*number, host.shape())?);
        tensor.fill(host).map(|()| tensor)
    }

    fn allocate(&self, number: c_int, shape: &[usize]) -> Result<Owned> {
        // SAFETY: an unknown number is refused.
        self.create(shape, |shape, out| unsafe { (self.ov.tensor_create)(number, shape, out) })
    }

    fn strings(&self, host: &HostTensor) -> Result<Owned> {
        let create = self.from_strings.ok_or(NO_STRINGS)?;
        let strings = host.strings().iter().map(|text| Ok(CString::new(text.as_str())?));
        let strings = strings.collect::<Result<Vec<_>>>()?;
        let texts: Vec<Text> = strings.iter().map(|text| text.as_ptr()).collect();
        // SAFETY: there are this many C strings, which fill the shape and are copied.
        self.create(host.shape(), |shape, out| unsafe {
            create(texts.as_ptr(), texts.len(), shape, out)
        })
    }

    /// OpenVINO copies the sizes.
    fn create(
        &self,
        shape: &[usize],
        make: impl FnOnce(Shape, *mut Object) -> Status,
    ) -> Result<Owned> {
        let sizes =
            shape.iter().map(|size| Ok(i64::try_from(*size)?)).collect::<Result<Vec<_>>>()?;
        let object = self.get(|out| make(Shape(sizes.len() as i64, sizes.as_ptr()), out))?;
        // SAFETY: the object is new, and this is the function that releases it.
        Ok(unsafe { Owned::new(object, self.ov.tensor_free) })
    }

    fn element_number(&self, tensor: &Owned) -> Result<c_int> {
        // SAFETY: the tensor is live.
        self.get(|out| unsafe { (self.ov.tensor_get_element_type)(tensor.raw(), out) })
    }

    fn byte_size(&self, tensor: &Owned) -> Result<usize> {
        // SAFETY: the tensor is live.
        self.get(|out| unsafe { (self.ov.tensor_get_byte_size)(tensor.raw(), out) })
    }
}

impl Tensor {
    /// Where its bytes are, and how many.
    fn data(&self) -> Result<(*mut u8, usize)> {
        let Self(library, tensor) = self;
        // SAFETY: the tensor is live.
        let data = || library.get(|out| unsafe { (library.ov.tensor_data)(tensor.raw(), out) });
        let len = library.byte_size(tensor)?;
        Ok((if len == 0 { std::ptr::dangling_mut() } else { data()? }, len))
    }

    pub fn to_host(&self) -> Result<HostTensor> {
        let (Self(library, tensor), ov) = (self, &self.0.ov);
        // SAFETY: the tensor is live and dense, and the shape is the caller's to free.
        unsafe {
            let number = library.element_number(tensor)?;
            let (element, (data, len)) = (library.element(number)?, self.data()?);
            let mut shape = library.get(|out| match (ov.tensor_get_shape)(tensor.raw(), out) {
                // Recent releases say this of a scalar, and leave the shape empty.
                INVALID_ARGUMENT => 0,
                status => status,
            })?;
            let sizes = copied(shape.1, shape.0 as usize);
            (ov.shape_free)(&mut shape);
            let sizes: Vec<usize> = sizes.into_iter().map(|size| size as usize).collect();
            if element != Element::String {
                return HostTensor::from_bytes(element, &sizes, copied(data, len));
            }
            // The C API cannot read a string. The data is an array of `std::string`, and in both
            // of libstdc++'s layouts the first word of one points to its C string.
            let count: usize = sizes.iter().product();
            let text = |index| CStr::from_ptr(*data.add(index * (len / count)).cast::<Text>());
            let strings = (0..count).map(|index| text(index).to_string_lossy().into_owned());
            HostTensor::from_strings(&sizes, strings.collect())
        }
    }

    pub fn fill(&mut self, host: &HostTensor) -> Result<()> {
        if !host.strings().is_empty() {
            return self.0.strings(host).map(|made| self.1 = made);
        }
        let ((data, len), bytes) = (self.data()?, host.bytes());
        if len != bytes.len() {
            return Err(format!("{} bytes do not fill a tensor of {len}", bytes.len()).into());
        }
        // SAFETY: the tensor has this many bytes, and a request reads them only during a run.
        unsafe { data.copy_from_nonoverlapping(bytes.as_ptr(), len) };
        Ok(())
    }
}
