//! `fd`: open file descriptors.

use super::{Counted, Holding, Pulse};
use crate::meter::process;

pub(super) struct Counter;

impl Counted for Counter {
    fn read(&self, _: &Pulse) -> Option<Holding> {
        process::descriptor_count().map(Holding::of)
    }

    fn ceiling(&self, _: Holding, _: Holding) -> Holding {
        Holding::of(process::descriptor_limit().min(1 << 16) * 7 / 8)
    }

    fn names(&self, _: &Pulse) -> Vec<String> {
        process::descriptor_names()
    }
}
