//! The live blocks: heap blocks by address, and mappings by range.

use super::pages::Pages;
use super::table::Table;

/// From this size on, a block's pages are watched. A smaller one that keeps filling is soon full.
pub(super) const LARGE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Block {
    /// As requested, without the allocator's padding.
    pub size: usize,
    pub site: u32,
    /// The lap that made it; 0 for the setup and anything older.
    pub lap: u32,
}

/// Addresses are stored inverted, so that no scan can take this table for a root.
pub(super) struct HeapBlocks {
    /// Size, site and lap, in 12 bytes.
    blocks: Table<[u32; 3]>,
    /// The sizes that do not fit there.
    huge: Table<usize>,
    /// The blocks whose pages are watched.
    watched: Table<()>,
}

impl HeapBlocks {
    pub const fn new() -> Self {
        Self { blocks: Table::new(), huge: Table::new(), watched: Table::new() }
    }

    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    fn unpack(&self, key: u64, [size, site, lap]: [u32; 3]) -> Block {
        let huge = if size == u32::MAX { self.huge.get(key) } else { None };
        Block { size: huge.unwrap_or(size as usize), site, lap }
    }

    pub fn insert(&mut self, address: usize, Block { size, site, lap }: Block) -> Option<Block> {
        let (key, short) = (!address as u64, size.min(u32::MAX as usize) as u32);
        let old = self.blocks.insert(key, [short, site, lap]).map(|old| self.unpack(key, old));
        if short == u32::MAX {
            self.huge.insert(key, size);
        }
        old
    }

    pub fn remove(&mut self, address: usize) -> Option<Block> {
        let key = !address as u64;
        let block = self.blocks.remove(key).map(|block| self.unpack(key, block))?;
        if block.size >= LARGE {
            self.huge.remove(key);
            self.watched.remove(key);
        }
        Some(block)
    }

    /// For a large block that has just been inserted.
    pub fn watch(&mut self, address: usize) {
        self.watched.insert(!address as u64, ());
    }

    pub fn watched(&self) -> impl Iterator<Item = (usize, Block)> {
        let entry =
            |(key, ()): (u64, ())| Some((!key as usize, self.unpack(key, self.blocks.get(key)?)));
        self.watched.iter().filter_map(entry)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, Block)> {
        self.blocks.iter().map(|(key, block)| (!key as usize, self.unpack(key, block)))
    }
}

/// Disjoint ranges in rising order, each with its start inverted.
pub(super) struct Ranges(Pages<(usize, Block)>);

impl Ranges {
    pub const fn new() -> Self {
        Self(Pages::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The range must be free: call [`Self::cut`] first.
    pub fn insert(&mut self, start: usize, block: Block) {
        let index = self.0.partition_point(|(key, _)| !key < start);
        self.0.insert(index, (!start, block));
    }

    /// Removes `start..end`, and reports each change as (site, bytes, blocks).
    pub fn cut(&mut self, start: usize, end: usize, mut changed: impl FnMut(u32, i64, i64)) {
        let mut index = self.0.partition_point(|(key, block)| !key + block.size <= start);
        while let Some(&(key, block)) = self.0.get(index)
            && !key < end
        {
            self.0.remove(index);
            changed(block.site, -(block.size as i64), -1);
            for (from, to) in [(!key, start), (end, !key + block.size)] {
                if from < to {
                    self.0.insert(index, (!from, Block { size: to - from, ..block }));
                    changed(block.site, (to - from) as i64, 1);
                    index += 1;
                }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, Block)> {
        self.0.iter().map(|&(key, block)| (!key, block))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_of_any_size_comes_back() {
        for size in [0, 1, u32::MAX as usize, usize::MAX / 2] {
            let (mut blocks, block) = (HeapBlocks::new(), Block { size, site: 2, lap: 3 });
            assert_eq!(blocks.insert(64, block), None);
            assert_eq!((blocks.remove(64), blocks.remove(64)), (Some(block), None));
        }
    }

    #[test]
    fn a_partial_unmap_leaves_the_rest() {
        for (cut, left) in [
            ((10, 20), vec![(30, 10)]),
            ((12, 14), vec![(10, 2), (14, 6), (30, 10)]),
            ((15, 35), vec![(10, 5), (35, 5)]),
            ((20, 30), vec![(10, 10), (30, 10)]),
            ((0, 99), vec![]),
        ] {
            let mut ranges = Ranges::new();
            for start in [30, 10] {
                ranges.insert(start, Block { size: 10, ..Block::default() });
            }
            let mut net = (20, 2);
            ranges.cut(cut.0, cut.1, |_, bytes, blocks| net = (net.0 + bytes, net.1 + blocks));
            assert_eq!(ranges.iter().map(|(at, b)| (at, b.size)).collect::<Vec<_>>(), left);
            assert_eq!(net, (left.iter().map(|r| r.1 as i64).sum(), left.len() as i64));
        }
    }
}
