//! Whether touched pages grow in their own right, or only because more is allocated.

use super::thresholds::EXPLAINED;
use super::{Trend, trend};
use crate::readings::{Readings, Series};

/// Whether these allocated bytes account for the rise of `resident`, in the windows that a trend
/// compares.
pub(crate) fn explains_resident(allocated: &Series, resident: &Series, laps: u32) -> bool {
    let highest = |series: &Series, end: u32| series.extremes(end / 2, end).1.amount;
    let rise = |series| (highest(series, laps) - highest(series, laps / 8)) as f64;
    rise(allocated) >= rise(resident) * EXPLAINED
}

/// The trend of the site `id`, which counts touched pages.
///
/// Any code touches a new page now and then, so only a steady rise counts. It stays a rise of its own
/// once it has been one, though a buffer that is full at last is then replaced by a larger one.
pub(super) fn own_trend(readings: &Readings, id: u32, laps: u32) -> Trend {
    let resident = readings.series(id);
    if trend(resident, laps) != Trend::Steady {
        return Trend::Level;
    }
    let allocated = readings.sum(&readings.select(|site| site.resource.is_memory()));
    let halves = std::iter::successors(Some(laps), |laps| Some(laps / 2));
    let mut steady = halves.take_while(|laps| trend(resident, *laps) == Trend::Steady);
    let is_own = steady.any(|laps| !explains_resident(&allocated, resident, laps));
    if is_own { Trend::Steady } else { Trend::Level }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::readings::{Actor, Level, Resource, Site};

    /// Bytes after each lap.
    type Course = fn(i64) -> i64;

    #[test]
    fn touched_pages_grow_only_if_they_are_steady_and_unexplained() {
        let filling: Course = |lap| lap * 256 / 4096 * 4096;
        let cases: [(&str, Course, Course, Trend); 7] = [
            ("reserved capacity", |_| 1 << 30, filling, Trend::Steady),
            ("beside a far smaller leak", |lap| lap * 8, filling, Trend::Steady),
            ("a leak on the heap", |lap| lap * 256, filling, Trend::Level),
            ("a buffer that doubles", |lap| 512 << lap.max(1).ilog2(), filling, Trend::Level),
            (
                "one that has just been outgrown",
                |lap| 768_000 << (lap / 3000),
                filling,
                Trend::Steady,
            ),
            ("a ring", |_| 1 << 30, |lap| lap.min(1000) * 256, Trend::Level),
            ("one late page", |_| 1 << 30, |lap| lap / 2000 * 4096, Trend::Level),
        ];
        for (name, allocated, touched, expected) in cases {
            let site = |resource, course: Course| {
                let mut series = Series::default();
                (0..=4096).for_each(|lap| {
                    series.set(lap, Level { amount: course(lap.into()), blocks: 0 })
                });
                (
                    Site { resource, actor: Actor::Background, early: false, stack: Vec::new() },
                    series,
                )
            };
            let sites =
                [(0, site(Resource::Resident, touched)), (1, site(Resource::CHeap, allocated))];
            let readings = Readings { laps: 4096, looped: Vec::new(), sites: sites.into() };
            assert_eq!(own_trend(&readings, 0, 4096), expected, "{name}");
        }
    }
}
