//! Allocations per tract call, on the Rust heap, as a criterion measurement.

use std::alloc::System;
use std::hint::black_box;

use criterion::measurement::{Measurement, ValueFormatter};
use criterion::{BatchSize, Criterion, Throughput};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tract_onnx::prelude::*;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

struct Allocations;

impl Measurement for Allocations {
    type Intermediate = Region<'static, System>;
    type Value = usize;

    fn start(&self) -> Self::Intermediate {
        Region::new(ALLOCATOR)
    }

    fn end(&self, region: Self::Intermediate) -> usize {
        region.change().allocations
    }

    fn add(&self, a: &usize, b: &usize) -> usize {
        a + b
    }

    fn zero(&self) -> usize {
        0
    }

    fn to_f64(&self, value: &usize) -> f64 {
        *value as f64
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for Allocations {
    fn scale_values(&self, _: f64, _: &mut [f64]) -> &'static str {
        "allocations"
    }

    fn scale_throughputs(&self, _: f64, _: &Throughput, _: &mut [f64]) -> &'static str {
        "allocations"
    }

    fn scale_for_machines(&self, _: &mut [f64]) -> &'static str {
        "allocations"
    }
}

fn main() -> TractResult<()> {
    // criterion panics when it plots a measurement that never varies.
    let criterion = Criterion::default().with_measurement(Allocations).without_plots();
    let mut criterion = criterion.sample_size(10).configure_from_args();

    let load = || tract_onnx::onnx().model_for_path("models/mlp.onnx");
    let model = load()?;
    let mut state = model.clone().into_optimized()?.into_runnable()?.spawn()?;
    let input: TValue = Tensor::zero::<f32>(&[1, 16])?.into();

    let mut group = criterion.benchmark_group("tract");
    group.bench_function("load", |bench| bench.iter(|| load().expect("it has loaded before")));
    group.bench_function("optimise", |bench| {
        let optimise =
            |model: InferenceModel| model.into_optimized().expect("it has been optimised before");
        bench.iter_batched(|| model.clone(), optimise, BatchSize::PerIteration);
    });
    group.bench_function("run", |bench| {
        bench.iter(|| black_box(state.run(tvec![input.clone()]).expect("the input fits")))
    });
    group.finish();
    criterion.final_summary();
    Ok(())
}
