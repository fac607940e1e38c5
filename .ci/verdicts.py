"""Checks each subject of tests/verdicts against its known answer. `.ci/full` calls this."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parent.parent / "target/verdicts/release/verdicts"
DEADLINE = 180


@contextmanager
def busy_loops(count: int) -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def matches(expected: list[Any], found: list[Any]) -> bool:
    def is_it(wanted: Any, got: Any) -> bool:
        low, high = wanted.get("per_lap", (0, math.inf))
        is_alike = (got["kind"], got.get("resource")) == (wanted["kind"], wanted.get("resource"))
        return is_alike and low <= got.get("per_lap", 0) <= high

    return len(expected) == len(found) and all(map(is_it, expected, found))


def judge(case: Any, report: Any) -> str:
    """Returns `right`, `wrong`, or `inconclusive` where that is not one of the right answers."""
    outcome = report["outcome"]
    if report["coverage"]["seconds"] > DEADLINE:
        return "wrong"
    if outcome != "inconclusive":
        return "right" if outcome in case["outcomes"] and matches(case["findings"], report["findings"]) else "wrong"
    is_explained = case["suspect_ok"] and matches(case["findings"], report["suspects"])
    return "right" if is_explained or case["unexplained_ok"] else "inconclusive"


def check(case: Any, seed: int) -> str:
    # A subject may write in the current folder.
    with tempfile.TemporaryDirectory() as folder:
        command = [str(PROGRAM), "run", case["name"], str(seed)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(f"{case['name']}, seed {seed}: no report\n{done.stderr}", flush=True)
        return "wrong"
    report = json.loads(done.stdout.splitlines()[-1])
    if report["outcome"] == "harmed":
        print(f"{case['name']}, seed {seed}: wrong (the check harmed it)", flush=True)
        return "wrong"
    answer = judge(case, report)
    line = f"{case['name']}, seed {seed}: {answer} ({report['outcome']} in {report['coverage']['seconds']:.1f} s)"
    print(line if answer == "right" else f"{line}\n{report['text']}", flush=True)
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to check; all of them by default")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1, help="how many checks run at once")
    parser.add_argument("--busy", action="store_true", help="keep twice as many loops busy as there are cores")
    arguments = parser.parse_args()
    cases = json.loads(subprocess.run([PROGRAM, "list"], capture_output=True, check=True).stdout)
    cases = [case for case in cases if case["name"] in arguments.names or not arguments.names]
    checks = [(case, 101 + seed) for seed in range(arguments.seeds) for case in cases]
    with busy_loops(2 * (os.cpu_count() or 1) * arguments.busy), ThreadPoolExecutor(arguments.jobs) as pool:
        answers = Counter(pool.map(lambda it: check(*it), checks))
    print(dict(answers))
    # A busy machine may turn an answer into `inconclusive`, and nothing else.
    sys.exit(answers["wrong"] > 0 or answers["inconclusive"] > 0 and not arguments.busy)


if __name__ == "__main__":
    main()
