"""Checks each file in python/tests/cases against its known answer, with the default settings."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "python/tests/cases"
CASES = tomllib.loads((FOLDER / "cases.toml").read_text())
SEEDS = {"leaking": 3, "fixed": 3, "clean": 10}


def packages(python: Path, case: Any, version: str) -> Path:
    """A folder with exactly these versions."""
    requirements: list[str] = case[version]
    folder = ROOT / "target/python-cases" / "+".join(requirements)
    if not folder.exists():
        pip = [
            "-m",
            "pip",
            "install",
            "--quiet",
            "--disable-pip-version-check",
            *([] if case.get("with_dependencies") else ["--no-deps"]),
            "--only-binary=:all:",
        ]
        subprocess.run([python, *pip, "--target", folder, *requirements], check=True)
    return folder


def matching(case: Any, report: Any) -> list[Any]:
    """The findings and suspects whose loop has the case's operation."""
    return [
        it
        for it in report["findings"] + report["suspects"]
        if f" {case['loop_calls']}(" in it["trace"].partition("repeat")[2]
    ]


def is_right(case: Any, version: str, report: Any) -> bool:
    if version == "clean":
        return bool(report["outcome"] == "clean")
    was_called = any(
        it["name"] == case["loop_calls"] and it["calls"] > 0
        for it in report["coverage"]["operations"]
    )
    if version == "fixed":
        return was_called and not matching(case, report)
    return any(case.get("text_has", "") in it["text"] for it in matching(case, report))


def shows_in_repro(python: Path, case: Any, script: Path) -> bool:
    """Whether the script finds the leak, and no longer once it is fixed. `-S` keeps leakproof out of its reach."""
    for version in case.keys() & {"leaking", "fixed"}:
        env = os.environ | {"PYTHONPATH": str(packages(python, case, version))}
        done = subprocess.run(
            [python, "-S", script], env=env, capture_output=True, text=True, check=False
        )
        if "it gains" not in done.stdout or done.returncode != (version == "leaking"):
            print(
                f"the repro, on the {version} version: {done.stdout}{done.stderr}\n{script.read_text()}",
                flush=True,
            )
            return False
    return True


def check(venv: Path, name: str, version: str, seed: int) -> bool:
    case = CASES[name]
    env = os.environ | {
        "PYTHONPATH": str(packages(venv / "bin/python3", case, version))
    }
    command = [
        str(venv / "bin/leakproof"),
        "check",
        str(FOLDER / f"{name}.py"),
        f"--seed={seed}",
        "--json=-",
        "--jobs=1",
    ]
    # Each check gets one core. A saved trace would give the next seed its answer.
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [*command, f"--repro={folder}"],
            cwd=folder,
            env=env,
            capture_output=True,
            text=True,
        )
        if not done.stdout:
            print(
                f"{name}, {version}, seed {seed}: no report\n{done.stderr}", flush=True
            )
            return False
        [report] = json.loads(done.stdout)["results"]
        right = is_right(case, version, report)
        if right and version == "leaking":
            scripts = [
                Path(it["repro"], "repro.py")
                for it in matching(case, report)
                if it["repro"]
            ]
            right = any(
                shows_in_repro(venv / "bin/python3", case, script) for script in scripts
            )
    found = "".join(
        f"\n    {it['headline']}" for it in report["findings"] + report["suspects"]
    )
    line = f"{name}, {version}, seed {seed}: {report['outcome']} in {report['coverage']['seconds']:.0f} s{found}"
    print(line if right else f"WRONG: {line}\n{report['text']}", flush=True)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "venv", type=Path, help="an environment with leakproof, and Python 3.10 or 3.11"
    )
    parser.add_argument(
        "names", nargs="*", help="the cases to check; all of them by default"
    )
    parser.add_argument("--one-seed", action="store_true")
    arguments = parser.parse_intermixed_args()
    venv = arguments.venv.absolute()
    versions = [
        (name, version)
        for name in arguments.names or CASES
        for version in SEEDS
        if version in CASES[name]
    ]
    for name, version in versions:
        packages(venv / "bin/python3", CASES[name], version)
    checks = [
        (*it, 101 + seed)
        for it in versions
        for seed in range(1 if arguments.one_seed else SEEDS[it[1]])
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        answers = list(pool.map(lambda it: check(venv, *it), checks))
    print(f"{sum(answers)} of {len(answers)} right")
    sys.exit(not all(answers))


if __name__ == "__main__":
    main()
