//! A harmless engine, for a fault to hide in.

use std::any::Any;
use std::hint::black_box;

use leakproof::{Api, Handle, arg};

pub struct Model(Vec<f32>);

pub struct Tensor(pub Vec<f32>);

pub struct Session {
    weights: Vec<f32>,
    extra: Option<Box<dyn Any>>,
}

impl Session {
    /// Whatever a subject wants to keep in a session.
    pub fn extra<T: Default + 'static>(&mut self) -> &mut T {
        self.extra.get_or_insert_with(|| Box::new(T::default())).downcast_mut().unwrap()
    }
}

#[derive(Clone, Copy)]
pub struct Engine {
    pub model: Handle<Model>,
    pub session: Handle<Session>,
    pub tensor: Handle<Tensor>,
}

/// Declares seven operations that leak nothing.
pub fn engine(api: &mut Api) -> Engine {
    let (model, session, tensor) =
        (api.handle("model"), api.handle("session"), api.handle("tensor"));
    api.create("load", model, (), |()| Model(vec![0.5; 64]));
    api.create("open", session, model.read(), |m| Session { weights: m.0.clone(), extra: None });
    api.create("zeros", tensor, arg("batch", 1..=64usize), |n| Tensor(vec![0.0; n]));
    api.call("copy", (tensor.write(), tensor.read()), |(to, from)| to.0.clone_from(&from.0));
    api.create("run", tensor, (session.write(), tensor.read()), |(s, x)| {
        Tensor(vec![s.weights[0]; x.0.len()])
    });
    api.call("describe", model.read(), |m| drop(black_box(format!("{} weights", m.0.len()))));
    api.create("load_garbage", model, (), |()| Err::<Model, _>("not a model".to_owned()))
        .may_fail();
    Engine { model, session, tensor }
}

/// A block on the C heap that has to be freed by hand.
pub struct CBlock(*mut libc::c_void);

unsafe impl Send for CBlock {}

impl CBlock {
    pub fn new(size: usize) -> Self {
        Self(black_box(unsafe { libc::calloc(1, size) }))
    }

    pub fn alias(&self) -> Self {
        Self(black_box(self.0))
    }

    pub fn free(self) {
        unsafe { libc::free(self.0) }
    }

    pub fn free_unless(self, faulty: bool) {
        if !faulty {
            self.free();
        }
    }
}

/// A buffer on the Rust heap that the optimiser cannot remove.
pub fn buffer(size: usize) -> Vec<u8> {
    black_box(vec![1; size])
}

pub fn drop_unless<T>(faulty: bool, value: T) {
    if faulty {
        std::mem::forget(value);
    }
}
