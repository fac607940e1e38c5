//! The library as its users meet it: declarations, outcomes, workers, allowances and reports.

#![forbid(unsafe_code)]

mod allowances;
mod c_words;
mod declaration;
mod made_up;
mod reports;
mod retained;
mod runtime;
mod saved;
mod shapes;
mod sizes;
mod stub;
mod workers;

use leakproof::Check;

leakproof::install!();

/// A short search: these tests are about everything but its depth.
fn quick() -> Check {
    Check::new().seed(1).save(false).cases(16).laps(256)
}

#[inline(never)]
fn lose(bytes: usize) {
    std::mem::forget(std::hint::black_box(vec![7u8; bytes]));
}
