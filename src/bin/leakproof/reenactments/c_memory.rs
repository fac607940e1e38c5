//! Memory as C has it: nothing is freed unless someone frees it.

use std::hint::black_box;
use std::ptr::NonNull;

/// A zeroed block on the C heap, with no destructor. It is not `Copy`, so it can be leaked but
/// never freed twice.
///
/// Its first words can own other blocks, as the fields of a C struct do.
pub struct Block(NonNull<Option<Block>>, usize);

// SAFETY: it owns its memory.
unsafe impl Send for Block {}

impl Block {
    pub fn new(size: usize) -> Self {
        // SAFETY: `calloc` has no preconditions.
        let start = black_box(unsafe { libc::calloc(1, size) });
        Self(NonNull::new(start.cast()).expect("out of memory"), size)
    }

    pub fn size(&self) -> usize {
        self.1
    }

    /// Each field takes 16 bytes. A block has fields or bytes, never both.
    pub fn field(&mut self, index: usize) -> &mut Option<Block> {
        assert!((index + 1) * size_of::<Option<Block>>() <= self.1);
        // SAFETY: the field is inside the block, and all zeros is `None`.
        unsafe { self.0.add(index).as_mut() }
    }

    /// Stands for any write: the first floats become 1.
    pub fn fill_with_ones(&mut self) {
        // SAFETY: the block is writable for its size, and has no fields.
        let floats = unsafe { std::slice::from_raw_parts_mut(self.0.as_ptr().cast(), self.1 / 4) };
        floats.iter_mut().take(4).for_each(|float: &mut f32| *float = 1.0);
    }

    /// Frees this block alone.
    pub fn free(self) {
        // SAFETY: the block came from `calloc`, and `self` is its only owner.
        unsafe { libc::free(self.0.as_ptr().cast()) }
    }

    /// Frees the blocks in its first `fields`, and then itself.
    pub fn free_with(mut self, fields: usize) {
        (0..fields).filter_map(|index| self.field(index).take()).for_each(Self::free);
        self.free();
    }

    /// Puts a block at the head of a list that is linked through field 0.
    pub fn push(list: &mut Option<Self>, mut node: Self) {
        *node.field(0) = list.take();
        *list = Some(node);
    }

    pub fn free_list(list: &mut Option<Self>) {
        while let Some(mut node) = list.take() {
            *list = node.field(0).take();
            node.free();
        }
    }
}
