"""No sound subject may get a finding or a suspect of `resident` memory, or of the kind `exhausted`.

`.ci/full hidden` calls this. It checks a small model on each runtime, and the Python look-alikes. Half of the seeds have a
core for each check, and the other half have three checks to a core.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from models import COMMAND, MODELS, ROOT
from python_cases import CASES, FOLDER, packages

RUNTIMES: dict[str, list[object]] = {
    "tract": [MODELS / "mlp.onnx"],
    "onnxruntime": [MODELS / "mlp.onnx"],
    "openvino": [MODELS / "mlp.onnx"],
    "litert": [MODELS / "dense.tflite"],
    "llama.cpp": [MODELS / "llama.gguf"],
    "tvm": [ROOT / "target/runtimes/tvm/mlp.so", "--shape", "x=f32[n,16]"],
}
LOOK_ALIKES = [name for name, case in CASES.items() if "clean" in case]


def is_right(venv: Path, name: str, flags: list[str]) -> bool:
    command: list[object]
    env = dict(os.environ)
    if name in RUNTIMES:
        command = [COMMAND, "check", *RUNTIMES[name], "--runtime", name]
    else:
        command = [venv / "bin/leakproof", "check", FOLDER / f"{name}.py"]
        env["PYTHONPATH"] = str(packages(venv / "bin/python3", CASES[name], "clean"))
    with tempfile.TemporaryDirectory() as folder:
        words = [*map(str, command), *flags, "--jobs=1", "--json=-"]
        done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True, check=False)
    [report] = json.loads(done.stdout)["results"]
    found = report["findings"] + report["suspects"]
    alarms = [it for it in found if it["kind"] == "exhausted" or it.get("resource") == "resident"]
    alarms += [it for it in report["reasons"] if "stopped working" in it]
    right = not alarms and report["outcome"] != "error" and "resident" in report["coverage"]["meters"]
    longest = max(it["longest_run"] for it in report["coverage"]["operations"])
    line = f"{name} {' '.join(flags)}: {report['outcome']} in {report['coverage']['seconds']:.0f} s, up to {longest} laps"
    print(line if right else f"WRONG: {line}\n{report['text']}", flush=True)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path, help="an environment with leakproof, and Python 3.10 or 3.11")
    parser.add_argument("names", nargs="*", help="the runtimes and look-alikes to check; all of them by default")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--time", default="60s")
    arguments = parser.parse_intermixed_args()
    venv, names = arguments.venv.absolute(), arguments.names or [*RUNTIMES, *LOOK_ALIKES]
    for name in CASES.keys() & names:
        packages(venv / "bin/python3", CASES[name], "clean")
    answers: list[bool] = []
    for first, to_a_core in [(1, 1), (2, 3)]:
        seeds = range(first, arguments.seeds + 1, 2)
        checks = [(name, [f"--seed={seed}", f"--time={arguments.time}"]) for seed in seeds for name in names]
        with ThreadPoolExecutor(to_a_core * (os.cpu_count() or 1)) as pool:
            answers += pool.map(lambda it: is_right(venv, *it), checks)
    print(f"{sum(answers)} of {len(answers)} right")
    sys.exit(not all(answers))


if __name__ == "__main__":
    main()
