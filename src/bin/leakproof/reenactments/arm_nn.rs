//! After Arm NN's runtime tests, which load and unload a network in a checked scope, and have to
//! tolerate reachable growth.

use std::sync::{Mutex, OnceLock};

use leakproof::{Api, arg};

use super::c_memory::Block;
use super::{Reenactment, Twin};

pub const REENACTMENT: Reenactment = Reenactment {
    name: "arm-nn",
    story: "Arm NN's runtime test, re-enacted: a cache gains an entry at each load, and keeps it",
    declare,
};

/// Made at first use and kept for good, which is no leak.
static BACKENDS: OnceLock<Mutex<Block>> = OnceLock::new();

struct Runtime {
    twin: Twin,
    state: Block,
    kernels: Option<Block>,
}

impl Runtime {
    fn create(twin: Twin) -> Self {
        BACKENDS.get_or_init(|| Mutex::new(Block::new(81_920)));
        Self { twin, state: Block::new(512), kernels: None }
    }

    fn cache_kernel(&mut self) {
        if self.twin == Twin::Faulty || self.kernels.is_none() {
            Block::push(&mut self.kernels, Block::new(160));
        }
    }

    fn load(&mut self, network: &Block) -> Block {
        self.cache_kernel();
        Block::new(network.size())
    }

    fn destroy(mut self) {
        Block::free_list(&mut self.kernels);
        self.state.free();
    }
}

fn declare(api: &mut Api, twin: Twin) {
    let runtime = api.handle_with("runtime", Runtime::destroy);
    let network = api.handle_with("network", Block::free);
    let loaded = api.handle_with("loaded", Block::free);

    api.create("create_runtime", runtime, (), move |()| Runtime::create(twin));
    api.create("create_network", network, arg("layers", 1..=8usize), |layers| {
        Block::new(layers * 256)
    });
    api.call("connect", network.write(), Block::fill_with_ones);
    api.create("optimise", network, network.read(), |network| Block::new(network.size()));
    api.create("load_network", loaded, (runtime.write(), network.read()), |(r, network)| {
        r.load(network)
    });
    api.call("enqueue", (runtime.write(), loaded.read()), |(runtime, _)| {
        runtime.state.fill_with_ones()
    });
    api.call("device_spec", runtime.read(), |_| Block::new(96).free());
    api.call("unload_network", loaded.take(), Block::free);
}
