//! OpenVINO, opened at run time.
#![allow(unsafe_code, dead_code, missing_docs)]

use super::locate::Whereabouts;
use super::native::{forward_to_binding, runtime_type};
use super::{Format, HostTensor, Result, Runtime, TensorInfo};

const WHEREABOUTS: Whereabouts = Whereabouts {
    name: "OpenVINO",
    file: "libopenvino_c.so",
    variable: "OPENVINO_LIBRARY_PATH",
    package: ("openvino", "libs"),
    install: "pip install openvino",
};

runtime_type! {
    /// OpenVINO.
    OpenVino
}

impl Runtime for OpenVino {
    type Model = Thing;
    type Session = Thing;
    type Tensor = Thing;
    const FORMAT: Format = Format::OpenVino;
    forward_to_binding!();
}

// PLACEHOLDER: replace with the binding.
#[derive(Clone, Debug, Default)]
pub struct Options;
impl Options {
    fn set(&mut self, _: &str, _: &str) -> Result<()> {
        Err("todo".into())
    }
}
#[derive(Debug)]
pub struct Library {
    version: String,
}
impl Library {
    fn open_<T>() -> Result<T> {
        Err("todo".into())
    }
    fn load(&self, _: &std::path::Path, _: &Options) -> Result<Thing> {
        Self::open_()
    }
    fn load_bytes(&self, _: &[u8], _: &Options) -> Result<Thing> {
        Self::open_()
    }
    fn tensor(&self, _: &HostTensor) -> Result<Thing> {
        Self::open_()
    }
    fn open(_: &std::path::Path) -> Result<&'static Self> {
        Self::open_()
    }
}
#[derive(Debug)]
pub struct Thing;
impl Thing {
    fn inputs(&self) -> Result<Vec<TensorInfo>> {
        Library::open_()
    }
    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        Library::open_()
    }
    fn open(&self, _: &Options) -> Result<Self> {
        Library::open_()
    }
    fn run(&self, _: &[&Self]) -> Result<Vec<Self>> {
        Library::open_()
    }
    fn to_host(&self) -> Result<HostTensor> {
        Library::open_()
    }
    fn fill(&self, _: &HostTensor) -> Result<()> {
        Library::open_()
    }
}
