//! Finds how far each free dimension goes.

use std::collections::VecDeque;
use std::time::Duration;

use super::Result;
use super::trials::Trials;
use crate::meter::process;
use crate::models::feed::{Dimension, Feed, Input};
use crate::models::{Container, Runtime};
use crate::render::bytes;
use crate::schema::SizeRange;

/// A dimension stops growing once a run takes this much CPU time, or holds this much memory. That
/// is enough for the hundreds of tokens that people serve. Few laps pay it, since the small shapes
/// are drawn first.
pub(super) const MOST_TIME: Duration = Duration::from_millis(500);
pub(super) const MOST_BYTES: i64 = 256 << 20;

/// The first size that is tried beyond the low end. A slow model gets no further, and still has
/// enough shapes to show growth.
const FIRST_STEP: usize = 16;

/// The largest batch, for a model whose other dimensions give it shapes enough.
const LARGEST_BATCH: usize = 32;

/// A map holds the features of one row. Its length is seldom that of any tensor, and each entry costs
/// allocations of its own.
const LARGEST_MAP: usize = 128;

/// A model that refuses no size is taken to have this many, however short the horizon is.
const ENOUGH_SIZES: usize = 5120;

/// Below this, a run's memory says too little about that of a larger one.
const TELLING_BYTES: f64 = (32 << 20) as f64;

/// A trace holds several inputs and outputs at once, and several traces run side by side.
const SHARE_OF_MEMORY: f64 = 0.25;

/// Works up to the user's largest sizes, and stops when it is clear that they will not fit.
pub(super) fn refuse_what_memory_cannot_hold<R: Runtime>(trials: &mut Trials<'_, R>) -> Result<()> {
    let Some(memory) = process::available_memory() else { return Ok(()) };
    let largest: Vec<usize> = trials.feed.dimensions.iter().map(|d| d.sizes.high).collect();
    let (mut before, room) = (None, memory as f64 * SHARE_OF_MEMORY);
    let steps = std::iter::successors(Some(64usize), |size| size.checked_mul(2));
    for step in steps.take_while(|step| largest.iter().any(|high| high > step)) {
        let sizes: Vec<usize> = largest.iter().map(|high| step.min(*high)).collect();
        if trials.run(&sizes).is_err() {
            continue;
        }
        let (volume, peak) = (trials.feed.volume(&sizes), trials.peak as f64);
        let Some((volume_before, peak_before)) = before.replace((volume, peak)) else {
            continue;
        };
        let slope = (peak - peak_before) / (volume - volume_before);
        let needed = peak + slope * (trials.feed.volume(&largest) - volume);
        if needed > room && peak > TELLING_BYTES {
            return Err(format!(
                "a run with {} would take about {}, and a check has room for {}: lower that range",
                trials.describe(&largest),
                bytes(needed),
                bytes(room),
            ));
        }
    }
    Ok(())
}

/// The size nearest to `bad` that works for one dimension, in its steps, given that `sizes` works.
pub(super) fn edge<R: Runtime>(
    trials: &mut Trials<'_, R>,
    sizes: &[usize],
    index: usize,
    bad: usize,
) -> usize {
    let (mut sizes, start) = (sizes.to_vec(), sizes[index]);
    let (step, is_upward) = (trials.feed.dimensions[index].sizes.step, bad > start);
    let size = |steps: usize| if is_upward { start + steps * step } else { start - steps * step };
    let (mut good, mut bad) = (0, start.abs_diff(bad).div_ceil(step));
    // A limit is often the power of two that has just worked, and one failure shows that.
    let mut first = is_upward.then_some(1);
    while bad > good + 1 {
        let steps = first.take().unwrap_or(good.midpoint(bad));
        sizes[index] = size(steps);
        *(if trials.run(&sizes).is_ok() { &mut good } else { &mut bad }) = steps;
    }
    size(good)
}

