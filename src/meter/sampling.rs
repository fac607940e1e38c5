//! Which blocks of a watched program get their stack taken.
//!
//! A stack costs as much as some hundred allocations, and the program is doing real work. So stacks
//! are taken only at the depths that are asked for, and at a busy one only of a random share of the
//! blocks. The counts stay exact, since a site with a stack is added to the site of its depth.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::sync::{RwLock, RwLockReadGuard};

use super::context::Context;

/// Depths share this many cells. Two that meet in one are both sampled, which does no harm.
const CELLS: usize = 1 << 12;
/// The stacks that are taken between two calls of [`adapt`], over all cells.
const BUDGET: u32 = 2048;
const SPARSEST: u8 = 32;

/// With 0 a cell takes no stack, with 1 all, with 2 one in two, with 3 one in four, and so on.
static SPARSITY: [AtomicU8; CELLS] = [const { AtomicU8::new(0) }; CELLS];
/// How many of each cell's blocks were drawn since the last call of [`adapt`].
static DRAWN: [AtomicU32; CELLS] = [const { AtomicU32::new(0) }; CELLS];
/// Each cell's part of the budget.
static SHARE: AtomicU32 = AtomicU32::new(BUDGET);

/// Taking a stack may hold the loader's lock, which a `fork` must not leave held. So a fork waits
/// until it can write here.
pub(super) static UNWINDING: RwLock<()> = RwLock::new(());

#[inline(always)]
fn cell(depth: usize) -> usize {
    depth / size_of::<usize>() % CELLS
}

/// Whether the block that is being made at this depth gets a stack.
#[inline(always)]
pub(super) fn is_drawn(context: &Context, depth: usize) -> bool {
    match SPARSITY[cell(depth)].load(Relaxed) {
        0 => false,
        sparsity => draw(context, cell(depth), sparsity),
    }
}

#[inline(never)]
fn draw(context: &Context, cell: usize, sparsity: u8) -> bool {
    // A server may start a thread for each request, and they must not all draw alike.
    static THREADS: AtomicU32 = AtomicU32::new(1);
    let last = match context.dice.get() {
        0 => THREADS.fetch_add(0x9e37_79b9, Relaxed),
        last => last,
    };
    let next = last.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
    context.dice.set(next);
    // The limit is for a sudden burst, before the sparsity has caught up with it.
    next.leading_zeros() + 1 >= sparsity.into()
        && DRAWN[cell].fetch_add(1, Relaxed) < SHARE.load(Relaxed) * 2
}

/// `None` while a fork is waiting.
pub(super) fn begin_unwinding() -> Option<RwLockReadGuard<'static, ()>> {
    UNWINDING.try_read().ok()
}

/// From now on stacks are taken at these depths, and at no others.
pub(super) fn take_at(depths: impl Iterator<Item = usize>) {
    let mut is_wanted = [false; CELLS];
    depths.for_each(|depth| is_wanted[cell(depth)] = true);
    for (sparsity, is_wanted) in SPARSITY.iter().zip(is_wanted) {
        sparsity.store(if is_wanted { sparsity.load(Relaxed).max(1) } else { 0 }, Relaxed);
    }
    let cells = is_wanted.iter().filter(|it| **it).count() as u32;
    SHARE.store(BUDGET.div_ceil(cells.max(1)), Relaxed);
}

/// Brings each cell nearer to its part of the budget.
pub(super) fn adapt() {
    for (sparsity, drawn) in SPARSITY.iter().zip(&DRAWN) {
        if let now @ 1.. = sparsity.load(Relaxed) {
            sparsity.store(adapted(now, drawn.swap(0, Relaxed), SHARE.load(Relaxed)), Relaxed);
        }
    }
}

fn adapted(sparsity: u8, drawn: u32, share: u32) -> u8 {
    if drawn > share {
        (sparsity + (drawn / share).ilog2() as u8 + 1).min(SPARSEST)
    } else {
        (sparsity - u8::from(drawn * 4 <= share)).max(1)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cell_settles_within_its_share() {
        for (sparsity, drawn, expected) in
            [(1, 0, 1), (1, 100, 1), (1, 101, 2), (1, 100_000, 11), (5, 26, 5), (5, 25, 4)]
        {
            assert_eq!(super::adapted(sparsity, drawn, 100), expected, "{sparsity}, {drawn}");
        }
    }
}
