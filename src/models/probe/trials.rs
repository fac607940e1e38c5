//! Runs of a model on one session, to see what it accepts and what that costs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::Result;
use crate::meter;
use crate::models::feed::{Dimension, Feed};
use crate::models::source::Material;
use crate::models::{self, Runtime, explain};
use crate::worker::effort::cpu_time;

pub(super) struct Trials<'a, R: Runtime> {
    pub runtime: &'a R,
    pub session: R::Session,
    pub material: &'a Material,
    pub feed: Feed,
    /// The bytes that the runs so far have kept, as in an arena, and the most that the last held.
    pub kept: i64,
    pub peak: i64,
    /// The CPU time of the last run, also if it failed, and all that the last error said.
    pub took: Duration,
    pub error: String,
    /// Hears, before each run, of the inputs that it is made with.
    announce: &'a dyn Fn(Feed),
}

impl<'a, R: Runtime> Trials<'a, R> {
    pub fn new(
        runtime: &'a R,
        session: R::Session,
        material: &'a Material,
        feed: Feed,
        announce: &'a dyn Fn(Feed),
    ) -> Self {
        let (took, error) = Default::default();
        Self { runtime, session, material, feed, kept: 0, peak: 0, took, error, announce }
    }

    /// The CPU time of a run at these sizes, which is the same on a busy machine.
    pub fn run(&mut self, sizes: &[usize]) -> Result<Duration> {
        let data = &self.material.data;
        // Each set of test data is given every size, so a size must suit them all.
        let is_resized = data.is_test_data() && data.sets.len() > 1 && sizes.len() > 1;
        let mut run = |sizes: &[usize]| {
            let started = cpu_time();
            let result = self.attempt(|trials| trials.outputs(sizes).map(drop));
            self.took = cpu_time() - started;
            result
        };
        let result = match is_resized {
            true => (0..data.sets.len()).try_for_each(|set| run(&[&[set], &sizes[1..]].concat())),
            false => run(sizes),
        };
        result.map(|()| self.took)
    }

    /// The same, with one dimension at this size and the others at their low ends.
    pub fn runs_with(&mut self, index: usize, size: usize) -> bool {
        let mut sizes = self.feed.smallest();
        sizes[index] = size;
        self.run(&sizes).is_ok()
    }

    pub fn outputs(&mut self, sizes: &[usize]) -> models::Result<Vec<R::Tensor>> {
        let mut feed = self.feed.clone();
        for (Dimension { sizes: range, .. }, size) in feed.dimensions.iter_mut().zip(sizes) {
            (range.low, range.high) = (range.low.min(*size), *size);
        }
        (self.announce)(feed);
        let inputs = self.feed.tensors(self.runtime, &self.material.data, sizes)?;
        self.runtime.run(&mut self.session, &inputs.iter().collect::<Vec<_>>())
    }

    /// Counts the memory of `calls`, and takes a panic in them for an error.
    pub fn attempt<T>(&mut self, calls: impl FnOnce(&mut Self) -> models::Result<T>) -> Result<T> {
        meter::take_usage();
        let result = match catch_unwind(AssertUnwindSafe(|| calls(self))) {
            Ok(result) => result,
            Err(_) => Err(crate::worker::last_panic().1.into()),
        };
        let result = result.map_err(|error| {
            let chain = std::iter::successors(Some(&*error), |error| error.source());
            self.error = chain.map(|error| format!("{error}\n")).collect();
            explain(&*error)
        });
        let usage = meter::take_usage();
        (self.peak, self.kept) = (self.kept + usage.both.peak, self.kept + usage.both.retained);
        result
    }

    /// Such as `batch=1, length=8`, or the file of a request.
    pub fn describe(&self, sizes: &[usize]) -> String {
        let each =
            self.feed.dimensions.iter().zip(sizes).map(|(d, size)| format!("{}={size}", d.name));
        let file = self.material.data.file(self.material.data.pick(sizes));
        file.map_or_else(
            || each.collect::<Vec<_>>().join(", "),
            |file| format!("the request {file}"),
        )
    }
}