pub(super) fn find_high_ends<R: Runtime>(
    trials: &mut Trials<'_, R>,
    is_free: &[bool],
    most: usize,
    call_timeout: Duration,
) -> Result<()> {
    let mut sizes = trials.feed.smallest();
    for index in 0..sizes.len() {
        let Dimension { name, sizes: SizeRange { high, .. }, .. } =
            trials.feed.dimensions[index].clone();
        if std::mem::replace(&mut sizes[index], high) != high
            && let Err(error) = trials.run(&sizes)
        {
            return Err(match trials.material.data.file(high) {
                Some(file) => format!("it does not run on the request {file}: {error}"),
                None => format!("it does not run with {name}={high}, so lower that range: {error}"),
            });
        }
    }
    let (axes, arguments): (Vec<usize>, Vec<usize>) = (0..is_free.len())
        .filter(|index| is_free[*index])
        .partition(|index| trials.feed.dimensions[*index].sizes.is_axis);
    let (mut batches, mut inner): (Vec<usize>, Vec<usize>) =
        axes.into_iter().partition(|index| trials.feed.is_outermost(*index));
    // Arguments vary in the same laps as the longest axes, so they share what a run may cost.
    if inner.is_empty() { &mut batches } else { &mut inner }.extend(&arguments);
    let mut cut = grow_together(trials, &inner, most, call_timeout);
    let axes =
        inner.iter().map(|index| trials.feed.dimensions[*index].sizes).filter(|it| it.is_axis);
    let enough = most.div_ceil(axes.map(|it| it.count()).fold(1, usize::saturating_mul));
    cut.extend(grow_together(trials, &batches, enough.max(LARGEST_BATCH).min(most), call_timeout));
    for index in (0..is_free.len()).filter(|index| is_free[*index]) {
        let range = trials.feed.dimensions[index].sizes;
        let mut endless = range.floor(most.max(ENOUGH_SIZES).saturating_mul(range.step));
        // The cost may have stopped it just where the model does.
        let is_dear = cut.contains(&index) && trials.runs_with(index, range.high + range.step);
        if is_dear && trials.feed.is_a_batch(index) {
            // Nobody serves thousands of rows at once where a few are dear.
            endless = endless.min(LARGEST_BATCH.max(range.high * 8));
        }
        let most = most_for(&trials.feed, index, most);
        let is_enough = range.count() > 1 && range.high >= range.floor(most * range.step);
        let dimension = &mut trials.feed.dimensions[index];
        dimension.sizes.uncut =
            Some(endless).filter(|it| *it > range.high && (is_dear || is_enough));
        dimension.is_dear = is_dear;
    }
    Ok(())
}

fn most_for(feed: &Feed, dimension: usize, most: usize) -> usize {
    let is_map = |input: &&Input| matches!(input.containers.last(), Some(Container::Map(_)));
    let mut lengths = feed.inputs.iter().filter(is_map).filter_map(|input| input.axes.last());
    if lengths.any(|axis| axis.dimensions() == [&dimension]) { most.min(LARGEST_MAP) } else { most }
}

/// Doubles these dimensions in turn, up to `most` steps, with all others at their low ends. So each
/// gets a like share of what a run may cost, and every shape within their ranges is valid. Returns
/// those that were stopped by that cost.
fn grow_together<R: Runtime>(
    trials: &mut Trials<'_, R>,
    indices: &[usize],
    most: usize,
    call_timeout: Duration,
) -> Vec<usize> {
    let (mut sizes, mut growing) = (trials.feed.smallest(), VecDeque::from(indices.to_vec()));
    // What earlier runs left in an arena would count against these dimensions.
    let (kept_before, mut cut) = (trials.kept, Vec::new());
    while let Some(index) = growing.pop_front() {
        let (mut larger, range) = (sizes.clone(), trials.feed.dimensions[index].sizes);
        let most = most_for(&trials.feed, index, most);
        let mut most = range.floor(most.saturating_mul(range.step));
        let doubled = (sizes[index] * 2).max(FIRST_STEP).max(sizes[index] + range.step);
        larger[index] = range.floor(doubled).min(most);
        // An index or a count may be bounded by an axis, and must suit its shortest length too.
        if !range.is_axis && indices.len() > 1 && !trials.runs_with(index, larger[index]) {
            let mut alone = trials.feed.smallest();
            alone[index] = sizes[index];
            larger[index] = edge(trials, &alone, index, larger[index]);
            most = larger[index];
        }
        match trials.run(&larger) {
            // A call that comes near its time limit could be taken for a hang.
            Ok(time) if time > call_timeout / 2 => {
                sizes[index] = range.floor(sizes[index].midpoint(larger[index]));
                cut.push(index);
            }
            Ok(time) => {
                let is_cheap = time < MOST_TIME && trials.peak - kept_before < MOST_BYTES;
                growing.extend((is_cheap && larger[index] < most).then_some(index));
                cut.extend((!is_cheap && larger[index] < most).then_some(index));
                sizes = larger;
            }
            Err(_) => sizes[index] = edge(trials, &sizes, index, larger[index]),
        }
    }
    for &index in indices {
        let range = &mut trials.feed.dimensions[index].sizes;
        range.high = range.floor(sizes[index].max(range.usual.unwrap_or(0)));
    }
    cut
}
