//! The words on the stack that pointed to nothing when a run began.
//!
//! The code before a check leaves the addresses of blocks that it has freed. If the allocator hands one
//! out again, and that block is lost, such a word would seem to hold it.

use std::sync::OnceLock;

use super::ADDRESS_BITS;
use crate::meter::context::InMeter;
use crate::meter::ledger::lock;
use crate::meter::threads;

const WORD: usize = size_of::<usize>();

/// Where the first word is, and each word, or zero for one that pointed into a live block. No scan reads
/// the list, since it is made within the meter.
static STALE: OnceLock<(usize, Vec<usize>)> = OnceLock::new();

/// Takes note of this thread's stack above `floor`, before the one run of this process that is scanned.
pub(crate) fn note_stale_words(floor: usize) {
    let meter = InMeter::enter();
    let Some(stack) = threads::own_stack().filter(|stack| stack.contains(&floor)) else { return };
    let mut words = vec![0usize; (stack.end - floor) / WORD];
    // SAFETY: the range is on this thread's stack. `memcpy` may read bytes that were never set.
    unsafe { libc::memcpy(words.as_mut_ptr().cast(), floor as *const _, words.len() * WORD) };
    words.iter_mut().for_each(|word| *word &= ADDRESS_BITS);
    let mut sorted: Vec<(usize, usize)> = words.iter().copied().zip(0..).collect();
    sorted.retain(|(word, _)| *word != 0);
    sorted.sort_unstable();
    // A live block may be reallocated where it is, and its pointer then stays as it was.
    let ledger = lock(&meter);
    for (start, block) in ledger.heap.iter().chain(ledger.mappings.iter()) {
        let inside = sorted[sorted.partition_point(|it| it.0 < start)..].iter();
        inside.take_while(|it| it.0 <= start + block.size).for_each(|it| words[it.1] = 0);
    }
    _ = STALE.set((floor, words));
}

/// Whether the word at `address` has been `pointer` since before there was a block there.
pub(super) fn is_stale(pointer: usize, address: usize) -> bool {
    let word = |(floor, words): &(usize, Vec<usize>)| {
        words.get(address.checked_sub(*floor)? / WORD).copied()
    };
    STALE.get().and_then(word) == Some(pointer)
}
