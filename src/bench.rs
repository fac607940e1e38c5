//! A criterion measurement of allocations, on both heaps. Needs the `criterion` feature.
//!
//! ```
//! use leakproof::bench::Heap;
//!
//! leakproof::install!();
//!
//! fn main() {
//!     let mut criterion = Heap::Allocations.criterion().configure_from_args();
//!     criterion.bench_function("zeros", |bench| bench.iter(|| vec![0f32; 16]));
//!     criterion.final_summary();
//! }
//! ```
//!
//! criterion exits 0 on a regression. To fail a build, use the budgets and baselines of
//! [`profile`](fn@crate::profile).

use criterion::measurement::{Measurement, ValueFormatter};
use criterion::{Criterion, Throughput};

use crate::meter;

/// criterion skips a benchmark that measures zero. This much is shown as 0.0000; a change that
/// criterion reports between two such results means nothing.
const ALMOST_NOTHING: f64 = 1e-9;

/// What is measured. It counts every thread of the benchmark's own process, and a reallocation as
/// an allocation of its whole new size.
///
/// Once a measurement has started, allocation stays slower, so time nothing after it in that
/// process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Heap {
    /// The number of allocations.
    Allocations,
    /// The bytes asked for, whether freed since or not.
    Bytes,
}

impl Heap {
    /// A `Criterion` with this measurement and no plots, since criterion panics when it plots a
    /// figure that never varies. It takes few samples, as counts have no noise to average out.
    pub fn criterion(self) -> Criterion<Self> {
        let brief = std::time::Duration::from_millis(100);
        let criterion = Criterion::default().with_measurement(self).without_plots();
        criterion.sample_size(10).nresamples(2000).warm_up_time(brief).measurement_time(brief * 3)
    }

    fn unit(self) -> &'static str {
        match self {
            Self::Allocations => "allocations",
            Self::Bytes => "B",
        }
    }
}

impl Measurement for Heap {
    type Intermediate = ();
    type Value = u64;

    /// # Panics
    /// If [`install!`](crate::install) is missing.
    fn start(&self) {
        assert!(meter::installation().is_some(), "leakproof: error: {}", meter::NOT_INSTALLED);
        meter::count_in_this_process();
        meter::take_usage();
    }

    fn end(&self, (): ()) -> u64 {
        let figures = meter::take_usage().both;
        (if *self == Self::Allocations { figures.allocations } else { figures.bytes }) as u64
    }

    fn add(&self, a: &u64, b: &u64) -> u64 {
        a + b
    }

    fn zero(&self) -> u64 {
        0
    }

    fn to_f64(&self, value: &u64) -> f64 {
        (*value as f64).max(ALMOST_NOTHING)
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for Heap {
    fn scale_values(&self, _: f64, _: &mut [f64]) -> &'static str {
        self.unit()
    }

    /// For each byte or element of the throughput.
    fn scale_throughputs(
        &self,
        _: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        let items = match *throughput {
            Throughput::Bits(items)
            | Throughput::Bytes(items)
            | Throughput::BytesDecimal(items)
            | Throughput::Elements(items)
            | Throughput::ElementsAndBytes { elements: items, .. } => items,
        };
        values.iter_mut().for_each(|value| *value /= items as f64);
        if *self == Self::Allocations { "allocations each" } else { "B each" }
    }

    fn scale_for_machines(&self, _: &mut [f64]) -> &'static str {
        self.unit()
    }
}
