//! Where a scan starts.

use std::ops::Range;
use std::sync::OnceLock;

use super::memory::Memory;
use super::stop::ThreadStack;
use crate::meter::modules::{self, SegmentKind};
use crate::meter::pages::Pages;
use crate::meter::pages::page_size;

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
}

/// Where the loader has put the first thread's thread-locals and control block, if another thread
/// is to scan. Every other thread has them beside its stack.
static FIRST_THREAD: OnceLock<Range<usize>> = OnceLock::new();

/// The first thread calls this before the kernel has merged that mapping with the program's own.
#[cfg(all(c_hooks, feature = "ffi"))]
pub(in crate::meter) fn remember_first_thread() {
    let _meter = crate::meter::context::InMeter::enter();
    if let Some(memory) = Memory::now() {
        _ = FIRST_THREAD.set(memory.mapping_around(ThreadStack::here().control));
    }
}

impl Roots {
    pub fn of_handles_and_modules(handles: &[(u32, usize)]) -> Self {
        let mut roots = Self { ranges: Pages::new() };
        for &(id, address) in handles {
            roots.add(RootKind::Handle(id), address..address);
        }
        if let Some(range) = FIRST_THREAD.get() {
            roots.add(RootKind::ThreadLocal, range.clone());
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
        roots
    }

    fn add(&mut self, kind: RootKind, range: Range<usize>) {
        self.ranges.push(RootRange { kind, start: range.start, end: range.end });
    }

    pub fn add_this_thread(&mut self, this: ThreadStack, memory: &Memory) {
        self.add(RootKind::ThreadLocal, this.control..control_end(this.control));
        self.add(RootKind::Stack, stack_range(this, memory));
    }

    pub fn add_thread(&mut self, stack: ThreadStack, memory: &Memory) {
        self.add(RootKind::Thread, stack_range(stack, memory));
    }
}

/// A thread's stack, thread-locals and control block lie in that order in one mapping, which the
/// kernel may have merged with the next.
fn stack_range(stack: ThreadStack, memory: &Memory) -> Range<usize> {
    let mapping = memory.rest_of_mapping(stack.pointer);
    if mapping.contains(&stack.control) {
        mapping.start..mapping.end.min(control_end(stack.control))
    } else {
        mapping
    }
}

/// The control block holds the values of `pthread` keys, and ends with its mapping's last page.
fn control_end(control: usize) -> usize {
    const KEYS_END_BEFORE: usize = 2048;
    (control + KEYS_END_BEFORE).next_multiple_of(page_size())
}
