//! Allocations and bytes for each tract operation, on `models/mlp.onnx` with a batch of 1.

use std::path::Path;

use criterion::{BatchSize, BenchmarkGroup};
use leakproof::bench::Heap;
use leakproof::inference::{Element, HostTensor, Result, Runtime, Tract};
use tract_onnx::prelude::*;

leakproof::install!();

fn bench<T>(group: &mut BenchmarkGroup<'_, Heap>, name: &str, mut call: impl FnMut() -> T) {
    group.bench_function(name, |bench| bench.iter(&mut call));
}

fn operations(group: &mut BenchmarkGroup<'_, Heap>) -> Result<()> {
    let path = Path::new("models/mlp.onnx");
    let (bytes, model) = (std::fs::read(path)?, Tract.load(path)?);
    let optimised = model.clone().into_optimized()?;
    let plan = optimised.clone().into_runnable()?;
    let mut session = plan.spawn()?;
    let host = HostTensor::from_bytes(Element::F32, &[1, 16], vec![0; 64])?;
    let (input, mut other) = (Tract.tensor(&host)?, Tract.tensor(&host)?);
    let output = session.run(tvec![input.clone()])?.remove(0);

    bench(group, "load", || Tract.load(path));
    bench(group, "load_bytes", || Tract.load_bytes(&bytes));
    bench(group, "describe", || (Tract.inputs(&model), Tract.outputs(&model)));
    bench(group, "input_count", || model.input_outlets().map(<[_]>::len));
    bench(group, "clone_model", || model.clone());
    group.bench_function("optimise", |bench| {
        bench.iter_batched(
            || model.clone(),
            InferenceModel::into_optimized,
            BatchSize::PerIteration,
        );
    });
    bench(group, "clone_optimised", || optimised.clone());
    bench(group, "plan", || optimised.clone().into_runnable());
    bench(group, "open", || plan.spawn());
    bench(group, "clone_session", || session.clone());
    bench(group, "make_inputs", || Tract.tensor(&host));
    bench(group, "clone_inputs", || Tract.clone_tensor(&input));
    bench(group, "copy_from_host", || Tract.copy_from_host(&mut other, &host));
    bench(group, "copy_to_host", || Tract.copy_to_host(&input));
    bench(group, "copy_over", || Tract.copy(&mut other, &input));
    bench(group, "run", || session.run(tvec![input.clone()]));
    bench(group, "run_plan", || plan.run(tvec![input.clone()]));
    bench(group, "read_outputs", || Tract.copy_to_host(&output));

    let wrong_shape: TValue = Tensor::zero::<f32>(&[1, 17])?.into();
    let wrong_type: TValue = Tensor::zero::<i32>(&[1, 16])?.into();
    let damaged = [&[0], &bytes[1..]].concat();
    bench(group, "load_damaged", || Tract.load_bytes(&damaged));
    bench(group, "load_cut_off", || Tract.load_bytes(&bytes[..bytes.len() / 2]));
    bench(group, "run_wrong_shape", || Tract.run(&mut session, &[&wrong_shape]));
    bench(group, "run_wrong_type", || Tract.run(&mut session, &[&wrong_type]));
    bench(group, "run_missing_input", || Tract.run(&mut session, &[]));
    Ok(())
}

fn main() -> Result<()> {
    for (name, heap) in [("allocations", Heap::Allocations), ("bytes", Heap::Bytes)] {
        let mut criterion = heap.criterion().configure_from_args();
        operations(&mut criterion.benchmark_group(name))?;
        criterion.final_summary();
    }
    Ok(())
}
