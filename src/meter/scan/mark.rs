//! Follows pointers from the roots, then among the blocks that no root leads to.
//!
//! PERF: the loops over words and blocks are written out, so that they are quick in an unoptimised
//! build too.

use std::ops::Range;

use super::memory::Memory;
use super::roots::{RootKind, Roots};
use super::sort::sort_by_first;
use super::stale::is_stale;
use super::{ADDRESS_BITS, Wanted};
use crate::meter::blocks::Block;
use crate::meter::cpython::{self, Object, Objects};
use crate::meter::ledger::Ledger;
use crate::meter::pages::Pages;
use crate::meter::sites::UNCOUNTED;
use crate::readings::Resource;

const FIRST_BYTES: usize = 16;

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
    pub start: usize,
    pub block: Block,
    is_mapping: bool,
    /// How many bytes past its size the block may use, and so keep pointers in.
    slack: u8,
    /// The Python object in it, if the run has made one there.
    pub object: Option<Object>,
    /// For a weak reference to one of the objects that the scan is about: that one's node.
    referent: Option<u32>,
    pub held: Held,
    /// For a mapping: whether anything pointed to it before it was taken as a root.
    pub reachable: bool,
    pub in_cycle: bool,
}

impl Node {
    /// What a pointer to the whole of it is.
    pub fn own_address(&self) -> usize {
        self.start + self.object.map_or(0, |object| object.offset.into())
    }
}

/// What the oldest of a site's wanted heap blocks begins with.
#[derive(Clone, Copy)]
pub(super) struct Example {
    lap: u32,
    start: usize,
    pub len: usize,
    pub bytes: [u8; FIRST_BYTES],
}

/// The live blocks in address order, each with the pointer by which it was first reached.
pub(super) struct Graph {
    pub nodes: Pages<Node>,
    /// For each site, by its id.
    pub examples: Pages<Option<Example>>,
    /// Each node's start, apart from the rest of it so that a search reads less memory.
    starts: Pages<(usize, u32)>,
    /// No block is outside this range.
    span: Range<usize>,
    queue: Pages<u32>,
    /// While only older blocks are marked: each pointer to one of the run's, and where it is.
    put_off: Option<Pages<(usize, usize, Source)>>,
}

/// Where the words that are being followed are.
#[derive(Clone, Copy)]
enum Source {
    Root { range: u32, is_libc: bool },
    OlderMapping,
    Block(u32),
}

impl Graph {
    /// The ledger's lock keeps every block alive, and the other threads are stopped.
    pub fn of(ledger: &Ledger, roots: &Roots, memory: &mut Memory, wanted: &Wanted) -> Self {
        let mut graph = Self::unmarked(ledger);
        graph.find_objects(ledger, memory, wanted);
        graph.take_examples(ledger, memory, wanted);
        graph.mark_reachable(ledger, roots, memory);
        graph.mark_lost(memory);
        graph
    }

    fn unmarked(ledger: &Ledger) -> Self {
        let count = ledger.heap.len() + ledger.mappings.len();
        let (mut blocks, mut starts) = (Pages::with_capacity(count), Pages::with_capacity(count));
        let mut add = |(start, block): (usize, Block)| {
            starts.push((start, blocks.len() as u32));
            blocks.push(block);
        };
        ledger.heap.iter().for_each(&mut add);
        // An older mapping may be an allocator's, with heap blocks inside it.
        let mappings = || ledger.mappings.iter().filter(|(_, block)| block.site != UNCOUNTED);
        mappings().for_each(&mut add);
        let of_mappings = ledger.heap.len()..ledger.heap.len() + mappings().count();
        ledger.recent.for_each(&ledger.sites, ledger.lap, &mut add);
        sort_by_first(&mut starts);

        let mut nodes = Pages::with_capacity(starts.len());
        for &(start, index) in &*starts {
            let (block, is_mapping) =
                (blocks[index as usize], of_mappings.contains(&(index as usize)));
            let is_c_block = block.site != UNCOUNTED
                && ledger.sites.get(block.site).origin.resource.is_from_malloc();
            let slack = if is_c_block { slack_in_glibc(block.size) } else { 0 };
            let (held, reachable, in_cycle) = (Held::Not, false, false);
            let (object, referent) = (None, None);
            nodes.push(Node {
                start,
                block,
                is_mapping,
                slack,
                object,
                referent,
                held,
                reachable,
                in_cycle,
            });
        }
        let span = match (nodes.first(), nodes.last()) {
            (Some(first), Some(last)) => first.start..last.start + last.block.size + 1,
            _ => 0..0,
        };
        Self { nodes, examples: Pages::new(), starts, span, queue: Pages::new(), put_off: None }
    }

