//! After a Valgrind log of Flashlight's speech inference, which had four records.

use std::cell::RefCell;

use leakproof::{Api, arg};

use super::c_memory::Block;
use super::{Reenactment, Twin};

pub const REENACTMENT: Reenactment = Reenactment {
    name: "flashlight",
    story: "Flashlight's speech inference, re-enacted: four leaks behind one Valgrind log",
    declare,
};

const BEAMS: usize = 4;

struct Decoder {
    twin: Twin,
    hypotheses: Option<Block>,
}

impl Decoder {
    fn new_hypothesis_table() -> Block {
        let mut table = Block::new(472);
        for beam in 0..BEAMS {
            *table.field(beam) = Some(Block::new(2048));
        }
        table
    }

    fn begin(&mut self) {
        if self.twin == Twin::Fixed {
            self.end();
        }
        self.hypotheses = Some(Self::new_hypothesis_table());
    }

    fn end(&mut self) {
        if let Some(table) = self.hypotheses.take() {
            table.free_with(BEAMS);
        }
    }
}

/// A maths library's handle, which each thread makes at first use.
struct LibraryHandle(Option<Block>, Twin);

thread_local! {
    static HANDLE: RefCell<Option<LibraryHandle>> = const { RefCell::new(None) };
}

fn create_library_handle(twin: Twin) -> LibraryHandle {
    LibraryHandle(Some(Block::new(1024)), twin)
}

impl Drop for LibraryHandle {
    fn drop(&mut self) {
        self.0.take().filter(|_| self.1 == Twin::Fixed).into_iter().for_each(Block::free);
    }
}

struct Trie {
    root: Block,
    twin: Twin,
}

impl Trie {
    fn insert(&mut self) {
        Block::push(self.root.field(0), Block::new(88));
    }

    /// The real trie is bounded by its lexicon; this one keeps only the latest word.
    fn set_word(&mut self, letters: usize) {
        Block::free_list(self.root.field(0));
        (0..letters).for_each(|_| self.insert());
    }

    fn destroy(mut self) {
        if self.twin == Twin::Fixed {
            Block::free_list(self.root.field(0));
        }
        self.root.free();
    }
}

/// An array from a caching allocator, which keeps a record of each block.
struct Array {
    data: Block,
    record: Block,
    twin: Twin,
}

fn new_block_record() -> Block {
    Block::new(48)
}

impl Array {
    fn new(frames: usize, twin: Twin) -> Self {
        Self { data: Block::new(frames * 320), record: new_block_record(), twin }
    }

    fn release(self) {
        self.data.free();
        if self.twin == Twin::Fixed {
            self.record.free();
        }
    }
}

fn declare(api: &mut Api, twin: Twin) {
    let trie = api.handle_with("trie", Trie::destroy);
    let decoder = api.handle_with("decoder", |mut decoder: Decoder| decoder.end());
    let array = api.handle_with("array", Array::release);

    api.create("new_trie", trie, (), move |()| Trie { root: Block::new(64), twin });
    api.call("insert_word", (trie.write(), arg("letters", 2..=6usize)), |(trie, n)| {
        trie.set_word(n)
    });
    api.call("smear", trie.write(), |_| Block::new(128).free());
    api.create("new_decoder", decoder, (), move |()| Decoder { twin, hypotheses: None });
    api.call("decode_begin", decoder.write(), Decoder::begin);
    api.call("decode_step", (decoder.write(), array.read()), |_| Block::new(512).free());
    api.call("decode_end", decoder.write(), Decoder::end);
    api.call("best_hypothesis", decoder.read(), |_| Block::new(200).free());
    api.create("new_array", array, arg("frames", 1..=16usize), move |frames| {
        Array::new(frames, twin)
    });
    api.call("forward", (), move |()| {
        HANDLE.with_borrow_mut(|handle| {
            _ = handle.get_or_insert_with(|| create_library_handle(twin))
        });
    });
}
