//! Finds the axes of a model's test data that can have another length.

use super::trials::Trials;
use crate::models::Runtime;
use crate::models::data::DataSet;
use crate::models::feed::Feed;

/// The dimensions that the sample has, the last first, so that each can be taken out in turn.
fn sampled(feed: &Feed) -> Vec<usize> {
    let has_sample = |index: &usize| {
        let sizes = feed.dimensions[*index].sizes;
        sizes.is_axis && sizes.usual.is_some()
    };
    (0..feed.dimensions.len()).rev().filter(has_sample).collect()
}

/// The others stay as each set of test data has them.
pub(super) fn fix_what_cannot_vary<R: Runtime>(trials: &mut Trials<'_, R>) {
    let whole = trials.feed.clone();
    let varies = |index: &usize| {
        trials.feed = whole.clone();
        let others: Vec<usize> = sampled(&whole).into_iter().filter(|it| it != index).collect();
        others.iter().for_each(|other| trials.feed.fix(*other));
        let moved = index - others.iter().filter(|other| *other < index).count();
        let size = whole.dimensions[*index].sizes.low;
        [size + 1, size * 2, size / 2].into_iter().any(|it| it > 0 && trials.runs_with(moved, it))
    };
    let (_, fixed): (Vec<usize>, Vec<usize>) = sampled(&whole).into_iter().partition(varies);
    trials.feed = whole;
    fixed.into_iter().for_each(|index| trials.feed.fix(index));
    // Sets of several shapes still vary them.
    let sets = &trials.material.data.sets;
    let shapes = |set: &DataSet| set.iter().map(|it| it.1.shape().to_vec()).collect::<Vec<_>>();
    if sets.windows(2).any(|pair| shapes(&pair[0]) != shapes(&pair[1])) {
        trials.feed.fixed.clear();
    }
}
