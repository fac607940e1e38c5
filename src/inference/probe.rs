//! Finds out, by trying, which inputs a model takes. This runs once, in a worker.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, Instant};

use super::feed::{DataSet, Feed};
use super::{Format, Result, Runtime};
use crate::meter::{self, process, rust_heap};
use crate::render::bytes;
use crate::report::Dimension;

/// Sizes at which a model may first work: a convolution needs room for its kernel.
const FIRST_SIZES: [usize; 11] = [1, 2, 3, 4, 8, 16, 32, 64, 128, 224, 256];

/// A dimension stops growing when a run allocates more than this, or four times the smallest
/// run. Bytes stand in for time, so that the ranges are the same on every machine; the time limit
/// is for a runtime that hides its work in an arena.
const MOST_BYTES: usize = 32 << 20;
const MOST_TIME: Duration = Duration::from_millis(500);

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
    most: usize,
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
    trials.find_high_ends(most)?;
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
    /// The bytes that a run at these sizes allocates, and its time.
    fn run(&mut self, sizes: &[usize]) -> std::result::Result<(usize, Duration), String> {
        let installation = rust_heap::installation().ok_or(crate::meter::NOT_INSTALLED)?;
        let (mut result, started) = (Ok(()), Instant::now());
        let mut run = || -> Result<()> {
            let hosts = self.feed.host_inputs(self.sets, sizes)?;
            let tensors =
                hosts.iter().map(|host| self.runtime.tensor(host)).collect::<Result<Vec<_>>>()?;
            self.runtime.run(&mut self.session, &tensors.iter().collect::<Vec<_>>()).map(drop)
        };
        meter::take_usage();
        let stats = (installation.region)(&mut || {
            result = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut run)) {
                Ok(result) => result.map_err(|error| explain(&*error)),
                Err(_) => Err(crate::worker::last_panic().1),
            };
        });
        let usage = meter::take_usage();
        (self.peak, self.kept) = (self.kept + usage.both.peak, self.kept + usage.both.retained);
        result.map(|()| (stats.bytes_allocated + usage.c.bytes as usize, started.elapsed()))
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
            if needed > room && peak > MOST_BYTES as f64 {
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
        while good.abs_diff(bad) > 1 {
            sizes[index] = good.midpoint(bad);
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

    /// Doubles the dimensions in turn, so that each gets a like share of what a run may cost.
    fn find_high_ends(&mut self, most: usize) -> std::result::Result<(), String> {
        let mut sizes = self.feed.smallest();
        let (least_bytes, least_time) = self.run(&sizes)?;
        for index in 0..sizes.len() {
            let (Dimension { name, high, .. }, mut wanted) =
                (self.feed.dimensions[index].clone(), sizes.clone());
            wanted[index] = high;
            if wanted != sizes
                && let Err(error) = self.run(&wanted)
            {
                return Err(format!(
                    "it does not run with {name}={high}, so lower that range: {error}"
                ));
            }
            sizes = wanted;
        }
        let mut growing = self.is_free.clone();
        while growing.contains(&true) {
            for index in 0..sizes.len() {
                if !growing[index] {
                    continue;
                }
                let mut larger = sizes.clone();
                larger[index] = (sizes[index] * 2).min(most.max(sizes[index]));
                growing[index] = false;
                match self.run(&larger) {
                    Ok((bytes, time))
                        if bytes > MOST_BYTES.max(least_bytes * 4)
                            || time > MOST_TIME.max(least_time * 4) => {}
                    Ok(_) => (growing[index], sizes) = (larger[index] < most, larger),
                    Err(_) => sizes[index] = self.edge(&sizes, index, larger[index]),
                }
            }
        }
        self.feed
            .dimensions
            .iter_mut()
            .zip(sizes)
            .for_each(|(dimension, size)| dimension.high = size);
        Ok(())
    }
}
