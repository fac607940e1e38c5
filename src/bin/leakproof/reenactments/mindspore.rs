//! After a report on MindSpore Lite's NNRt delegate: a copy of the graph is never freed, and
//! executors stay on the device.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leakproof::{Api, arg};

use super::c_memory::Block;
use super::{Reenactment, Twin};

pub const REENACTMENT: Reenactment = Reenactment {
    name: "mindspore",
    story: "MindSpore Lite's NNRt delegate, re-enacted: a graph is never freed, nor a device's executors",
    declare,
};

/// Executors live on the device, where no heap meter can see them.
static EXECUTORS: AtomicU64 = AtomicU64::new(0);

struct Delegate {
    twin: Twin,
    context: Block,
    has_executor: bool,
}

fn shallow_copy_graph() -> Block {
    Block::new(264)
}

impl Delegate {
    fn build(&mut self, is_supported: bool) -> Result<(), &'static str> {
        let graph = shallow_copy_graph();
        if is_supported && !std::mem::replace(&mut self.has_executor, true) {
            EXECUTORS.fetch_add(1, Relaxed);
        }
        if self.twin == Twin::Fixed {
            graph.free();
        }
        if is_supported { Ok(()) } else { Err("the device lacks an operator") }
    }

    fn destroy(self) {
        if self.has_executor && self.twin == Twin::Fixed {
            EXECUTORS.fetch_sub(1, Relaxed);
        }
        self.context.free();
    }
}

fn declare(api: &mut Api, twin: Twin) {
    let delegate = api.handle_with("delegate", Delegate::destroy);
    let tensor = api.handle_with("tensor", Block::free);

    api.create("new_delegate", delegate, (), move |()| Delegate {
        twin,
        context: Block::new(384),
        has_executor: false,
    });
    api.call("build", delegate.write(), |delegate| delegate.build(true));
    api.call("build_unsupported", delegate.write(), |delegate| delegate.build(false)).may_fail();
    api.call("set_threads", (delegate.write(), arg("threads", 1..=8u8)), |(d, _)| {
        d.context.fill_with_ones()
    });
    api.create("new_tensor", tensor, arg("batch", 1..=8usize), |batch| Block::new(batch * 64));
    api.call("fill", tensor.write(), Block::fill_with_ones);
    api.create("predict", tensor, (delegate.write(), tensor.read()), |(_, x)| Block::new(x.size()));
    api.call("device_name", delegate.read(), |_| Block::new(40).free());
    api.gauge("executors", || EXECUTORS.load(Relaxed));
}