    fn find_objects(&mut self, ledger: &Ledger, memory: &Memory, wanted: &Wanted) {
        let Some(mut objects) = Objects::new() else { return };
        for Node { start, block, object, .. } in &mut *self.nodes {
            if block.site != UNCOUNTED
                && ledger.sites.get(block.site).origin.resource == Resource::PythonHeap
            {
                *object = objects.in_block(*start..*start + block.size, &|at| memory.word(at));
            }
        }
        for index in 0..self.nodes.len() {
            let Node { start, object: Some(object), .. } = self.nodes[index] else { continue };
            let Some(pointer) = object.referent(start, &|at| memory.word(at)) else {
                continue;
            };
            let referent = self.nearest(pointer);
            let node = &self.nodes[referent];
            let is_wanted = node.own_address() == pointer && wanted.may_own(&node.block);
            self.nodes[index].referent = is_wanted.then_some(referent as u32);
        }
    }

    fn take_examples(&mut self, ledger: &Ledger, memory: &Memory, wanted: &Wanted) {
        (0..=ledger.sites.len()).for_each(|_| self.examples.push(None));
        let examples = &mut *self.examples;
        for Node { start, block, is_mapping, .. } in &*self.nodes {
            let example = &mut examples[block.site as usize];
            if wanted.has(block) && !is_mapping && example.is_none_or(|it| block.lap < it.lap) {
                let (len, bytes) = (block.size.min(FIRST_BYTES), [0; FIRST_BYTES]);
                *example = Some(Example { lap: block.lap, start: *start, len, bytes });
            }
        }
        for example in examples.iter_mut().flatten() {
            memory.read_bytes(example.start, &mut example.bytes[..example.len]);
        }
    }

    /// Roots that explain more go first, and each is followed breadth first, for short paths.
    fn mark_reachable(&mut self, ledger: &Ledger, roots: &Roots, memory: &mut Memory) {
        let ranks: [fn(RootKind) -> bool; 4] = [
            |kind| matches!(kind, RootKind::Handle(_)),
            |kind| matches!(kind, RootKind::Static | RootKind::Libc | RootKind::ThreadLocal),
            |kind| kind == RootKind::Thread,
            |kind| kind == RootKind::Stack,
        ];
        let [is_handle, is_static, rest @ ..] = ranks;
        // Nearly every Python object leads to every module, through its class. So the older blocks
        // are marked first, or a leaked object would seem to hold the global that holds it.
        self.put_off = cpython::is_attached().then(Pages::new);
        if self.put_off.is_some() {
            self.mark_from(roots, is_static, memory);
        }
        let put_off = self.put_off.take();
        self.mark_from(roots, is_handle, memory);
        match put_off {
            // Older memory is full of stale words, so the pointers that look real go first.
            Some(pointers) => {
                for only_real in [true, false] {
                    for &(pointer, address, source) in &*pointers {
                        let is_exact = pointer == self.nodes[self.nearest(pointer)].own_address();
                        if !only_real || is_exact && matches!(source, Source::Block(_)) {
                            self.reach(pointer, address, source, None);
                        }
                    }
                    self.follow(memory, None);
                }
            }
            None => self.mark_from(roots, is_static, memory),
        }
        rest.into_iter().for_each(|is_due| self.mark_from(roots, is_due, memory));
        for (start, block) in ledger.mappings.iter().filter(|(_, block)| block.site == UNCOUNTED) {
            self.reach_from(memory, start..start + block.size, Source::OlderMapping, None);
        }
        for take_mappings in [false, true] {
            for (index, node) in self.nodes.iter_mut().enumerate() {
                let is_root = node.block.site == UNCOUNTED || take_mappings && node.is_mapping;
                if is_root && matches!(node.held, Held::Not) {
                    node.held = Held::Itself;
                    self.queue.push(index as u32);
                }
            }
            self.follow(memory, None);
        }
    }

    fn mark_from(&mut self, roots: &Roots, is_due: fn(RootKind) -> bool, memory: &mut Memory) {
        for (range, root) in (0..).zip(&*roots.ranges).filter(|(_, root)| is_due(root.kind)) {
            let source = Source::Root { range, is_libc: root.kind == RootKind::Libc };
            if let RootKind::Handle(_) = root.kind {
                self.reach(root.start, root.start, source, None);
            }
            self.reach_from(memory, root.start..root.end, source, None);
        }
        self.follow(memory, None);
    }

