//! Recognises a stack that has been taken before, without unwinding it again.
//!
//! A stack's *footprint* is each of its return addresses, with the place where that lies. The function
//! that one leads to decides where the next lies. So if they are all in their places again, from the
//! innermost on, it is the same stack.

use super::pages::Pages;
use super::sites::{Origin, Sites};
use super::table::Table;

/// Stacks of one depth are tried in turn, and any more would be no quicker than the unwinder.
const MOST_OF_ONE_DEPTH: u32 = 32;

/// A return address, and how far above the meter's own frame it lies.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub height: usize,
    pub address: usize,
}

#[derive(Clone, Copy)]
struct Footprint {
    site: u32,
    marks: (usize, usize),
    /// How many have its origin and depth, with itself, and the one that came before.
    rank: u32,
    earlier: u32,
}

pub(super) struct Footprints {
    newest: Table<u32>,
    all: Pages<Footprint>,
    marks: Pages<Mark>,
}

impl Footprints {
    pub const fn new() -> Self {
        Self { newest: Table::new(), all: Pages::new(), marks: Pages::new() }
    }

    fn key(origin: Origin) -> u64 {
        Sites::key(origin, &[origin.depth])
    }

    /// The site of this thread's stack, if it has been entered.
    ///
    /// # Safety
    /// `base` is in the frame from which the heights were measured. `origin` has the depth of that frame, so
    /// there is as much stack above it as there was then.
    pub unsafe fn recognise(&self, origin: Origin, base: usize) -> Option<u32> {
        let mut print = self.all[self.newest.get(Self::key(origin))? as usize];
        loop {
            // PERF: the loop is written out, so that it is quick in an unoptimised build too.
            let (marks, mut at) = (&*self.marks, print.marks.0);
            while at < print.marks.1 {
                // SAFETY: the caller's promise. The word may never have been set, and is only compared.
                if unsafe { word_at(base + marks[at].height) } != marks[at].address {
                    break;
                }
                at += 1;
            }
            match (at == print.marks.1, print.rank) {
                (true, _) => return Some(print.site),
                (false, 1) => return None,
                (false, _) => print = self.all[print.earlier as usize],
            }
        }
    }

    pub fn enter(&mut self, origin: Origin, marks: impl Iterator<Item = Mark>, site: u32) {
        let earlier = self.newest.get(Self::key(origin));
        let rank = earlier.map_or(1, |it| self.all[it as usize].rank + 1);
        if rank <= MOST_OF_ONE_DEPTH {
            let first = self.marks.len();
            marks.for_each(|mark| self.marks.push(mark));
            self.newest.insert(Self::key(origin), self.all.len() as u32);
            let marks = (first, self.marks.len());
            self.all.push(Footprint { site, marks, rank, earlier: earlier.unwrap_or(0) });
        }
    }
}

/// # Safety
/// The address is aligned, and on this thread's stack.
#[inline(always)]
pub(super) unsafe fn word_at(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() }
}
