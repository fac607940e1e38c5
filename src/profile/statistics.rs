//! Samples of one call, summed up.

use crate::meter::Figures;
pub(super) use crate::report::{Spread, Statistics};

impl Statistics {
    /// There must be a warm call.
    pub fn of(first: Figures, warm: &[Figures]) -> Self {
        let spread = |figure: fn(&Figures) -> i64| {
            let mut all: Vec<i64> = warm.iter().map(figure).collect();
            all.sort_unstable();
            Spread {
                median: all[all.len() / 2],
                min: all[0],
                max: all[all.len() - 1],
                first_call: figure(&first),
            }
        };
        Self {
            allocations: spread(|figures| figures.allocations),
            bytes: spread(|figures| figures.bytes),
            peak_bytes: spread(|figures| figures.peak),
            retained_bytes: spread(|figures| figures.retained),
        }
    }

    pub fn named(&self) -> [(&'static str, Spread); 4] {
        [
            ("allocations", self.allocations),
            ("bytes", self.bytes),
            ("peak bytes", self.peak_bytes),
            ("retained bytes", self.retained_bytes),
        ]
    }
}
