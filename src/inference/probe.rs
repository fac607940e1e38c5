//! Finds out, by trying, which inputs a model takes. This runs once, in a worker.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Element, HostTensor, Result, Runtime, TensorInfo};
use crate::meter::rust_heap;
use crate::report::Dimension;

/// Sizes at which a model may first work: a convolution needs room for its kernel.
const FIRST_SIZES: [usize; 11] = [1, 2, 3, 4, 8, 16, 32, 64, 128, 224, 256];

/// A dimension stops growing when a run allocates more than this, or four times the smallest
/// run. Bytes stand in for time, so that the ranges are the same on every machine; the time limit
/// is for a runtime that hides its work in an arena.
const MOST_BYTES: usize = 32 << 20;
const MOST_TIME: Duration = Duration::from_millis(500);

/// One input, with each axis as a constant and multiples of the free dimensions, by index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Input {
    pub element: Element,
    pub axes: Vec<(i64, Vec<(usize, i64)>)>,
}

/// How to make inputs that the model accepts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Feed {
    pub inputs: Vec<Input>,
    pub dimensions: Vec<Dimension>,
    /// Whether integer inputs hold 0, and not 1.
    pub zeros: bool,
    /// A model with weights in other files does not load from its bytes alone.
    pub loads_from_bytes: bool,
}

impl Feed {
    fn of(signature: &[TensorInfo]) -> Self {
        let mut dimensions: Vec<Dimension> = Vec::new();
        let mut index = |name: String| {
            dimensions.iter().position(|known| known.name == name).unwrap_or_else(|| {
                dimensions.push(Dimension { name, low: 1, high: 1 });
                dimensions.len() - 1
            })
        };
        let mut inputs = Vec::new();
        for info in signature {
            let axes = info.shape.iter().enumerate().map(|(axis, dim)| {
                let (constant, terms) = dim.terms(axis);
                (constant, terms.into_iter().map(|(name, times)| (index(name), times)).collect())
            });
            inputs.push(Input { element: info.element, axes: axes.collect() });
        }
        Self { inputs, dimensions, zeros: false, loads_from_bytes: true }
    }

    pub fn smallest(&self) -> Vec<usize> {
        self.dimensions.iter().map(|dimension| dimension.low).collect()
    }

    pub fn host_inputs(&self, sizes: &[usize]) -> Result<Vec<HostTensor>> {
        self.inputs
            .iter()
            .map(|input| HostTensor::filled(input.element, &input.shape(sizes), self.zeros))
            .collect()
    }

    fn describe(&self, sizes: &[usize]) -> String {
        let each = self.dimensions.iter().zip(sizes).map(|(d, size)| format!("{}={size}", d.name));
        each.collect::<Vec<_>>().join(", ")
    }
}

impl Input {
    pub fn shape(&self, sizes: &[usize]) -> Vec<usize> {
        let size = |(constant, terms): &(i64, Vec<(usize, i64)>)| {
            let terms =
                terms.iter().map(|&(index, times)| sizes[index] as i128 * i128::from(times));
            usize::try_from(terms.fold(i128::from(*constant), i128::saturating_add).max(0))
                .unwrap_or(usize::MAX)
        };
        self.axes.iter().map(size).collect()
    }
}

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
    given: &[(String, RangeInclusive<usize>)],
    most: usize,
) -> std::result::Result<Feed, String> {
    rust_heap::installation().ok_or(crate::meter::NOT_INSTALLED)?;
    let fail = |what: &'static str| {
        move |error: Box<dyn std::error::Error>| format!("{what}: {}", explain(&*error))
    };
    let model = runtime.load(path).map_err(fail("it does not load as a model"))?;
    let mut feed = Feed::of(&runtime.inputs(&model).map_err(fail("its inputs cannot be made"))?);
    feed.loads_from_bytes = runtime.load_bytes(bytes).is_ok();
    let mut is_free = vec![true; feed.dimensions.len()];
    for (name, range) in given {
        let index = find_dimension(&feed, name)?;
        (feed.dimensions[index].low, feed.dimensions[index].high) = (*range.start(), *range.end());
        is_free[index] = false;
    }
    let session = runtime.open(&model).map_err(fail("the runtime cannot run it"))?;
    let mut trials = Trials { runtime, session, feed, is_free };
    trials.find_low_ends()?;
    trials.find_high_ends(most)?;
    Ok(trials.feed)
}

fn find_dimension(feed: &Feed, name: &str) -> std::result::Result<usize, String> {
    let names: Vec<&str> = feed.dimensions.iter().map(|d| d.name.as_str()).collect();
    names.iter().position(|known| *known == crate::api::sanitise_name(name)).ok_or_else(|| {
        match names[..] {
            [] => format!("it has no free dimension, so none named `{name}`"),
            _ => format!("it has no free dimension `{name}`; it has {}", names.join(", ")),
        }
    })
}

struct Trials<'a, R: Runtime> {
    runtime: &'a R,
    session: R::Session,
    feed: Feed,
    /// For each dimension, whether its range is ours to choose.
    is_free: Vec<bool>,
}

impl<R: Runtime> Trials<'_, R> {
    /// The bytes that a run at these sizes allocates, and its time.
    fn run(&mut self, sizes: &[usize]) -> std::result::Result<(usize, Duration), String> {
        let installation = rust_heap::installation().ok_or(crate::meter::NOT_INSTALLED)?;
        let (mut result, started) = (Ok(()), Instant::now());
        let mut run = || -> Result<()> {
            let hosts = self.feed.host_inputs(sizes)?;
            let tensors =
                hosts.iter().map(|host| self.runtime.tensor(host)).collect::<Result<Vec<_>>>()?;
            self.runtime.run(&mut self.session, &tensors.iter().collect::<Vec<_>>()).map(drop)
        };
        let stats = (installation.region)(&mut || {
            result = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut run)) {
                Ok(result) => result.map_err(|error| explain(&*error)),
                Err(_) => Err(crate::worker::last_panic().1),
            };
        });
        result.map(|()| (stats.bytes_allocated, started.elapsed()))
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
