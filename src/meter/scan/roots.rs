//! Where a scan starts, and which memory it may read.

use std::ops::Range;

use super::stop::ThreadStack;
use crate::meter::modules::{self, SegmentKind};
use crate::meter::pages::Pages;
use crate::meter::process::page_size;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RootKind {
    Handle(u32),
    Static,
    /// libc's data, where the allocator keeps its own pointers.
    Libc,
    ThreadLocal,
    Thread,
    Stack,
}

#[derive(Clone, Copy)]
pub(super) struct RootRange {
    pub kind: RootKind,
    pub start: usize,
    pub end: usize,
}

pub(super) struct Roots {
    /// A handle's range is the one address that it points to; the others are scanned.
    pub ranges: Pages<RootRange>,
    /// Private writable mappings in rising order. Reading anything else could fault.
    readable: Pages<(usize, usize)>,
}

impl Roots {
    /// Every root but the other threads.
    #[inline(never)]
    pub fn outside_threads(handles: &[(u32, usize)]) -> Option<Self> {
        let mut roots = Self { ranges: Pages::new(), readable: Pages::new() };
        let maps = std::fs::read("/proc/self/maps").ok()?;
        for line in String::from_utf8_lossy(&maps).lines() {
            let (start, rest) = line.split_once('-')?;
            let (end, rest) = rest.split_once(' ')?;
            if rest.starts_with("rw") && rest.get(3..4) == Some("p") {
                let parse = |digits| usize::from_str_radix(digits, 16).ok();
                roots.readable.push((parse(start)?, parse(end)?));
            }
        }
        for &(id, address) in handles {
            roots.add(RootKind::Handle(id), address..address);
        }
        modules::for_each_loaded(&mut |loaded| {
            let is_libc = loaded.path.windows(8).any(|part| part == b"/libc.so");
            for segment in loaded.segments {
                match segment.kind {
                    SegmentKind::Writable if is_libc => roots.add(RootKind::Libc, segment.range),
                    SegmentKind::Writable => roots.add(RootKind::Static, segment.range),
                    SegmentKind::ThreadLocal => roots.add(RootKind::ThreadLocal, segment.range),
                    SegmentKind::ReadOnly => {}
                }
            }
        });
        let this = ThreadStack::here();
        roots.add(RootKind::ThreadLocal, this.control..control_end(this.control));
        roots.add(RootKind::Stack, roots.stack_range(this));
        Some(roots)
    }

    fn add(&mut self, kind: RootKind, range: Range<usize>) {
        self.ranges.push(RootRange { kind, start: range.start, end: range.end });
    }

    pub fn add_thread(&mut self, stack: ThreadStack) {
        self.add(RootKind::Thread, self.stack_range(stack));
    }

    /// A thread's stack, thread-locals and control block lie in that order in one mapping, which
    /// the kernel may have merged with the next.
    fn stack_range(&self, stack: ThreadStack) -> Range<usize> {
        let mapping = self.readable_parts(stack.pointer..usize::MAX).next().unwrap_or(0..0);
        if mapping.contains(&stack.control) {
            mapping.start..mapping.end.min(control_end(stack.control))
        } else {
            mapping
        }
    }

    pub fn readable_parts(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let first = self.readable.partition_point(|&(_, end)| end <= range.start);
        self.readable[first..]
            .iter()
            .take_while(move |&&(start, _)| start < range.end)
            .map(move |&(start, end)| start.max(range.start)..end.min(range.end))
    }
}

/// The control block holds the values of `pthread` keys, and ends with its mapping's last page.
fn control_end(control: usize) -> usize {
    const KEYS_END_BEFORE: usize = 2048;
    (control + KEYS_END_BEFORE).next_multiple_of(page_size())
}
