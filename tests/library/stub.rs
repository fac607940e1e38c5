//! A runtime for tests of models, which runs a function.

use std::collections::HashMap;
use std::path::Path;

use leakproof::Report;
use leakproof::inference::{Dim, Element, HostTensor, Model, Result, Runtime, TensorInfo};
use serde_json::Value;

use crate::quick;

type Session = HashMap<usize, Vec<u8>>;

/// A runtime whose one model has these inputs, and runs this function. A loaded model takes a
/// thousand times the bytes of its file.
pub struct Stub(
    pub Vec<TensorInfo>,
    pub fn(&mut Session, &[&HostTensor]) -> Result<Vec<HostTensor>>,
);

impl Runtime for Stub {
    type Model = Vec<u8>;
    type Session = Session;
    type Tensor = HostTensor;

    fn load(&self, path: &Path) -> Result<Vec<u8>> {
        self.load_bytes(&std::fs::read(path)?)
    }

    fn load_bytes(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        Ok(vec![0; bytes.len() * 1000])
    }

    fn inputs(&self, _: &Vec<u8>) -> Result<Vec<TensorInfo>> {
        Ok(self.0.clone())
    }

    fn outputs(&self, _: &Vec<u8>) -> Result<Vec<TensorInfo>> {
        Ok(Vec::new())
    }

    fn open(&self, _: &Vec<u8>) -> Result<Session> {
        Ok(Session::new())
    }

    fn tensor(&self, host: &HostTensor) -> Result<HostTensor> {
        Ok(host.clone())
    }

    fn copy_to_host(&self, tensor: &HostTensor) -> Result<HostTensor> {
        Ok(tensor.clone())
    }

    fn copy_from_host(&self, tensor: &mut HostTensor, host: &HostTensor) -> Result<()> {
        tensor.clone_from(host);
        Ok(())
    }

    fn run(&self, session: &mut Session, inputs: &[&HostTensor]) -> Result<Vec<HostTensor>> {
        let fits = |(info, input): (&TensorInfo, &&HostTensor)| {
            (info.element, info.shape.len()) == (input.element(), input.shape().len())
        };
        if inputs.len() != self.0.len() || !self.0.iter().zip(inputs).all(fits) {
            return Err("the inputs do not fit".into());
        }
        self.1(session, inputs)
    }
}

pub fn input(name: &str, element: Element, axes: &[&str]) -> TensorInfo {
    let axis = |axis: &&str| axis.parse().map_or(Dim::Free((*axis).into()), Dim::Fixed);
    TensorInfo::new(name, element, axes.iter().map(axis).collect())
}

#[track_caller]
pub fn check(runtime: Stub) -> Report {
    quick().cases(0).laps(64).run_model(Model::bytes(runtime, "stub", "stub"))
}

pub fn json(report: &Report) -> Value {
    serde_json::from_str(&report.to_json()).unwrap()
}
