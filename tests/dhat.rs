//! The profile's counts for tract, against dhat's for the same calls in this process.

use std::process::Command;

use tract_onnx::prelude::*;

#[global_allocator]
static ALLOCATOR: dhat::Alloc = dhat::Alloc;

/// The allocations, bytes and peak of a warm call.
fn measure<T>(mut call: impl FnMut() -> T) -> [u64; 3] {
    (0..8).for_each(|_| drop(call()));
    let _profiler = dhat::Profiler::builder().testing().trim_backtraces(Some(4)).build();
    let _result = call();
    let stats = dhat::HeapStats::get();
    [stats.total_blocks, stats.total_bytes, stats.max_bytes as u64]
}

#[test]
fn tracts_counts_equal_dhats() {
    let path = "models/mlp.onnx";
    let output = Command::new(env!("CARGO_BIN_EXE_leakproof"))
        .args(["profile", path, "--json", "-"])
        .output()
        .unwrap();
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let ours = |name: &str| {
        let row =
            json["operations"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
        ["allocations", "bytes", "peak_bytes"]
            .map(|figure| row["rust_heap"][figure]["median"].as_u64().unwrap())
    };
    let model = tract_onnx::onnx().model_for_path(path).unwrap();
    let plan = model.clone().into_optimized().unwrap().into_runnable().unwrap();
    let mut state = plan.spawn().unwrap();
    let input: TValue = Tensor::zero::<f32>(&[1, 16]).unwrap().into();

    assert_eq!(ours("load"), measure(|| tract_onnx::onnx().model_for_path(path)));
    assert_eq!(ours("clone_model"), measure(|| model.clone()));
    assert_eq!(ours("open"), measure(|| plan.spawn()));
    assert_eq!(ours("run")[..2], measure(|| state.run(tvec![input.clone()]))[..2]);
    assert_eq!(ours("run_plan")[..2], measure(|| plan.run(tvec![input.clone()]))[..2]);
}
