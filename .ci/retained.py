"""Holds the memory report and its cures against plain Python loops. `.ci/full retained` calls this."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from models import MODELS, PUBLIC_MODELS, ROOT, download, leakproof

MIB = 2**20
ORT = ("--runtime", "onnxruntime")
Shape = Sequence[int]


class Mallinfo(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


LIBC = ctypes.CDLL("libc.so.6")
LIBC.mallinfo2.restype = Mallinfo


def live_bytes() -> int:
    mapped, in_use = 4, 7
    fields = LIBC.mallinfo2().fields
    return int(fields[mapped] + fields[in_use])


def loop_here(model: str, shapes: Sequence[Shape], pasted: str, others: Mapping[str, Shape]) -> list[int]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import numpy as np
    import onnxruntime

    session_options, run_options = onnxruntime.SessionOptions(), onnxruntime.RunOptions()
    session_options.intra_op_num_threads = 1
    exec(pasted, {"onnxruntime": onnxruntime, "session_options": session_options, "run_options": run_options})
    # What the binding allocates in its own first run is no part of the model's figure.
    first = onnxruntime.InferenceSession(MODELS / "mlp.onnx")
    first.run(None, {first.get_inputs()[0].name: np.ones((1, 16), "f4")})
    session = onnxruntime.InferenceSession(model, session_options)
    loaded, kept = live_bytes(), []
    for shape in shapes:
        # Piper has a length for each row, and three scales.
        sizes = {"input_lengths": shape[:1], "scales": (3,), **others}
        types = {"tensor(int64)": "i8", "tensor(float)": "f4"}
        inputs = {it.name: np.ones(sizes.get(it.name, shape), types[it.type]) for it in session.get_inputs()}
        session.run(None, inputs, run_options)
        del inputs
        kept.append(live_bytes() - loaded)
    return kept


def loop(model: Path, shapes: Sequence[Shape], pasted: str = "", others: Mapping[str, Shape] | None = None) -> list[int]:
    """The live bytes after each run, beyond those after loading, in a process of its own.

    `others` has the shapes of the inputs that differ from the rest.
    """
    # `mallinfo2` counts the free blocks in a thread's cache as in use.
    environment = {**os.environ, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    command = [sys.executable, "-B", __file__, json.dumps([str(model), shapes, pasted, others or {}])]
    return list(json.loads(subprocess.check_output(command, env=environment)))


def agree(what: str, reported: float, plain: float, scale: float) -> None:
    print(f"  {what}: {reported:,.0f} B in the report, {plain:,.0f} B in a plain loop", flush=True)
    assert abs(reported - plain) <= scale / 4


def minilm() -> None:
    model, ranges = download(*PUBLIC_MODELS[0][:2]), ("--dim", "batch_size=1..32", "--dim", "sequence_length=4..384")
    page = ROOT / "target/minilm.html"
    with tempfile.TemporaryDirectory() as folder:
        result = leakproof(folder, 1, "check", model, *ORT, *ranges, "--max-retained", 64, "--html", page)
    print(result["text"], f"\nthe page is {page}", flush=True)
    memory, [found] = result["memory"], [it for it in result["findings"] if it["kind"] == "retained"]
    shapes = [[axis["size"] for axis in rung["shape"]] for rung in memory["ladders"][0]["rungs"] for _ in range(2)]
    plain = max(loop(model, shapes))
    agree("kept", memory["retained_bytes"], plain, plain)
    assert found["calls"] == 3 and "make_inputs(batch_size: 32, sequence_length: 384)" in found["trace"]
    assert any("shrinkage" in cure["setting"] for cure in found["cures"])
    without = max(loop(model, shapes[-2:]))
    for cure in found["cures"]:
        saved = without - max(loop(model, shapes[-2:], cure["python"]))
        agree(f"saved by {cure['setting']}", cure["without"]["retained_bytes"] - cure["retained_bytes"], saved, saved)


def per_shape(model: Path, pasted: str) -> float:
    """The arena's steps are rare, so the median leaves them out."""
    kept = loop(model, [(1, length) for length in (64, *range(1, 64))], pasted)
    steps = sorted(after - before for before, after in zip(kept[16:], kept[17:], strict=False))
    return steps[len(steps) // 2]


def piper() -> None:
    model = download(*PUBLIC_MODELS[1][:2])
    with tempfile.TemporaryDirectory() as folder:
        result = leakproof(folder, None, "check", model, *ORT)
    print(result["text"], flush=True)
    cures: list[Any] = [cure for kind in ("findings", "suspects", "notes") for it in result[kind] for cure in it["cures"]]
    assert any(cure["setting"] == "enable_mem_pattern=false" for cure in cures)
    without = per_shape(model, "")
    for cure in cures:
        saved = without - per_shape(model, cure["python"])
        agree(f"saved per shape by {cure['setting']}", cure["without"]["per_lap"] - cure["per_lap"], saved, saved)


def soak() -> None:
    traces = []
    for verb in (["check"], ["soak", "--time", "2m"]):
        with tempfile.TemporaryDirectory() as folder:
            result = leakproof(folder, 1, *verb, MODELS / "mlp.onnx", *ORT)
        traces.append({found["trace"] for found in result["findings"]})
    print(result["text"], flush=True)
    assert traces[0] == traces[1] and len(traces[0]) == 1, traces


if __name__ == "__main__":
    if sys.argv[1:]:
        print(loop_here(*json.loads(sys.argv[1])))
    else:
        minilm()
        piper()
        soak()
