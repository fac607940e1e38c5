//! After a report on Tizen's inference engine, over the NNStreamer ML Single API: three handles
//! that nobody destroys.

use leakproof::{Api, arg};

use super::c_memory::Block;
use super::{Reenactment, Twin};

pub const REENACTMENT: Reenactment = Reenactment {
    name: "tizen",
    story: "Tizen's inference engine, re-enacted: three handles of the ML Single API are never destroyed",
    declare,
};

const TENSORS: usize = 2;

fn ml_tensors_info_create() -> Block {
    Block::new(1320)
}

fn ml_tensors_data_create() -> Block {
    let mut data = Block::new(424);
    for tensor in 0..TENSORS {
        *data.field(tensor) = Some(Block::new(2560));
    }
    data
}

fn ml_tensors_data_destroy(data: Block) {
    data.free_with(TENSORS);
}

struct Engine {
    twin: Twin,
    model: Block,
    info: Block,
    buffers: Block,
    output: Block,
}

impl Engine {
    fn open(twin: Twin) -> Self {
        let (model, info) = (Block::new(2048), Block::new(1320));
        Self {
            twin,
            model,
            info,
            buffers: ml_tensors_data_create(),
            output: ml_tensors_data_create(),
        }
    }

    fn query_info(&self) -> usize {
        match self.twin {
            Twin::Faulty => ml_tensors_info_create().size(),
            Twin::Fixed => self.info.size(),
        }
    }

    fn get_tensor_buffers(&mut self) {
        if self.twin == Twin::Faulty {
            let each = (0..TENSORS).map(|_| ml_tensors_data_create());
            let last = each.reduce(|_, next| next).expect("there are tensors");
            ml_tensors_data_destroy(std::mem::replace(&mut self.buffers, last));
        }
    }

    fn run(&mut self) {
        match self.twin {
            Twin::Faulty => self.output = ml_tensors_data_create(),
            Twin::Fixed => self.output.field(0).iter_mut().for_each(Block::fill_with_ones),
        }
    }

    fn close(self) {
        self.model.free();
        self.info.free();
        ml_tensors_data_destroy(self.buffers);
        ml_tensors_data_destroy(self.output);
    }
}

fn declare(api: &mut Api, twin: Twin) {
    let engine = api.handle_with("engine", Engine::close);
    let layer = api.handle_with("layer", Block::free);

    api.create("open", engine, (), move |()| Engine::open(twin));
    api.call("input_info", engine.read(), |engine| _ = engine.query_info());
    api.call("output_info", engine.read(), |engine| _ = engine.query_info());
    api.call("get_buffers", engine.write(), Engine::get_tensor_buffers);
    api.call("run", engine.write(), Engine::run).allocates_nothing();
    api.create("new_layer", layer, arg("rank", 1..=4usize), |rank| Block::new(rank * 8));
    api.call("set_layer", (engine.write(), layer.read()), |(engine, _)| {
        engine.model.fill_with_ones()
    });
    api.call("set_device", (engine.write(), arg("device", 0..3u8)), |_| {});
    api.call("capacity", engine.read(), |_| Block::new(64).free());
}
