//! Five public bug reports, re-enacted on the C heap.
//!
//! None of this is the original code. Each is a small API with the same mistake, and a fixed twin.

pub mod arm_nn;
mod c_memory;
pub mod flashlight;
pub mod mindspore;
pub mod tizen;
pub mod tvm;

use leakproof::Api;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Twin {
    Faulty,
    Fixed,
}

pub struct Reenactment {
    pub name: &'static str,
    pub story: &'static str,
    pub declare: fn(&mut Api, Twin),
}

pub const ALL: [Reenactment; 5] = [
    tvm::REENACTMENT,
    tizen::REENACTMENT,
    arm_nn::REENACTMENT,
    flashlight::REENACTMENT,
    mindspore::REENACTMENT,
];
