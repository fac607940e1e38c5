//! Samples of one call, summed up.

use serde::{Deserialize, Serialize};

use crate::meter::Figures;

/// One figure over the warm calls, and in the very first call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Spread {
    pub median: i64,
    pub min: i64,
    pub max: i64,
    pub first_call: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Statistics {
    pub allocations: Spread,
    pub bytes: Spread,
    pub peak_bytes: Spread,
    pub retained_bytes: Spread,
}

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
