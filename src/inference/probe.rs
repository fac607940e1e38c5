//! Finds out, by trying, which inputs a model takes. This runs once, in a worker.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use super::feed::{DataSet, Feed};
use super::{Format, Result, Runtime};
use crate::meter::{self, process, rust_heap};
use crate::render::bytes;
use crate::report::Dimension;
use crate::worker::effort::cpu_time;

/// Sizes at which a model may first work: a convolution needs room for its kernel.
const FIRST_SIZES: [usize; 11] = [1, 2, 3, 4, 8, 16, 32, 64, 128, 224, 256];

/// A dimension stops growing once a run takes this much CPU time, or holds this much memory. That
/// is enough for the hundreds of tokens that people serve. Few laps pay it, since the small shapes
/// are drawn first.
const MOST_TIME: Duration = Duration::from_millis(500);
const MOST_BYTES: i64 = 256 << 20;

/// The first size that is tried beyond the low end. A slow model gets no further, and still has
/// enough shapes to show growth.
const FIRST_STEP: usize = 16;

/// The largest batch, for a model whose other dimensions give it shapes enough.
const LARGEST_BATCH: usize = 32;

/// Below this, a run's memory says too little about that of a larger one.
const TELLING_BYTES: f64 = (32 << 20) as f64;

/// A trace holds several inputs and outputs at once, and several traces run side by side.
const SHARE_OF_MEMORY: f64 = 0.25;

/// An error and its causes, on one line.
pub(super) fn explain(error: &dyn std::error::Error) -> String {
    const LONGEST: usize = 200;
    let chain = std::iter::successors(Some(error), |error| error.source()).map(|error| {
        let text = error.to_string();
        let line = text.lines().next().unwrap_or_default();
        line[..line.floor_char_boundary(LONGEST)].to_owned()
    });
    chain.collect::<Vec<_>>().join(": ")
}

/// `most` is the largest size worth trying, and `given` are the user's own ranges.
pub(super) fn probe<R: Runtime>(
    runtime: &R,
    (path, bytes): (&Path, &[u8]),
    (given, sets): (&[(String, RangeInclusive<usize>)], &[DataSet]),
    (most, call_timeout): (usize, Duration),
) -> std::result::Result<Feed, String> {
    rust_heap::installation().ok_or(crate::meter::NOT_INSTALLED)?;
    let fail = |what: &'static str| {
        move |error: Box<dyn std::error::Error>| format!("{what}: {}", explain(&*error))
    };
    let name = runtime.start().map_err(|error| explain(&*error))?;
    meter::start(meter::Detail::PLAIN);
    meter::take_usage();
    let model = runtime.load(path).map_err(fail("it does not load as a model"))?;
    let signature = runtime.inputs(&model).map_err(fail("its inputs cannot be made"))?;
    let mut feed = Feed::of(&signature, sets).map_err(|error| {
        match sets.first().and_then(|set| set.first()) {
            Some((None, _)) => format!("the test_data_set_* beside it does not fit: {error}"),
            _ => error.to_string(),
        }
    })?;
    feed.runtime = name;
    feed.loads_from_bytes = R::FORMAT == Format::SharedLibrary || runtime.load_bytes(bytes).is_ok();
    let mut is_free = vec![sets.len() <= 1; feed.dimensions.len()];
    for (name, range) in given {
        let index = find_dimension(&feed, name, range)?;
        (feed.dimensions[index].low, feed.dimensions[index].high) = (*range.start(), *range.end());
        is_free[index] = false;
    }
    let session = runtime.open(&model).map_err(fail("the runtime cannot run it"))?;
    feed.footprint = meter::take_usage().both.retained.max(0) as u64;
    let mut trials = Trials { runtime, session, feed, sets, is_free, kept: 0, peak: 0 };
    trials.refuse_what_memory_cannot_hold()?;
    trials.find_low_ends()?;
    trials.find_high_ends(most, call_timeout)?;
    Ok(trials.feed)
}