    /// Each block that is still unreached, oldest site first, claims all that it points to. What
    /// stays unclaimed is lost directly, and the rest indirectly.
    fn mark_lost(&mut self, memory: &mut Memory) {
        let mut order = Pages::new();
        for (index, node) in self.nodes.iter_mut().enumerate() {
            match node.held {
                Held::Itself if node.is_mapping => node.held = Held::Not,
                Held::Not => order.push((node.block.site as usize, index as u32)),
                _ => {}
            }
        }
        sort_by_first(&mut order);
        for &(_, leader) in &*order {
            if matches!(self.nodes[leader as usize].held, Held::Not) {
                self.queue.push(leader);
                self.follow(memory, Some(leader));
            }
        }
    }

    fn follow(&mut self, memory: &mut Memory, leader: Option<u32>) {
        let mut next = 0;
        while next < self.queue.len() {
            let index = self.queue[next];
            let Node { start, block, slack, .. } = self.nodes[index as usize];
            let range = start..start + block.size + slack as usize;
            self.reach_from(memory, range, Source::Block(index), leader);
            next += 1;
        }
        self.queue.clear();
    }

    fn reach_from(
        &mut self,
        memory: &mut Memory,
        range: Range<usize>,
        source: Source,
        leader: Option<u32>,
    ) {
        let Range { start: lowest, end: highest } = self.span;
        let untagged = if highest <= ADDRESS_BITS { ADDRESS_BITS } else { usize::MAX };
        memory.read(range, &mut |address, words| {
            let (mut index, count) = (0, words.len());
            while index < count {
                let word = words[index] & untagged;
                if word >= lowest && word < highest {
                    self.reach(word, address + index * size_of::<usize>(), source, leader);
                }
                index += 1;
            }
        });
    }

    /// The last node that starts at or below `pointer`, or else the first.
    fn nearest(&self, pointer: usize) -> usize {
        let starts = &*self.starts;
        let (mut low, mut high) = (0, starts.len());
        while low + 1 < high {
            let middle = (low + high) >> 1;
            if starts[middle].0 <= pointer { low = middle } else { high = middle }
        }
        low
    }

    /// A weak reference holds nothing. And a `WeakSet` has one only because its object lives, so it
    /// is held by that object, which lists all its weak references.
    fn is_weak(&self, from: Source, to: u32) -> bool {
        let referent = |index: u32| self.nodes[index as usize].referent;
        match (from, referent(to)) {
            (Source::Block(from), Some(owner)) => from != owner && referent(from) != Some(owner),
            (Source::Block(from), None) => referent(from) == Some(to),
            (_, owner) => owner.is_some(),
        }
    }

    /// Follows the pointer that is stored at `address`.
    ///
    /// `leader` is the lost block being followed, if it is not a root that is.
    fn reach(&mut self, pointer: usize, address: usize, source: Source, leader: Option<u32>) {
        let index = self.nearest(pointer);
        let Some(node) = self.nodes.get(index) else { return };
        let end = node.start + node.block.size;
        let is_inside = pointer == node.start || pointer > node.start && pointer < end;
        if !is_inside || !matches!(node.held, Held::Not) {
            return;
        }
        // Python's collector links every object to the next, which keeps none of them alive.
        if let Some(object) = node.object
            && pointer < node.start + object.offset as usize
        {
            return;
        }
        let is_left_over = matches!(source, Source::Root { .. }) && is_stale(pointer, address);
        if is_left_over && node.block.site != UNCOUNTED || self.is_weak(source, index as u32) {
            return;
        }
        let node = &mut self.nodes[index];
        if let Some(put_off) = &mut self.put_off
            && node.block.site != UNCOUNTED
        {
            return put_off.push((pointer, address, source));
        }
        let by = match source {
            // glibc points to a free chunk by its header, which overlaps the last word of the
            // block before.
            Source::Root { is_libc: true, .. }
                if pointer > node.start && end - pointer <= size_of::<usize>() =>
            {
                return;
            }
            Source::Root { range, .. } => Held::ByRoot { range, address },
            Source::OlderMapping => Held::Itself,
            Source::Block(holder) => Held::ByBlock(holder),
        };
        if matches!(leader, Some(leader) if leader as usize == index) {
            // A pointer into the block's own middle, like a short string's, is no cycle.
            node.in_cycle |= by != Held::ByBlock(index as u32) || pointer == node.own_address();
            return;
        }
        node.held = by;
        node.reachable = leader.is_none();
        self.queue.push(index as u32);
    }
}

/// The least that `malloc_usable_size` adds to a size. glibc's chunks are multiples of 16 bytes
/// and at least 32, of which 8 are a header.
fn slack_in_glibc(size: usize) -> u8 {
    (if size <= 24 { 24 - size } else { 15 - (size + 7) % 16 }) as u8
}
