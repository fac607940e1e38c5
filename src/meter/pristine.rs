//! A copy of all the memory that a subject can reach before its first call.
//!
//! A run that leaves that memory as it was, byte for byte, has left nothing that a later run could come
//! upon, so the two may share a process. What it lost does not matter, as nothing points to that.

use std::ffi::c_char;
use std::hint::black_box;
use std::ops::Range;

use super::context::{self, InMeter};
use super::ledger::{self, lock};
use super::modules::{SegmentKind, for_each_loaded};
use super::pages::{page_size, place_of};
use super::resident::pages_in_memory;
use super::scan::Memory;
use super::{clock, process, slots, threads};

/// Beyond either of these, comparing would take about as long as a fork.
const MOST_BYTES: usize = 2 << 20;
const MOST_BLOCKS: usize = 1 << 14;
/// The same for address space that has never been used.
const MOST_BLANK: usize = 1 << 30;

/// The allocator, the loader and the unwinder keep their own books there.
const SYSTEM_LIBRARIES: [&[u8]; 4] = [b"libc.so", b"libpthread.so", b"ld-linux", b"libgcc_s.so"];

type Places = Vec<Range<usize>>;

#[derive(Default)]
pub(crate) struct Pristine {
    /// The places that have been copied, and all their bytes in a row.
    copied: Places,
    bytes: Vec<u8>,
    /// The numbers of pages that had never been used.
    blank: Places,
    modules: usize,
    mappings: usize,
}

impl Pristine {
    /// This thread's stack is copied above `floor`. `None` if there is too much, or some cannot be read.
    ///
    /// The copy is made within the meter, so that no scan takes it for a root.
    pub fn copy(floor: usize) -> Option<Self> {
        let meter = InMeter::enter();
        stir_the_harness();
        let mut places = subjects_places(&meter, floor)?;
        let holes = [ledger::place(), context::place(), place_of(&slots::FLAGS)];
        holes.into_iter().chain(clock::places()).for_each(|hole| cut(&mut places, hole));
        let first = Self::of(&meter, &places)?;
        stir_the_harness();
        first.changed_words().into_iter().for_each(|word| cut(&mut places, word));
        Self::of(&meter, &places)
    }

    pub fn is_intact(&self) -> bool {
        let mut copy = self.bytes.as_ptr();
        for place in &self.copied {
            let len = place.end - place.start;
            // SAFETY: the place was readable. If the subject has changed that, this ends a runner whose
            // work is done, and the next run gets a new one. `memcmp` may read bytes that were never set.
            if unsafe { libc::memcmp(place.start as *const _, copy.cast(), len) } != 0 {
                return false;
            }
            copy = copy.wrapping_add(len);
        }
        self.blank.iter().all(is_still_blank)
            && (self.modules, self.mappings) == modules_and_mappings(&InMeter::enter())
    }

    fn of(meter: &InMeter, places: &Places) -> Option<Self> {
        let (modules, mappings) = modules_and_mappings(meter);
        let mut this = Self { modules, mappings, ..Self::default() };
        for place in places {
            match place.len() < 2 * page_size() {
                true => this.copied.push(place.clone()),
                false => this.sort(place)?,
            }
        }
        let (memory, total) = (Memory::now()?, this.copied.iter().map(Range::len).sum());
        if total > MOST_BYTES || !this.copied.iter().all(|place| memory.covers(place.clone())) {
            return None;
        }
        this.bytes = vec![0; total];
        let mut copy = this.bytes.as_mut_ptr();
        for place in &this.copied {
            // SAFETY: the place is readable, and the bytes have room for all of them.
            unsafe { libc::memcpy(copy.cast(), place.start as *const _, place.len()) };
            copy = copy.wrapping_add(place.len());
        }
        Some(this)
    }

    /// Takes a large place page by page. Much of it may be unused, or be a guard that cannot be read.
    fn sort(&mut self, place: &Range<usize>) -> Option<()> {
        let size = page_size();
        let pages = place.start.div_ceil(size)..place.end / size;
        let mut blank_from = pages.start;
        self.copied.extend([place.start..pages.start * size, pages.end * size..place.end]);
        for page in pages_in_memory(pages.clone())? {
            self.blank.extend(Some(blank_from..page).filter(|pages| !pages.is_empty()));
            self.copied.push(page * size..(page + 1) * size);
            blank_from = page + 1;
        }
        self.blank.push(blank_from..pages.end);
        Some(())
    }