fn find_dimension(
    feed: &Feed,
    name: &str,
    range: &RangeInclusive<usize>,
) -> std::result::Result<usize, String> {
    let names: Vec<&str> = feed.dimensions.iter().map(|d| d.name.as_str()).collect();
    let (all, low, high) = (names.join(", "), range.start(), range.end());
    match names.iter().position(|known| *known == crate::schema::sanitise_name(name)) {
        None if names.is_empty() => {
            Err(format!("it has no free dimension, so none named `{name}`"))
        }
        None => Err(format!("it has no free dimension `{name}`; it has {all}")),
        Some(_) if range.is_empty() => Err(format!(
            "the range {low}..{high} for `{name}` is reversed: write {high}..{low}; its free dimensions are {all}"
        )),
        Some(index) => Ok(index),
    }
}

struct Trials<'a, R: Runtime> {
    runtime: &'a R,
    session: R::Session,
    feed: Feed,
    /// For each dimension, whether its range is ours to choose.
    is_free: Vec<bool>,
    sets: &'a [DataSet],
    /// The bytes that the runs so far have kept, as in an arena, and the most that the last held.
    kept: i64,
    peak: i64,
}

impl<R: Runtime> Trials<'_, R> {
    /// The CPU time of a run at these sizes, which is the same on a busy machine.
    fn run(&mut self, sizes: &[usize]) -> std::result::Result<Duration, String> {
        let started = cpu_time();
        let mut run = || -> Result<()> {
            let hosts = self.feed.host_inputs(self.sets, sizes)?;
            let tensors =
                hosts.iter().map(|host| self.runtime.tensor(host)).collect::<Result<Vec<_>>>()?;
            self.runtime.run(&mut self.session, &tensors.iter().collect::<Vec<_>>()).map(drop)
        };
        meter::take_usage();
        let result = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut run)) {
            Ok(result) => result.map_err(|error| explain(&*error)),
            Err(_) => Err(crate::worker::last_panic().1),
        };
        let usage = meter::take_usage();
        (self.peak, self.kept) = (self.kept + usage.both.peak, self.kept + usage.both.retained);
        result.map(|()| cpu_time() - started)
    }

    /// Works up to the user's largest sizes, and stops when it is clear that they will not fit.
    fn refuse_what_memory_cannot_hold(&mut self) -> std::result::Result<(), String> {
        let Some(memory) = process::available_memory() else { return Ok(()) };
        let largest: Vec<usize> = self.feed.dimensions.iter().map(|d| d.high).collect();
        let (mut before, room) = (None, memory as f64 * SHARE_OF_MEMORY);
        let steps = std::iter::successors(Some(64usize), |size| size.checked_mul(2));
        for step in steps.take_while(|step| largest.iter().any(|high| high > step)) {
            let sizes: Vec<usize> = largest.iter().map(|high| step.min(*high)).collect();
            if self.run(&sizes).is_err() {
                continue;
            }
            let (volume, peak) = (self.feed.volume(&sizes), self.peak as f64);
            let Some((volume_before, peak_before)) = before.replace((volume, peak)) else {
                continue;
            };
            let slope = (peak - peak_before) / (volume - volume_before);
            let needed = peak + slope * (self.feed.volume(&largest) - volume);
            if needed > room && peak > TELLING_BYTES {
                return Err(format!(
                    "a run with {} would take about {}, and a check has room for {}: lower that range",
                    self.feed.describe(&largest),
                    bytes(needed),
                    bytes(room),
                ));
            }
        }
        Ok(())
    }

    /// The size nearest to `bad` that works for one dimension, given that `sizes` works.
    fn edge(&mut self, sizes: &[usize], index: usize, mut bad: usize) -> usize {
        let (mut sizes, mut good) = (sizes.to_vec(), sizes[index]);
        // A limit is often the power of two that has just worked, and one failure shows that.
        let mut first = (bad > good).then_some(good + 1);
        while good.abs_diff(bad) > 1 {
            sizes[index] = first.take().unwrap_or(good.midpoint(bad));
            *(if self.run(&sizes).is_ok() { &mut good } else { &mut bad }) = sizes[index];
        }
        good
    }

    /// At each size: each free dimension alone, all but one, and all of them, with the others at 1.
    fn first_sizes(&self) -> Vec<Vec<usize>> {
        let (given, mut candidates) = (self.feed.smallest(), Vec::new());
        let mut add = |size: usize, is_raised: &dyn Fn(usize) -> bool| {
            let pick = |index: usize| {
                if self.is_free[index] && is_raised(index) { size } else { given[index] }
            };
            let sizes: Vec<usize> = (0..given.len()).map(pick).collect();
            if !candidates.contains(&sizes) {
                candidates.push(sizes);
            }
        };
        for size in FIRST_SIZES {
            (0..given.len()).for_each(|one| add(size, &|index| index == one));
            (0..given.len()).for_each(|one| add(size, &|index| index != one));
            add(size, &|_| true);
        }
        candidates
    }

    fn find_low_ends(&mut self) -> std::result::Result<(), String> {
        let mut first_error = None;
        let candidates = self.first_sizes().into_iter();
        for (mut sizes, zeros) in
            candidates.flat_map(|sizes| [(sizes.clone(), false), (sizes, true)])
        {
            self.feed.zeros = zeros;
            if let Err(error) = self.run(&sizes) {
                let at = Some(self.feed.describe(&sizes)).filter(|at| !at.is_empty());
                first_error
                    .get_or_insert(at.map_or(error.clone(), |at| format!("with {at}: {error}")));
                continue;
            }
            for index in 0..sizes.len() {
                if self.is_free[index] {
                    sizes[index] = self.edge(&sizes, index, 0);
                    let dimension = &mut self.feed.dimensions[index];
                    (dimension.low, dimension.high) = (sizes[index], sizes[index]);
                }
            }
            return Ok(());
        }
        Err(format!("it runs on none of the inputs tried: {}", first_error.unwrap_or_default()))
    }

    fn find_high_ends(
        &mut self,
        most: usize,
        call_timeout: Duration,
    ) -> std::result::Result<(), String> {
        let mut sizes = self.feed.smallest();
        for index in 0..sizes.len() {
            let Dimension { name, high, .. } = self.feed.dimensions[index].clone();
            if std::mem::replace(&mut sizes[index], high) != high
                && let Err(error) = self.run(&sizes)
            {
                return Err(format!(
                    "it does not run with {name}={high}, so lower that range: {error}"
                ));
            }
        }
        let (least, free) = (self.feed.smallest(), self.is_free.clone());
        let is_batch = |index: &usize| self.feed.is_outermost(*index);
        let (batches, inner): (Vec<usize>, Vec<usize>) =
            (0..least.len()).filter(|index| free[*index]).partition(is_batch);
        self.grow_together(&inner, most, call_timeout);
        let shapes =
            inner.iter().map(|index| self.feed.dimensions[*index].high - least[*index] + 1);
        let enough = most.div_ceil(shapes.fold(1, usize::saturating_mul));
        self.grow_together(&batches, enough.max(LARGEST_BATCH).min(most), call_timeout);
        Ok(())
    }

    /// Doubles these dimensions in turn, up to `most`, with all others at their low ends. So each
    /// gets a like share of what a run may cost, and every shape within their ranges is valid.
    fn grow_together(&mut self, indices: &[usize], most: usize, call_timeout: Duration) {
        let (mut sizes, mut growing) = (self.feed.smallest(), VecDeque::from(indices.to_vec()));
        // What earlier runs left in an arena would count against these dimensions.
        let kept_before = self.kept;
        while let Some(index) = growing.pop_front() {
            let mut larger = sizes.clone();
            larger[index] = (sizes[index] * 2).max(FIRST_STEP).min(most.max(sizes[index]));
            match self.run(&larger) {
                // A call that comes near its time limit could be taken for a hang.
                Ok(time) if time > call_timeout / 2 => {
                    sizes[index] = sizes[index].midpoint(larger[index])
                }
                Ok(time) => {
                    let is_cheap = time < MOST_TIME && self.peak - kept_before < MOST_BYTES;
                    growing.extend((is_cheap && larger[index] < most).then_some(index));
                    sizes = larger;
                }
                Err(_) => sizes[index] = self.edge(&sizes, index, larger[index]),
            }
        }
        indices.iter().for_each(|index| self.feed.dimensions[*index].high = sizes[*index]);
    }
}
