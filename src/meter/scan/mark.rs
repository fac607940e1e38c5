//! Follows pointers from the roots, then among the blocks that no root leads to.

use std::ops::Range;

use super::roots::{RootKind, Roots};
use crate::meter::blocks::Block;
use crate::meter::ledger::Ledger;
use crate::meter::pages::Pages;
use crate::meter::sites::UNCOUNTED;

pub(super) const FIRST_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    /// Not reached: in the end, lost directly.
    Not,
    /// By the word at `address`, in root range number `range`.
    ByRoot {
        range: u32,
        address: usize,
    },
    /// A root in its own right.
    Itself,
    ByBlock(u32),
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    start: usize,
    pub block: Block,
    is_mapping: bool,
    pub held: Held,
    /// For a mapping: whether anything pointed to it before it was taken as a root.
    pub reachable: bool,
    pub in_cycle: bool,
    pub first_bytes: Option<[u8; FIRST_BYTES]>,
}

/// The live blocks in address order, each with the pointer by which it was first reached.
pub(super) struct Graph {
    pub nodes: Pages<Node>,
    queue: Pages<u32>,
}

impl Graph {
    /// The ledger's lock keeps every block alive, and the other threads are stopped.
    pub fn of(ledger: &Ledger, roots: &Roots, sites: &[u32]) -> Self {
        let mut nodes = Pages::with_capacity(ledger.heap.len() + ledger.mappings.len());
        let heap = ledger.heap.iter().map(|entry| (entry, false));
        for ((start, block), is_mapping) in heap.chain(ledger.mappings.iter().map(|e| (e, true))) {
            // An older mapping may be an allocator's, with heap blocks inside it.
            if is_mapping && block.site == UNCOUNTED {
                continue;
            }
            let first_bytes = (sites.contains(&block.site) && !is_mapping)
                .then(|| first_bytes(roots, start..start + block.size.min(FIRST_BYTES)));
            let (held, reachable, in_cycle) = (Held::Not, false, false);
            nodes.push(Node { start, block, is_mapping, held, reachable, in_cycle, first_bytes });
        }
        nodes.sort_unstable_by_key(|node| node.start);
        let mut graph = Self { nodes, queue: Pages::new() };
        graph.mark_reachable(ledger, roots);
        graph.mark_lost(roots);
        graph
    }

    /// Roots that explain more go first, and each is followed breadth first, for short paths.
    fn mark_reachable(&mut self, ledger: &Ledger, roots: &Roots) {
        let ranks: [fn(RootKind) -> bool; 4] = [
            |kind| matches!(kind, RootKind::Handle(_)),
            |kind| matches!(kind, RootKind::Static | RootKind::Libc | RootKind::ThreadLocal),
            |kind| kind == RootKind::Thread,
            |kind| kind == RootKind::Stack,
        ];
        for is_due in ranks {
            for (range, root) in (0..).zip(&*roots.ranges).filter(|(_, root)| is_due(root.kind)) {
                if let RootKind::Handle(_) = root.kind {
                    self.reach(root.start, Held::ByRoot { range, address: root.start }, None);
                }
                for_each_word(roots, root.start..root.end, |address, word| {
                    if root.kind != RootKind::Libc || !self.is_next_chunk(word) {
                        self.reach(word, Held::ByRoot { range, address }, None);
                    }
                });
            }
            self.follow(roots, None);
        }
        for (start, block) in ledger.mappings.iter().filter(|(_, block)| block.site == UNCOUNTED) {
            for_each_word(roots, start..start + block.size, |_, word| {
                self.reach(word, Held::Itself, None);
            });
        }
        for take_mappings in [false, true] {
            for index in 0..self.nodes.len() {
                let node = &mut self.nodes[index];
                let is_root = node.block.site == UNCOUNTED || take_mappings && node.is_mapping;
                if is_root && node.held == Held::Not {
                    node.held = Held::Itself;
                    self.queue.push(index as u32);
                }
            }
            self.follow(roots, None);
        }
    }

    /// Each block that is still unreached, oldest site first, claims all that it points to. What
    /// stays unclaimed is lost directly, and the rest indirectly.
    fn mark_lost(&mut self, roots: &Roots) {
        let mut order = Pages::new();
        for (index, node) in (0..).zip(self.nodes.iter_mut()) {
            if node.is_mapping && node.held == Held::Itself {
                node.held = Held::Not;
            } else if node.held == Held::Not {
                order.push((node.block.site, index));
            }
        }
        order.sort_unstable();
        for &(_, leader) in &*order {
            if self.nodes[leader as usize].held == Held::Not {
                self.queue.push(leader);
                self.follow(roots, Some(leader));
            }
        }
    }

    fn follow(&mut self, roots: &Roots, leader: Option<u32>) {
        let mut next = 0;
        while let Some(&index) = self.queue.get(next) {
            next += 1;
            let node = self.nodes[index as usize];
            for_each_word(roots, node.start..node.start + node.block.size, |_, word| {
                self.reach(word, Held::ByBlock(index), leader);
            });
        }
        self.queue.clear();
    }

    fn holding(&self, pointer: usize) -> Option<usize> {
        // PERF: most words are small numbers.
        if pointer < self.nodes.first()?.start {
            return None;
        }
        let index = self.nodes.partition_point(|node| node.start <= pointer) - 1;
        let node = &self.nodes[index];
        (pointer - node.start < node.block.size.max(1)).then_some(index)
    }

    /// glibc points to a free chunk by its header, which overlaps the last word of the block before.
    fn is_next_chunk(&self, pointer: usize) -> bool {
        self.holding(pointer).map(|index| &self.nodes[index]).is_some_and(|node| {
            pointer > node.start && node.start + node.block.size - pointer <= size_of::<usize>()
        })
    }

    /// `leader` is the lost block being followed, if it is not a root that is.
    fn reach(&mut self, pointer: usize, by: Held, leader: Option<u32>) {
        let Some(index) = self.holding(pointer) else { return };
        let node = &mut self.nodes[index];
        if node.held != Held::Not {
            return;
        }
        if leader == Some(index as u32) {
            // A pointer into the block's own middle, like a short string's, is no cycle.
            node.in_cycle |= by != Held::ByBlock(index as u32) || pointer == node.start;
            return;
        }
        node.held = by;
        node.reachable = leader.is_none();
        self.queue.push(index as u32);
    }
}

fn for_each_word(roots: &Roots, range: Range<usize>, mut visit: impl FnMut(usize, usize)) {
    const WORD: usize = size_of::<usize>();
    for part in roots.readable_parts(range) {
        let mut address = part.start.next_multiple_of(WORD);
        while address + WORD <= part.end {
            // SAFETY: the word is aligned and mapped. It is volatile since it may be padding.
            let word = unsafe { (address as *const usize).read_volatile() };
            if word != 0 {
                visit(address, word);
            }
            address += WORD;
        }
    }
}

fn first_bytes(roots: &Roots, range: Range<usize>) -> [u8; FIRST_BYTES] {
    let mut bytes = [0; FIRST_BYTES];
    for (byte, address) in bytes.iter_mut().zip(roots.readable_parts(range).flatten()) {
        // SAFETY: the byte is mapped.
        *byte = unsafe { (address as *const u8).read_volatile() };
    }
    bytes
}
