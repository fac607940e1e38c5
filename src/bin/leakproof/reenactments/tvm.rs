//! After a report on Apache TVM's Android binding: an app that ran inference in a loop died
//! overnight.

use leakproof::{Api, arg};

use super::c_memory::Block;
use super::{Reenactment, Twin};

pub const REENACTMENT: Reenactment = Reenactment {
    name: "tvm",
    story: "Apache TVM's Android binding, re-enacted: a copy overwrites its staging tensor's pointer",
    declare,
};

/// One row of a batch: 17,408 floats.
const ROW: usize = 69_632;

struct Tensor {
    data: Block,
}

impl Tensor {
    fn empty(batch: usize) -> Self {
        Self { data: Block::new(batch * ROW) }
    }

    fn stage(&self) -> Self {
        let mut data = Block::new(self.data.size());
        data.fill_with_ones();
        Self { data }
    }

    fn copy_from_host(&mut self, twin: Twin) {
        let host = Block::new(self.data.size());
        let mut staging = self.stage();
        match twin {
            Twin::Faulty => staging.data = host,
            Twin::Fixed => host.free(),
        }
        staging.free();
    }

    fn free(self) {
        self.data.free();
    }
}

fn declare(api: &mut Api, twin: Twin) {
    let module = api.handle_with("module", Block::free);
    let tensor = api.handle_with("tensor", Tensor::free);

    api.create("load_module", module, (), |()| Block::new(4096));
    api.create("empty", tensor, arg("batch", 1..=2usize), Tensor::empty);
    api.call("copy_from_host", tensor.write(), move |tensor| tensor.copy_from_host(twin));
    api.call("copy_to_host", tensor.read(), |_| Block::new(256).free());
    api.call("shape", tensor.read(), |_| Block::new(32).free());
    api.call("set_input", (module.write(), tensor.read()), |(module, _)| module.fill_with_ones());
    api.call("run", module.write(), |_| Block::new(1024).free());
    api.create("get_output", tensor, module.read(), |_| Tensor::empty(1));
}
