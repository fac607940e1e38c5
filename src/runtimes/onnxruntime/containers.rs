//! Inputs that are sequences, maps or optional: their types, and how one is made.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::library::Library;
use super::owned::Owned;
use super::table::Object;
use super::value::{TENSOR, Value};
use crate::models::{Container, Dim, Element, HostTensor, Need, Result, TensorInfo};

const SEQUENCE: c_int = 2;
const MAP: c_int = 3;
const OPTIONAL: c_int = 6;

impl Library {
    /// `of` is an `OrtTypeInfo`. All sequences have one length, as all maps have.
    pub fn describe(&self, name: &str, of: &Owned) -> Result<TensorInfo> {
        let api = self.api;
        // SAFETY: the type is live, and is cast only to what it is. A cast borrows from it, and
        // the type of what it holds is a copy that the caller releases.
        unsafe {
            let view = |cast: Getter| api.get(|out| cast(of.raw(), out));
            let inner = |view: Object, get: Getter| {
                self.describe(
                    name,
                    &Owned::new(api.get(|out| get(view, out))?, api.ReleaseTypeInfo()),
                )
            };
            match api.get(|out| api.GetOnnxTypeFromTypeInfo()(of.raw(), out))? {
                TENSOR => {
                    let tensor = view(api.CastTypeInfoToTensorInfo())?;
                    let (element, shape) = self.element_and_shape(tensor)?;
                    Ok(TensorInfo::new(name, element, shape))
                }
                SEQUENCE => {
                    let sequence = view(api.CastTypeInfoToSequenceTypeInfo())?;
                    let mut info = inner(sequence, api.GetSequenceElementType())?;
                    info.shape.insert(0, Dim::Free("items".into()));
                    info.containers.insert(0, Container::Sequence);
                    Ok(info)
                }
                MAP => {
                    let map = view(api.CastTypeInfoToMapTypeInfo())?;
                    let keys = Element::from_onnx(api.get(|out| api.GetMapKeyType()(map, out))?)?;
                    // Each value is one number or string, whatever shape the model declares.
                    let values = inner(map, api.GetMapValueType())?.element;
                    let info = TensorInfo::new(name, values, vec![Dim::Free("entries".into())]);
                    Ok(TensorInfo { containers: vec![Container::Map(keys)], ..info })
                }
                OPTIONAL => {
                    let optional = view(api.CastTypeInfoToOptionalTypeInfo())?;
                    let info = inner(optional, api.GetOptionalContainedTypeInfo())?;
                    Ok(TensorInfo { need: Need::Never, ..info })
                }
                _ => Err(format!("`{name}` is sparse or opaque, which is not supported").into()),
            }
        }
    }

    /// A sequence, a map, or a null pointer for what is absent.
    pub fn container(&'static self, host: &HostTensor) -> Result<Value> {
        let (kind, parts) = match (host.containers.first(), host.shape().first()) {
            // SAFETY: releasing a null pointer does nothing.
            _ if host.is_absent => return Ok(unsafe { self.adopt(null_mut()) }.made_from(host)),
            (Some(Container::Sequence), Some(len)) => {
                (SEQUENCE, (0..*len).map(|index| item(host, index)).collect::<Result<_>>()?)
            }
            (Some(Container::Map(of)), Some(len)) => {
                (MAP, vec![keys(*of, *len)?, host.clone().within(&[])])
            }
            _ => return Err("the data of a sequence or a map needs an axis for its length".into()),
        };
        let parts = parts.iter().map(|part| self.tensor(part)).collect::<Result<Vec<_>>>()?;
        let (api, objects) = (self.api, Vec::from_iter(parts.iter().map(|part| part.object.raw())));
        // SAFETY: the parts are live, and the new value copies or shares what it needs of them.
        let value = unsafe {
            self.adopt(
                api.get(|out| api.CreateValue()(objects.as_ptr(), objects.len(), kind, out))?,
            )
        };
        Ok(value.made_from(host))
    }
}

type Getter = unsafe extern "C" fn(Object, *mut Object) -> super::table::Status;

fn item(sequence: &HostTensor, index: usize) -> Result<HostTensor> {
    let (shape, count) = (&sequence.shape()[1..], sequence.shape()[1..].iter().product::<usize>());
    let item = match sequence.element().size() {
        Some(size) => {
            let bytes = &sequence.bytes()[index * count * size..][..count * size];
            HostTensor::from_bytes(sequence.element(), shape, bytes.to_vec())
        }
        None => {
            HostTensor::from_strings(shape, sequence.strings()[index * count..][..count].to_vec())
        }
    };
    Ok(item?.within(&sequence.containers[1..]))
}

/// ONNX Runtime has maps with two types of key: strings, and integers of 64 bits.
fn keys(element: Element, len: usize) -> Result<HostTensor> {
    if element == Element::String {
        return HostTensor::from_strings(&[len], (0..len).map(|key| key.to_string()).collect());
    }
    let bytes = (0..len as i64).flat_map(i64::to_ne_bytes);
    HostTensor::from_bytes(Element::I64, &[len], bytes.collect())
}