    fn changed_words(&self) -> Places {
        const WORD: usize = size_of::<usize>();
        let (mut words, mut copy) = (Vec::new(), self.bytes.as_ptr());
        // SAFETY: as in `is_intact`.
        let differs = |at: usize, copy: *const u8, len| unsafe {
            libc::memcmp(at as *const _, copy.cast(), len) != 0
        };
        for place in &self.copied {
            if differs(place.start, copy, place.len()) {
                let starts = (place.start..place.end - place.len() % WORD).step_by(WORD);
                let changed =
                    starts.filter(|at| differs(*at, copy.wrapping_add(at - place.start), WORD));
                words.extend(changed.map(|at| at..at + WORD));
            }
            copy = copy.wrapping_add(place.len());
        }
        words
    }
}

/// A page that has only been read is in memory too, and has zeros.
fn is_still_blank(pages: &Range<usize>) -> bool {
    let size = page_size();
    // SAFETY: as in `is_intact`. A page is all one byte if it equals itself one byte further on.
    let has_zeros = |page: usize| unsafe {
        let start = (page * size) as *const u8;
        start.read_volatile() == 0 && libc::memcmp(start.cast(), start.add(1).cast(), size - 1) == 0
    };
    pages_in_memory(pages.clone()).is_some_and(|present| present.into_iter().all(has_zeros))
}

/// Changes what any run changes, and whose place only its owner knows: the counters of stats_alloc,
/// the standard library's keys for hash maps, and rustix's table of the kernel's clocks.
fn stir_the_harness() {
    let mut bytes = black_box(vec![1u8]);
    bytes.reserve(64);
    black_box(&mut bytes).shrink_to(2);
    black_box(std::hash::RandomState::new());
    process::time_on_other_threads();
}

fn subjects_places(meter: &InMeter, floor: usize) -> Option<Places> {
    let mut places = environment();
    let mut stack = floor..threads::own_stack().filter(|stack| stack.contains(&floor))?.end;
    for_each_loaded(&mut |loaded| {
        let name = loaded.path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        let is_the_systems = SYSTEM_LIBRARIES.iter().any(|start| name.starts_with(start));
        let mut own = Vec::new();
        for segment in loaded.segments.filter(|it| it.kind != SegmentKind::ReadOnly) {
            // Thread-locals and the thread's control block are at the top of its stack.
            if stack.contains(&segment.range.start) {
                stack.end = segment.range.start;
            }
            own.extend(Some(segment.range).filter(|_| !is_the_systems));
        }
        (loaded.relocated)().into_iter().for_each(|hole| cut(&mut own, hole));
        places.append(&mut own);
    });
    places.push(stack);
    let ledger = lock(meter);
    if ledger.heap.len() > MOST_BLOCKS {
        return None;
    }
    let blocks = ledger.heap.iter().map(|(start, block)| start..start + block.size);
    places.extend(blocks.chain(ledger.mappings.iter().map(|(start, it)| start..start + it.size)));
    Some(places).filter(|places| places.iter().map(Range::len).sum::<usize>() < MOST_BLANK)
}

/// The pointer to the list of variables, and that list.
fn environment() -> Places {
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    // SAFETY: libc defines it, as null or a list that ends with null. No other thread is running.
    let (list, count) = unsafe {
        let list = environ;
        (
            list.addr(),
            (0..).take_while(|at| !list.is_null() && !list.add(*at).read().is_null()).count(),
        )
    };
    let (pointer, word) = ((&raw const environ).addr(), size_of::<usize>());
    vec![pointer..pointer + word, list..list + count * word]
}

fn modules_and_mappings(meter: &InMeter) -> (usize, usize) {
    let mut modules = 0;
    for_each_loaded(&mut |_| modules += 1);
    (modules, lock(meter).mappings.len())
}

/// Takes `hole` out of the places.
fn cut(places: &mut Places, hole: Range<usize>) {
    for index in 0..places.len() {
        let Range { start, end } = places[index];
        if start < hole.end && hole.start < end {
            places[index] = start..hole.start.max(start);
            places.push(hole.end.min(end)..end);
        }
    }
}
