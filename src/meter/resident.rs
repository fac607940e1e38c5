//! Which pages of the subject's large blocks, mappings and statics have been touched.
//!
//! Only those are looked at, so the pages of the meter, of the harness, of stacks and of the
//! allocator's free lists never count. Places are kept as page numbers, which no scan takes for
//! pointers.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::blocks::LARGE;
use super::context::InMeter;
use super::ledger::{describe_site, lock, record_modules};
use super::modules::{SegmentKind, for_each_loaded};
use super::pages::{Pages, page_size};
use super::sites::UNCOUNTED;
use crate::readings::Reserver;

/// Even asking which pages of a mapping are in memory takes time in proportion to its size.
const LARGEST: usize = 1 << 38;
const PAGES_AT_ONCE: usize = 4096;

/// Address space that the subject holds, and may touch bit by bit.
pub(crate) struct Reserved {
    /// Its whole pages.
    pub pages: Range<usize>,
    pub bytes: usize,
    /// `None` for a library's or the executable's statics.
    site: Option<u32>,
}

impl Reserved {
    fn new(start: usize, bytes: usize, site: Option<u32>) -> Self {
        Self { pages: start.div_ceil(page_size())..(start + bytes) / page_size(), bytes, site }
    }

    /// Whether it may have been there before the run, in the process that the runner is a fork of.
    pub fn is_older(&self) -> bool {
        self.site.is_none_or(|site| site == UNCOUNTED)
    }

    /// `page` is one that has been touched lately.
    pub fn reserver(&self, page: usize) -> Reserver {
        match self.site {
            Some(UNCOUNTED) => Reserver::Older,
            Some(id) => Reserver::Site(id, describe_site(id)),
            None => {
                let meter = InMeter::enter();
                record_modules(&meter);
                let modules = &lock(&meter).modules;
                let (module, offset) = modules.place(page * page_size(), modules.len());
                Reserver::Static { module: module.unwrap_or_default(), offset }
            }
        }
    }
}

pub(crate) fn reserved() -> Vec<Reserved> {
    let (meter, mut all) = (InMeter::enter(), Vec::new());
    for_each_loaded(&mut |loaded| {
        let statics = loaded.segments.filter(|segment| segment.kind == SegmentKind::Writable);
        all.extend(statics.map(|it| Reserved::new(it.range.start, it.range.len(), None)));
    });
    let ledger = lock(&meter);
    let blocks = ledger.heap.watched().chain(ledger.mappings.iter());
    let site = |id| Some(if ledger.sites.counts(id) { id } else { UNCOUNTED });
    all.extend(blocks.map(|(start, block)| Reserved::new(start, block.size, site(block.site))));
    all.retain(|it| (LARGE..=LARGEST).contains(&it.bytes));
    all
}

/// Private pages that are in use.
#[derive(Default)]
pub(crate) struct Touched {
    /// Those that this process has written to, in rising order.
    own: Vec<Range<usize>>,
    /// How many it shares with the process that it is a fork of, or has only read as zeros. The
    /// kernel's list does not tell these two apart.
    pub shared: usize,
}

impl Touched {
    pub fn own(&self) -> usize {
        self.own.iter().map(Range::len).sum()
    }

    /// The middle one of its own pages that were not touched `earlier`.
    pub fn new_page(&self, earlier: Option<&Self>) -> Option<usize> {
        let old = earlier.map_or(&[][..], |it| &it.own);
        let is_new = |page: &usize| {
            old.get(old.partition_point(|it| it.end <= *page)).is_none_or(|it| !it.contains(page))
        };
        let new = self.own.iter().cloned().flatten().filter(is_new);
        new.clone().nth(new.count() / 2)
    }

    fn add(&mut self, page: usize) {
        match self.own.last_mut() {
            Some(last) if last.end == page => last.end += 1,
            _ => self.own.push(page..page + 1),
        }
    }
}

/// The kernel's list of this process's pages.
pub(crate) struct PageMap(File);

impl PageMap {
    pub fn open() -> Option<Self> {
        File::open("/proc/self/pagemap").ok().map(Self)
    }

    /// A page that another thread unmaps meanwhile is not counted.
    pub fn touched(&self, pages: Range<usize>) -> Touched {
        const PRESENT: u64 = 1 << 63;
        const SWAPPED: u64 = 1 << 62;
        const OF_A_FILE: u64 = 1 << 61;
        const EXCLUSIVE: u64 = 1 << 56;

        let (mut touched, mut bytes) =
            (Touched::default(), vec![0; pages.len().min(PAGES_AT_ONCE) * 8]);
        for first in pages.clone().step_by(PAGES_AT_ONCE) {
            let count = (pages.end - first).min(PAGES_AT_ONCE);
            let bytes = &mut bytes[..count * 8];
            if are_all_absent(first..first + count)
                || self.0.read_exact_at(bytes, first as u64 * 8).is_err()
            {
                continue;
            }
            for (page, entry) in (first..).zip(bytes.as_chunks().0) {
                match u64::from_ne_bytes(*entry) & (PRESENT | SWAPPED | OF_A_FILE | EXCLUSIVE) {
                    PRESENT => touched.shared += 1,
                    flags if flags == PRESENT | EXCLUSIVE || flags == SWAPPED => touched.add(page),
                    _ => {}
                }
            }
        }
        touched
    }

    /// Whether a page that is planted shows, and one that is not does not. A sandbox may offer a list
    /// that says nothing.
    pub fn works(&self) -> bool {
        let _meter = InMeter::enter();
        // SAFETY: zero is a valid byte.
        let mut planted = unsafe { Pages::<u8>::zeroed(page_size()) };
        let page = planted.as_ptr().addr() / page_size();
        let before = self.touched(page..page + 1).own();
        *std::hint::black_box(&mut planted[0]) = 1;
        (before, self.touched(page..page + 1).own()) == (0, 1)
    }
}

/// Shows `visit` one byte for each page, some at a time, with the first page. A byte is zero if its page is
/// not in memory. Returns false as soon as `visit` does, or if some page is not mapped.
///
/// PERF: for address space that was never used, this is many times as quick as the kernel's list.
fn presence(pages: Range<usize>, visit: &mut dyn FnMut(usize, &[u8]) -> bool) -> bool {
    let (mut flags, size) = ([0u8; PAGES_AT_ONCE], page_size());
    pages.clone().step_by(PAGES_AT_ONCE).all(|first| {
        let count = (pages.end - first).min(PAGES_AT_ONCE);
        // SAFETY: the kernel checks the range, and writes one byte for each of its `count` pages.
        let status =
            unsafe { libc::mincore((first * size) as _, count * size, flags.as_mut_ptr().cast()) };
        status == 0 && visit(first, &flags[..count])
    })
}

fn is_blank(flags: &[u8]) -> bool {
    *flags == [0; PAGES_AT_ONCE][..flags.len()]
}

fn are_all_absent(pages: Range<usize>) -> bool {
    presence(pages, &mut |_, flags| is_blank(flags))
}

pub(super) fn pages_in_memory(pages: Range<usize>) -> Option<Vec<usize>> {
    let mut present = Vec::new();
    let is_mapped = presence(pages, &mut |first, flags| {
        if !is_blank(flags) {
            present.extend((first..).zip(flags).filter(|it| *it.1 != 0).map(|it| it.0));
        }
        true
    });
    is_mapped.then_some(present)
}

/// One byte would otherwise touch 2 MiB at once, and the next 8,000 laps might show nothing.
pub(crate) fn turn_off_huge_pages() {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}
