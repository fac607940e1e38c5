//! `brk`: the bytes by which the subject itself has moved the program break.
//!
//! `malloc` moves the break too, so the break's position says nothing. The hooks on `brk` and `sbrk`
//! add up the subject's moves instead.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::{Counted, Holding, Pulse};
use crate::meter::process;
use crate::worker::hooks;

const MOST_GROWTH: i64 = 1 << 30;

static MOVED: AtomicI64 = AtomicI64::new(0);

#[cfg(c_hooks)]
pub(in crate::worker) fn note_move(bytes: isize) {
    if !crate::meter::is_in_allocator() {
        MOVED.fetch_add(bytes as i64, Relaxed);
    }
}

pub(super) struct Counter;

impl Counted for Counter {
    fn read(&self, _: &Pulse) -> Option<Holding> {
        hooks::are_installed().then(|| Holding { amount: MOVED.load(Relaxed), items: 0 })
    }

    fn ceiling(&self, _: Holding, first_lap: Holding) -> Holding {
        let room = process::available_memory().map_or(i64::MAX, |bytes| (bytes / 4) as i64);
        Holding { amount: first_lap.amount + room.min(MOST_GROWTH), items: 0 }
    }
}
