"""Checks real models with the release build and its default settings. `.ci/full` calls this."""

import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
COMMAND = ROOT / "target/release/leakproof"
MODELS = ROOT / "models"
OPERATOR_MODELS = Path("/usr/share/libonnx-testdata/data/node")
MINILM = "Xenova/all-MiniLM-L6-v2"
# Each model's repository and file, and the bytes that a plain loop keeps for each new shape.
PUBLIC_MODELS = [
    (MINILM, "onnx/model_quantized.onnx", 6_850),
    ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", 102_600),
    ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx", 102_600),
]


def leakproof(folder: str, status: int | None, *arguments: object, server: Sequence[object] = ()) -> Any:
    command = [str(COMMAND), *map(str, arguments), "--json", "-", *(["--", *map(str, server)] if server else [])]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert status in (None, done.returncode) and done.stdout, f"{command} exited {done.returncode}\n{done.stderr}"
    return json.loads(done.stdout)["results"][0]


def run_repro(project: Path) -> subprocess.CompletedProcess[str]:
    in_c = ["sh", "-c", "cc -Wall -Wextra -Werror repro.c -o repro || exit 9; ./repro"]
    cargo = ["cargo", "run", "--quiet", "--target-dir", str(ROOT / "target/repro")]
    command = in_c if (project / "repro.c").exists() else cargo
    return subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)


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
        assert run_repro(project).returncode == 1
        shutil.copy(MODELS / "mlp.onnx", project / "topk.onnx")
        assert run_repro(project).returncode == 0


def download(repository: str, file: str) -> Path:
    model = ROOT / "target/models" / repository / file
    if not model.exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        urllib.request.urlretrieve(f"https://huggingface.co/{repository}/resolve/main/{file}", model.with_suffix(".part"))
        model.with_suffix(".part").rename(model)
    return model


def baseline() -> None:
    with tempfile.TemporaryDirectory() as folder:
        profile = [str(COMMAND), "profile", str(download(MINILM, "onnx/model.onnx"))]
        subprocess.run([*profile, "--save", "base.json"], cwd=folder, check=True)
        for _ in range(10):
            done = subprocess.run([*profile, "--baseline", "base.json"], cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            print(done.stdout.rsplit("\n\n", 1)[-1], end="", flush=True)


def minilm() -> None:
    model = download(MINILM, "onnx/model.onnx")
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        coverage = leakproof(folder, 0, "check", model, "--time", "60s")["coverage"]
    for operation in coverage["operations"]:
        assert operation["may_fail"] or operation["calls"] == operation["successes"] > 0, operation
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"MiniLM: clean in {time.monotonic() - started:.0f} s; its largest process took {peak:.0f} MiB")


def onnxruntime() -> None:
    check = ["check", MODELS / "mlp.onnx", "--runtime", "onnxruntime", "--time", "10s"]
    with tempfile.TemporaryDirectory() as folder:
        for threads, seed in itertools.product((1, 4), range(1, 11)):
            result = leakproof(folder, 0, *check, "--dim", "n=4..4", "--threads", threads, "--seed", seed)
            print(f"one shape, {threads} threads, seed {seed}: clean in {result['coverage']['cases']} cases", flush=True)
        notes = leakproof(folder, 0, *check, "--dim", "n=1..64")["notes"]
        assert any("the end of its 64 values" in note["message"] for note in notes), notes
    for seed in range(1, 6):
        with tempfile.TemporaryDirectory() as folder:
            for found in leakproof(folder, 1, *check[:-2], "--seed", seed)["findings"]:
                assert (found["kind"], found["holder"]["root"], found["calls"]) == ("growth", "session0", 3), found
                assert "n: any" in found["trace"], found
                print(f"seed {seed}: {found['headline']}", flush=True)


def public() -> None:
    """Three public models on ONNX Runtime, with no flags. Each must show its growth per shape."""
    for repository, file, plain in PUBLIC_MODELS:
        with tempfile.TemporaryDirectory() as folder:
            result = leakproof(folder, None, "check", download(repository, file), "--runtime", "onnxruntime")
        shown = [(kind, it) for kind in ("findings", "suspects", "notes") for it in result[kind]]
        per_shape = [(it["per_lap"], kind) for kind, it in shown if ": any" in (it["trace"] or "")]
        seconds = result["coverage"]["seconds"]
        print(f"{repository}: {result['outcome']} in {seconds:.0f} s; per shape: {per_shape}", flush=True)
        assert seconds <= 180 and any(plain / 2 <= rate <= plain * 2 for rate, _ in per_shape), result["text"]
    with tempfile.TemporaryDirectory() as folder:
        fixed = ["--runtime", "onnxruntime", "--dim", "batch_size=1", "--dim", "sequence_length=16"]
        seconds = leakproof(folder, 0, "check", download(*PUBLIC_MODELS[0][:2]), *fixed)["coverage"]["seconds"]
        print(f"{MINILM}, with one shape: clean in {seconds:.0f} s")


def sweep() -> None:
    """Every operator's test model, on both runtimes. Each distinct finding must show in its repro."""
    for runtime in sys.argv[2:] or ("tract", "onnxruntime"):
        folder = ROOT / "target/sweep" / runtime
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        flags = f"--runtime {runtime} --seed 1 --cases 0 --laps 64 --time 10s --repro out --json r.json --html r.html"
        started = time.monotonic()
        subprocess.run([COMMAND, "check", OPERATOR_MODELS, *flags.split()], cwd=folder, capture_output=True, check=False)
        report = json.loads((folder / "r.json").read_text())
        outcomes = Counter(result["outcome"] for result in report["results"])
        print(f"{runtime}: {dict(outcomes)} in {time.monotonic() - started:.0f} s", flush=True)
        assert outcomes.total() == len(list(OPERATOR_MODELS.glob("*/model.onnx")))
        findings = [found for result in report["results"] for found in result["findings"]]
        for group in report["groups"]:
            found = next(found for found in findings if found["signature"] == group["signature"])
            status = run_repro(folder / found["repro"]).returncode
            print(f"  {len(group['subjects'])} models, repro exits {status}: {group['headline']}", flush=True)
            assert status == 1, found["text"]


def soak() -> None:
    def one(model: str, status: int) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            return leakproof(folder, status, "soak", MODELS / model, "--time", "10m")

    with ThreadPoolExecutor() as pool:
        mlp, topk = pool.map(one, ("mlp.onnx", "topk.onnx"), (0, 1))
    print(mlp["text"], topk["text"], sep="\n\n")
    assert [found["calls"] for found in topk["findings"]] == [3]


if __name__ == "__main__":
    {part.__name__: part for part in (models, repro, minilm, baseline, onnxruntime, public, sweep, soak)}[sys.argv[1]]()
