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
        let descriptors = process::descriptors().unwrap_or_default();
        let targets = descriptors.into_iter().filter_map(process::descriptor_target);
        // `pipe:[8123]` differs from the next pipe only in its number.
        let kind = |target: String| match target.split_once(":[") {
            Some((kind @ ("pipe" | "socket"), _)) => format!("a {kind}"),
            _ => target,
        };
        targets.map(kind).collect()
    }
}
