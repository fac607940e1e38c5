//! The live blocks: heap blocks by address, and mappings by range.

use super::pages::Pages;
use super::table::Table;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Block {
    /// As requested, without the allocator's padding.
    pub size: usize,
    pub site: u32,
    /// The lap that made it; 0 for the setup and anything older.
    pub lap: u32,
}

/// Addresses are stored inverted, so that no scan can take this table for a root.
pub(super) struct HeapBlocks(Table<Block>);

impl HeapBlocks {
    pub const fn new() -> Self {
        Self(Table::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn insert(&mut self, address: usize, block: Block) -> Option<Block> {
        self.0.insert(!address as u64, block)
    }

    pub fn remove(&mut self, address: usize) -> Option<Block> {
        self.0.remove(!address as u64)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, Block)> {
        self.0.iter().map(|(key, block)| (!key as usize, block))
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
