//! Finds a dimension that is the sum of two others, where its name does not say so. Some exporters
//! call a decoder's mask `total_sequence_length`.

use super::trials::Trials;
use crate::models::Runtime;

/// Each dimension is tried against each pair of others, so there must be few.
const MOST_DIMENSIONS: usize = 5;

/// `is_given` says whether the user has a range for the dimension of this name. It then stays.
pub(super) fn solve<R: Runtime>(trials: &mut Trials<'_, R>, is_given: impl Fn(&str) -> bool) {
    let feed = &trials.feed;
    let inner: Vec<usize> =
        (0..feed.dimensions.len()).filter(|it| !feed.is_outermost(*it)).collect();
    let mut candidates = Vec::new();
    for &sum in inner.iter().filter(|it| !is_given(&feed.dimensions[**it].name)) {
        for (position, &a) in inner.iter().enumerate().filter(|_| inner.len() <= MOST_DIMENSIONS) {
            let others = inner[position + 1..].iter().filter(|b| a != sum && **b != sum);
            candidates.extend(others.map(|&b| (sum, a, b)));
        }
    }
    for (sum, a, b) in candidates {
        let mut runs_with = |total: usize| {
            let mut sizes = trials.feed.smallest();
            (sizes[a], sizes[b], sizes[sum]) = (3, 5, total);
            trials.run(&sizes).is_ok()
        };
        if runs_with(8) && !runs_with(7) && !runs_with(9) {
            return trials.feed.make_a_sum(sum, (a, b));
        }
    }
}
