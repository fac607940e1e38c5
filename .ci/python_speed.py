"""Prints what leakproof costs in Python, beside its peers in the same run."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_cases import CASES, FOLDER, ROOT, SEEDS, is_right, packages

ROUNDS = 5
CALLS = 256

WORK = {
    "Python that allocates": """
def work() -> None:
    rows = [{"id": i, "name": f"row {i}", "tags": [str(i), (i, 1.5)]} for i in range(5000)]
    sorted(rows, key=lambda row: row["name"])
""",
    "an ONNX Runtime `run`": f"""
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession({str(ROOT / "models/mlp.onnx")!r}, options)
feed = {{"x": numpy.ones((20000, 16), "f4")}}
def work() -> None:
    session.run(None, feed)
""",
}

TIMED = f"""
import time
start = time.perf_counter()
for _ in range({CALLS}):
    work()
print((time.perf_counter() - start) / {CALLS})
"""

METERS = {
    "no meter": TIMED,
    "leakproof": f"""
import json, leakproof
report = leakproof.search(work, cases=0, laps={CALLS}, jobs=1, save=False)
[calls] = json.loads(report.to_json())["coverage"]["operations"]
print(calls["seconds"] / calls["calls"])
""",
    "tracemalloc": "import tracemalloc\ntracemalloc.start()" + TIMED,
    "memray": "import memray\ntracker = memray.Tracker('out.bin', trace_python_allocators=True).__enter__()"
    + TIMED,
}

LOOP = """
import contextlib, itertools, pytest
from {name} import *
laps = itertools.count()
{setup}
def one():
    lap = next(laps)
    with contextlib.suppress(Exception):
        {lap}
"""

# For each tool: its test, its flags for pytest, and the environment that its manual asks for.
TOOLS: dict[str, tuple[str, list[str], dict[str, str]]] = {
    "leakproof": (
        "import leakproof\ndef test(): leakproof.assert_no_leaks(one, save=False)",
        ["-p", "no:memray"],
        {},
    ),
    "psleak": (
        "import psleak\nclass Test(psleak.MemoryLeakTestCase):\n    def test(self): self.execute(one)",
        ["-p", "no:memray"],
        {"PYTHONMALLOC": "malloc", "PYTHONUNBUFFERED": "1"},
    ),
    "pytest-memray": (
        "for _ in range(10): one()\n@pytest.mark.limit_leaks('16 KB')\ndef test():\n    for _ in range({laps}): one()",
        ["--memray"],
        {"PYTHONMALLOC": "malloc"},
    ),
}


def run(
    words: list[Any], files: dict[str, str], env: dict[str, str], result: str = ""
) -> str:
    """Runs a command in a new folder. Returns its output, or the file `result`."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        env = os.environ | {"ORT_DISABLE_TELEMETRY": "1"} | env
        done = subprocess.run(
            words, cwd=folder, env=env, capture_output=True, text=True, check=False
        )
        if not done.stdout:
            raise RuntimeError(f"{words} printed nothing:\n{done.stderr}")
        return Path(folder, result).read_text() if result else done.stdout


def meters(python: Path) -> None:
    print(
        f"Time under each meter, as a multiple of the time with none. Medians of {ROUNDS} rounds."
    )
    for name, work in WORK.items():
        rounds = [
            {
                meter: float(run([python, "work.py"], {"work.py": work + text}, {}))
                for meter, text in METERS.items()
            }
            for _ in range(ROUNDS)
        ]
        ratios = {
            meter: statistics.median(it[meter] / it["no meter"] for it in rounds)
            for meter in list(METERS)[1:]
        }
        print(
            f"  {name}: "
            + ", ".join(f"{meter} {ratio:.2f}x" for meter, ratio in ratios.items()),
            flush=True,
        )


def versions(python: Path) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Each version of each case that has a known loop, with the environment that has its packages."""
    for name, case in CASES.items():
        for version in (it for it in SEEDS if it in case and "loop" in case):
            yield (
                name,
                version,
                {"PYTHONPATH": f"{packages(python, case, version)}:{FOLDER}"},
            )


def loops(python: Path) -> None:
    print("One test of a known loop, in seconds. A wrong answer has a `!`.")
    seconds: dict[str, list[float]] = {tool: [] for tool in TOOLS}
    wrong = dict.fromkeys(TOOLS, 0)
    for name, version, path in versions(python):
        loop, cells = {"setup": "", **CASES[name]["loop"]}, []
        for tool, (test, flags, env) in TOOLS.items():
            files = {"test_loop.py": (LOOP + test).format(name=name, **loop)}
            xml = run(
                [python, "-m", "pytest", "--junitxml=r.xml", *flags],
                files,
                path | env,
                "r.xml",
            )
            [result] = ElementTree.fromstring(xml).iter("testcase")
            is_wrong = [it.tag for it in result] != ["failure"] * (version == "leaking")
            seconds[tool].append(float(result.attrib["time"]))
            wrong[tool] += is_wrong
            cells.append(f"{tool} {seconds[tool][-1]:.2f}{'!' * is_wrong}")
        print(f"  {name}, {version}: {', '.join(cells)}", flush=True)
    for tool, all_seconds in seconds.items():
        print(
            f"  {tool}: median {statistics.median(all_seconds):.2f} s, {wrong[tool]} of {len(all_seconds)} wrong"
        )


def searches(python: Path) -> None:
    print("A whole search of each case, with the default settings, in seconds.")
    firsts, wholes = [], []
    for name, version, path in versions(python):
        words = [
            python.with_name("leakproof"),
            "check",
            FOLDER / f"{name}.py",
            "--seed=101",
            "--json=-",
        ]
        [report] = json.loads(run(words, {}, path))["results"]
        first = min(
            (it["seconds"] for it in report["findings"] + report["suspects"]),
            default=None,
        )
        firsts += [first] if first is not None and version == "leaking" else []
        wholes.append(report["coverage"]["seconds"])
        found = "" if first is None else f", first finding at {first:.1f}"
        verdict = "" if is_right(CASES[name], version, report) else ", WRONG"
        print(f"  {name}, {version}: {wholes[-1]:.1f}{found}{verdict}", flush=True)
    print(
        f"  medians: first finding {statistics.median(firsts):.1f} s, the whole {statistics.median(wholes):.1f} s"
    )


def main() -> None:
    parts = {part.__name__: part for part in (meters, loops, searches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "venv",
        type=Path,
        help="with leakproof, onnxruntime, psleak and pytest-memray; Python 3.11",
    )
    parser.add_argument(
        "parts", nargs="*", help=f"of {', '.join(parts)}; all of them by default"
    )
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.venv.absolute() / "bin/python3")


if __name__ == "__main__":
    main()
