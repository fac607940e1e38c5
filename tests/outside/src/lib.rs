//! A small engine that does not leak.
//!
//! ```
//! leakproof::install!();
//! leakproof::check(outside::declare);
//! ```
//!
//! ```should_panic
//! leakproof::install!();
//! let report = leakproof::Check::new().save(false).run(|api| {
//!     api.call("lose", (), |()| std::mem::forget(std::hint::black_box(Box::new(1))));
//! });
//! assert_ne!(report.outcome(), leakproof::Outcome::Findings);
//! ```

#![forbid(unsafe_code)]

use leakproof::{Api, arg};

pub struct Model(Vec<f32>);
pub struct Session(f32);
pub struct Tensor(Vec<f32>);

impl Model {
    pub fn load(_path: &str) -> Result<Self, String> {
        Ok(Self(vec![0.5; 16]))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        Err(format!("{bytes:?} is not a model"))
    }

    pub fn session(&self) -> Session {
        Session(self.0.iter().sum())
    }
}

impl Session {
    pub fn run(&mut self, input: &Tensor) -> Option<Tensor> {
        Some(Tensor(input.0.iter().map(|value| value * self.0).collect()))
    }
}

impl Tensor {
    pub fn zeros(batch: usize) -> Self {
        Self(vec![0.0; batch])
    }

    pub fn copy_from(&mut self, from: &Self) {
        self.0.clone_from(&from.0);
    }
}

#[allow(clippy::redundant_closure)]
pub fn declare(api: &mut Api) {
    let model = api.handle::<Model>("model");
    let session = api.handle::<Session>("session");
    let tensor = api.handle::<Tensor>("tensor");

    api.create("load", model, (), |()| Model::load("mlp.onnx"));
    api.create("open", session, model.read(), |m| m.session());
    api.create("zeros", tensor, arg("batch", 1..=64usize), |n| Tensor::zeros(n));
    api.call("copy", (tensor.write(), tensor.read()), |(to, from)| to.copy_from(from));
    api.create("run", tensor, (session.write(), tensor.read()), |(s, x)| s.run(x));
    api.create("load_garbage", model, (), |()| Model::parse(b"junk")).may_fail();
}
