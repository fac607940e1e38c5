//! Finds the step of a dimension that takes only some sizes, such as the multiples of 32.
//!
//! Such a model often runs on the very smallest sizes too, since an axis of length 1 is broadcast.
//! Those say nothing of its real use, so the range starts anew from a usual size that runs.

use std::time::Duration;

use super::guesses;
use super::ranges::{MOST_BYTES, MOST_TIME, edge};
use super::trials::Trials;
use crate::models::Runtime;
use crate::schema::SizeRange;
use crate::worker::effort::cpu_time;

/// Strides, the sides of patches, and the hops of sound.
const STEPS: [usize; 20] =
    [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 28, 32, 56, 64, 128, 160, 256, 320];

/// A step must hold at about these distances. Rounding lets several sizes in a row run.
const DISTANCES: [usize; 5] = [1, 4, 10, 18, 36];

/// The CPU time for showing that a step holds, and for finding a size beyond a gap.
const TIME_FOR_A_STEP: Duration = Duration::from_secs(1);
const TIME_FOR_A_GAP: Duration = Duration::from_secs(3);

/// The first size that fails, among some of those of the range.
fn first_gap<R: Runtime>(
    trials: &mut Trials<'_, R>,
    index: usize,
    range: SizeRange,
) -> Option<usize> {
    let mut steps = Vec::from(DISTANCES.map(|distance| distance.div_ceil(range.step)));
    steps.extend((range.step > 1).then_some(2));
    steps.sort_unstable();
    steps.dedup();
    let until = cpu_time() + TIME_FOR_A_STEP;
    let sizes = steps.into_iter().map(|steps| range.nth(steps));
    let mut sizes = sizes.take_while(|size| *size <= range.high && cpu_time() < until);
    sizes.find(|size| !trials.runs_with(index, *size))
}

/// The least of the guesses that runs, beyond a size that has just failed.
fn beyond<R: Runtime>(trials: &mut Trials<'_, R>, index: usize, gap: usize) -> Option<usize> {
    // The smallest sizes may fail elsewhere than the usual ones do.
    let mut errors = trials.error.clone();
    trials.runs_with(index, gap * 2 + 1);
    errors += &trials.error;
    let guesses = guesses::all(&guesses::of_the_weights(trials), &errors);
    let (mut sizes, kept, until) =
        (trials.feed.smallest(), trials.kept, cpu_time() + TIME_FOR_A_GAP);
    for size in guesses.into_iter().filter(|size| *size > gap) {
        sizes[index] = size;
        if trials.feed.volume(&sizes) > guesses::MOST_ELEMENTS || cpu_time() > until {
            break;
        } else if trials.run(&sizes).is_ok() {
            return Some(size);
        } else if trials.took > MOST_TIME || trials.peak - kept > MOST_BYTES {
            break;
        }
    }
    None
}

/// The sizes around one that runs, which lies beyond a gap.
fn around<R: Runtime>(trials: &mut Trials<'_, R>, index: usize, size: usize) -> SizeRange {
    let mut steps = STEPS.into_iter().chain([size]);
    let range = trials.feed.dimensions[index].sizes;
    let from_here = |step| SizeRange { low: size, high: usize::MAX, step, ..range };
    let Some(step) = steps.find(|step| first_gap(trials, index, from_here(*step)).is_none()) else {
        return range.at(size);
    };
    // Of several sizes in a row that run, people use the round one.
    let round = size.next_multiple_of(step);
    let is_round = round != size
        && trials.runs_with(index, round)
        && first_gap(trials, index, SizeRange { low: round, ..from_here(step) }).is_none();
    let mut sizes = trials.feed.smallest();
    (sizes[index], trials.feed.dimensions[index].sizes.step) =
        (if is_round { round } else { size }, step);
    let low = edge(trials, &sizes, index, sizes[index].min(step) - 1);
    from_here(step).at(low)
}

pub(super) fn find_steps<R: Runtime>(trials: &mut Trials<'_, R>, is_free: &[bool]) {
    // One of several sets of real inputs is no size.
    let first = usize::from(trials.material.data.argument().is_some());
    for (index, is_free) in is_free.iter().enumerate().skip(first) {
        let range = trials.feed.dimensions[index].sizes;
        trials.feed.dimensions[index].sizes = if *is_free {
            let all = SizeRange { high: usize::MAX, ..range };
            let gap = range.is_axis.then(|| first_gap(trials, index, all)).flatten();
            let size = gap.and_then(|gap| beyond(trials, index, gap));
            size.map_or(range, |size| around(trials, index, size))
        } else {
            // The user's own ends both stay.
            let steps = STEPS.into_iter().filter(|it| (range.high - range.low).is_multiple_of(*it));
            let mut ranges = steps.map(|step| SizeRange { step, ..range });
            ranges.find(|range| first_gap(trials, index, *range).is_none()).unwrap_or(range)
        };
    }
}
