"""Checks real models with the release build and its default settings. `.ci/full` calls this."""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
COMMAND = ROOT / "target/release/leakproof"
MODELS = ROOT / "models"
MINILM = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx"


def leakproof(folder: str, status: int, *arguments: object) -> Any:
    command = [str(COMMAND), *map(str, arguments), "--json", "-"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, f"{command} exited {done.returncode}\n{done.stderr}"
    return json.loads(done.stdout)["results"][0]


def check_seed(model: str, seed: int) -> None:
    # A folder of its own, so that no seed is helped by the trace that another one saved.
    with tempfile.TemporaryDirectory() as folder:
        result = leakproof(folder, int(model == "topk"), "check", MODELS / f"{model}.onnx", "--seed", seed)
        if model == "topk":
            [found] = result["findings"]
            assert (found["kind"], found["holder"]["root"]) == ("growth", "model0"), found
            assert found["calls"] <= 3 and "new_with_prefix" in str(found["stack"]), found
            [again] = leakproof(folder, 1, "replay", found["saved"])["findings"]
            assert again["trace"] == found["trace"], again
        coverage = result["coverage"]
        shortest = min(operation["longest_run"] for operation in coverage["operations"])
        print(
            f"{model}, seed {seed}: {result['outcome']} in {coverage['seconds']:.0f} s,",
            f"{coverage['random_cases']} random cases, every operation for {shortest} laps",
            flush=True,
        )


def models() -> None:
    jobs = [(model, seed) for model in ("topk", "mlp") for seed in range(1, 11)] + [("strings", 1)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda job: check_seed(*job), jobs))


def repro() -> None:
    with tempfile.TemporaryDirectory() as folder:
        result = leakproof(folder, 1, "check", MODELS / "topk.onnx", "--repro", "out", "--time", "10s")
        project = Path(folder, result["findings"][0]["repro"])
        cargo = ["cargo", "run", "--quiet", "--target-dir", str(ROOT / "target/repro")]
        assert subprocess.run(cargo, cwd=project, check=False).returncode == 1
        shutil.copy(MODELS / "mlp.onnx", project / "topk.onnx")
        assert subprocess.run(cargo, cwd=project, check=False).returncode == 0


def download_minilm() -> Path:
    model = ROOT / "target/all-MiniLM-L6-v2.onnx"
    if not model.exists():
        urllib.request.urlretrieve(MINILM, model.with_suffix(".part"))
        model.with_suffix(".part").rename(model)
    return model


def baseline() -> None:
    with tempfile.TemporaryDirectory() as folder:
        profile = [str(COMMAND), "profile", str(download_minilm())]
        subprocess.run([*profile, "--save", "base.json"], cwd=folder, check=True)
        for _ in range(10):
            done = subprocess.run([*profile, "--baseline", "base.json"], cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            print(done.stdout.rsplit("\n\n", 1)[-1], end="", flush=True)


def minilm() -> None:
    model = download_minilm()
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        coverage = leakproof(folder, 0, "check", model, "--time", "60s")["coverage"]
    for operation in coverage["operations"]:
        assert operation["may_fail"] or operation["calls"] == operation["successes"] > 0, operation
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"MiniLM: clean in {time.monotonic() - started:.0f} s; its largest process took {peak:.0f} MiB")


if __name__ == "__main__":
    {"models": models, "repro": repro, "minilm": minilm, "baseline": baseline}[sys.argv[1]]()
