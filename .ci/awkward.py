"""Checks the models in `models/awkward` with the default settings. `.ci/full awkward` calls this."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from models import COMMAND, MODELS

AWKWARD = MODELS / "awkward"
ORT = "--runtime onnxruntime"
CLEAN, GROWS = "clean", "grows per shape"
# Each command, and the answer for each model that it checks.
CASES = [
    (f"check decoder.onnx {ORT}", [GROWS]),
    (f"check unknown_rank.onnx {ORT}", [GROWS]),
    (f"check reshape.onnx {ORT} --inputs many", [GROWS]),
    (f"soak mixed_axes/batch.onnx {ORT} --time 30s", [GROWS]),
    (f"check mixed_formats {ORT}", [GROWS, CLEAN]),
    ("check axis_unnamed.onnx", [CLEAN]),
    ("check axis_minus_one.onnx", [CLEAN]),
    ("check axis_question_mark.onnx", [CLEAN]),
    ("check named_data/lookup.onnx", [CLEAN]),
    (f"check bfloat16_output.onnx {ORT}", [CLEAN]),
    (f"check reshape.onnx {ORT} --inputs reshape_requests", [CLEAN]),
    (f"check reshape.onnx {ORT} --inputs reshape_requests/1.npz", [CLEAN]),
    (f"check mixed_axes {ORT} --dim batch=2..2", [CLEAN, CLEAN]),
]


def answer(result: Any) -> str:
    growing = result["findings"] + result["suspects"]
    per_shape = [it.get("resource") == "c-heap" and ": any" in it["trace"] for it in growing]
    return GROWS if any(per_shape) else str(result["outcome"])


def is_right(arguments: str, expected: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        for entry in AWKWARD.iterdir():
            Path(folder, entry.name).symlink_to(entry)
        if "many" in arguments:
            subprocess.run([sys.executable, "-B", AWKWARD / "make.py", Path(folder, "many")], check=True)
        done = subprocess.run([COMMAND, *arguments.split(), "--json", "-"], cwd=folder, capture_output=True, check=False)
    results = json.loads(done.stdout)["results"]
    answers = [answer(result) for result in results]
    details = [f"{answer(it)} in {it['coverage']['seconds']:.0f} s, {[found['kind'] for found in it['findings']]}" for it in results]
    print(f"{arguments}: {'; '.join(details)}", flush=True)
    is_only_growth = all(found["kind"] == "growth" for it in results for found in it["findings"])
    if answers != expected or not is_only_growth:
        print(done.stderr.decode(), flush=True)
    return answers == expected


if __name__ == "__main__":
    # Each check keeps two cores busy.
    with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 2)) as pool:
        sys.exit(not all(list(pool.map(lambda case: is_right(*case), CASES))))
