//! Tensors and their descriptions, in no runtime's terms. A repro is given a copy of this file.

use std::borrow::Cow;

use crate::models::Result;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "repro"), derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Element {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
    String,
    BF16,
}

/// Each with ONNX's number for it.
#[rustfmt::skip]
const ONNX_ELEMENTS: [(Element, i32); 14] = {
    use Element::*;
    [
        (F32, 1), (U8, 2), (I8, 3), (U16, 4), (I16, 5), (I32, 6), (I64, 7), (String, 8), (Bool, 9),
        (F16, 10), (F64, 11), (U32, 12), (U64, 13), (BF16, 16),
    ]
};

impl Element {
    /// The bytes in one element; `None` for strings.
    pub fn size(self) -> Option<usize> {
        Some(match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
            Self::String => return None,
        })
    }

    /// Its number in ONNX.
    #[cfg_attr(not(feature = "onnxruntime"), allow(dead_code))]
    pub(crate) fn onnx(self) -> i32 {
        ONNX_ELEMENTS.iter().find(|(known, _)| *known == self).map_or(0, |(_, number)| *number)
    }

    #[cfg_attr(not(feature = "_onnx"), allow(dead_code))]
    pub(crate) fn from_onnx(number: i32) -> Result<Self> {
        let found = ONNX_ELEMENTS.into_iter().find(|(_, known)| *known == number).map(|it| it.0);
        let name = match number {
            14 | 15 => " (complex)",
            17..=20 => " (8-bit float)",
            21..=23 => " (4 bits)",
            _ => "",
        };
        Ok(found.ok_or_else(|| format!("ONNX's element type {number}{name} is not supported"))?)
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    pub(crate) fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool | Self::String)
    }
}

/// The size of one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "repro"), derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Dim {
    /// Always this size.
    Fixed(usize),
    /// Any size. Axes with one name have one size.
    Free(String),
    /// A constant plus multiples of free dimensions, such as `past + length`.
    Sum(i64, Vec<(String, i64)>),
    /// Any size, with no name. It is called `axisN`, and kept equal across the inputs.
    Unknown,
}

/// What an input is that is no plain tensor. It is described, and made, as a tensor with one more
/// axis in front for each container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "repro"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Container {
    Sequence,
    /// With keys of this type, which count up from 0.
    Map(Element),
}

/// One input or output of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "repro"), derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name in the model.
    pub name: String,
    /// The type of its elements.
    pub element: Element,
    /// Its axes.
    pub shape: Vec<Dim>,
    /// Whether the model leaves even the number of axes open. `shape` then has only those of the
    /// containers.
    #[cfg_attr(not(feature = "repro"), serde(default))]
    pub(crate) is_of_any_rank: bool,
    /// The outermost comes first.
    #[cfg_attr(not(feature = "repro"), serde(default))]
    pub(crate) containers: Vec<Container>,
    #[cfg_attr(not(feature = "repro"), serde(default))]
    pub(crate) need: Need,
}

/// Which runs need an input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(feature = "repro"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Need {
    #[default]
    Always,
    /// It is optional, or has a default.
    Never,
    /// Those of the signature with this name, in a model that has several.
    Signature(String),
}

impl TensorInfo {
    /// Describes a tensor.
    pub fn new(name: impl Into<String>, element: Element, shape: Vec<Dim>) -> Self {
        let (name, containers) = (name.into(), Vec::new());
        Self { name, element, shape, is_of_any_rank: false, containers, need: Need::Always }
    }

    /// Describes a tensor whose number of axes the model does not give.
    pub fn of_any_rank(name: impl Into<String>, element: Element) -> Self {
        Self { is_of_any_rank: true, ..Self::new(name, element, Vec::new()) }
    }
}

/// A tensor in ordinary memory: dense, in row-major order and the machine's byte order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostTensor {
    element: Element,
    shape: Vec<usize>,
    bytes: Cow<'static, [u8]>,
    strings: Vec<String>,
    pub(crate) containers: Vec<Container>,
    pub(crate) is_absent: bool,
}

fn volume(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1usize, |volume, size| volume.checked_mul(*size))
}

impl HostTensor {
    fn without_data(element: Element, shape: &[usize]) -> Self {
        let (bytes, strings, containers) = Default::default();
        Self { element, shape: shape.to_vec(), bytes, strings, containers, is_absent: false }
    }

    /// What stands for an input that a run goes without.
    pub(crate) fn absent() -> Self {
        Self { is_absent: true, ..Self::without_data(Element::Bool, &[0]) }
    }

    /// The same data, with its first axes taken for these containers.
    pub(crate) fn within(self, containers: &[Container]) -> Self {
        Self { containers: containers.to_vec(), ..self }
    }

    /// A tensor of numbers or booleans. The bytes must fill the shape exactly.
    pub fn from_bytes(element: Element, shape: &[usize], bytes: Vec<u8>) -> Result<Self> {
        Self::over(element, shape, bytes.into())
    }

    /// The same, over bytes that may be borrowed.
    pub(crate) fn over(
        element: Element,
        shape: &[usize],
        bytes: Cow<'static, [u8]>,
    ) -> Result<Self> {
        let needed = element.size().and_then(|size| volume(shape)?.checked_mul(size));
        if needed != Some(bytes.len()) {
            return Err(format!(
                "{} bytes do not make a {element:?} tensor of shape {shape:?}",
                bytes.len()
            )
            .into());
        }
        Ok(Self { bytes, ..Self::without_data(element, shape) })
    }

    /// A tensor of strings. They must fill the shape exactly.
    pub fn from_strings(shape: &[usize], strings: Vec<String>) -> Result<Self> {
        if volume(shape) != Some(strings.len()) {
            return Err(format!("{} strings do not fill the shape {shape:?}", strings.len()).into());
        }
        Ok(Self { strings, ..Self::without_data(Element::String, shape) })
    }

    /// The type of its elements.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its data. Empty for a tensor of strings.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its strings. Empty for any other tensor.
    pub fn strings(&self) -> &[String] {
        &self.strings
    }
}
