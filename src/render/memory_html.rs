//! A model's memory and the cures, as parts of a page.

use askama::Template;

use super::memory_text::{CURES, shape};
use super::plot::{Plot, Unit};
use super::units::bytes;
use crate::report::{Cure, Ladder, Memory, Rung};

#[derive(Template)]
#[template(path = "cures.html")]
pub(super) struct Cures<'a>(pub &'a [Cure]);

#[derive(Template)]
#[template(path = "memory.html")]
pub(super) struct MemoryPart<'a> {
    pub memory: &'a Memory,
    /// False if a finding shows them.
    pub shows_cures: bool,
}

impl MemoryPart<'_> {
    /// Kept memory against the product of the dimensions that rise.
    fn plot(&self, ladder: &Ladder) -> Plot {
        let point = |rung: &Rung| {
            let rising = rung.shape.iter().filter(|it| ladder.dimensions.contains(&it.name));
            (rising.map(|it| it.size as f64).product(), rung.retained_bytes as f64)
        };
        let mut fixed = ladder.rungs.first().map(|rung| rung.shape.clone()).unwrap_or_default();
        fixed.retain(|it| !ladder.dimensions.contains(&it.name));
        let others =
            if fixed.is_empty() { String::new() } else { format!(", with {}", shape(&fixed)) };
        let units = (Unit::Named(&ladder.dimensions.join(" × ")), Unit::Bytes);
        let points: Vec<_> = ladder.rungs.iter().map(point).collect();
        Plot::new(&format!("Kept between calls{others}"), units, &points)
    }

    /// For each shape: what is kept, the peak, and what the resident memory gained.
    fn rows(&self) -> Vec<(String, [String; 3])> {
        let rungs = self.memory.ladders.iter().take(1).flat_map(|ladder| &ladder.rungs);
        let row = |rung: &Rung| {
            let figures = [rung.retained_bytes, rung.peak_bytes, rung.resident_bytes];
            (shape(&rung.shape), figures.map(|amount| bytes(amount as f64)))
        };
        rungs.filter(|rung| !rung.shape.is_empty()).map(row).collect()
    }
}
