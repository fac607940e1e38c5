"""`python -m leakproof ops.py` checks the functions that a file defines. `leakproof check ops.py` starts it too."""

import argparse
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path

from . import _check, _declare
from ._hints import layers
from ._launch import Program

EXIT_STATUSES = {"clean": 0, "findings": 1, "error": 2, "inconclusive": 3}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m leakproof",
        description="Searches for leaks in the public functions of a file. For flags, use `leakproof check FILE`.",
    )
    parser.add_argument("file", type=Path)
    # The command asks for the declaration, and makes the check itself.
    parser.add_argument("--spec", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--repro", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    file: Path = arguments.file
    words = ["-m", "leakproof", "--", str(file)]
    program = Program(os.path.relpath(file), words, os.getcwd(), {}, [sys.executable, *words])
    try:
        declared = _declare.from_hints(_operations(_load(file)))
        spec = _check.spec(declared, {"repro": arguments.repro}, program, str(file))
    except (TypeError, RuntimeError) as error:
        print(f"leakproof: error: {error}", file=sys.stderr)
        return EXIT_STATUSES["error"]
    if arguments.spec:
        arguments.spec.write_bytes(spec)
        # The file may have started a thread that never ends.
        sys.stdout.flush()
        os._exit(0)
    report = _check.make(declared, spec)
    print(report)
    return EXIT_STATUSES[report.outcome]


def _load(file: Path) -> types.ModuleType:
    """Imports the file as a module, which can import the files beside it."""
    if not file.is_file():
        raise RuntimeError(f"there is no file {file}")
    path = file.absolute()
    loader = importlib.machinery.SourceFileLoader(path.stem, str(path))
    spec = importlib.util.spec_from_file_location(path.stem, path, loader=loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    sys.modules.setdefault(path.stem, module)
    sys.argv[:] = [str(file)]
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_globals is not vars(module):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        raise RuntimeError(f"{file} cannot be imported: {type(error).__name__}: {error}") from None
    return module


def _operations(module: types.ModuleType) -> list[Callable[..., object]]:
    def is_own_function(value: object) -> bool:
        # A decorator such as `functools.cache` gives an object that is not a function.
        is_function = inspect.isfunction(value) or "__wrapped__" in getattr(value, "__dict__", ())
        defined = (layer for layer in layers(value) if inspect.isfunction(layer))
        return is_function and any(layer.__globals__ is vars(module) for layer in defined)

    public = [value for name, value in vars(module).items() if not name.startswith(("_", "test_"))]
    operations = list(dict.fromkeys(filter(is_own_function, public)))
    if not operations:
        raise RuntimeError(f"{module.__file__} defines no public function, so there is no operation to check")
    return operations


if __name__ == "__main__":
    sys.exit(main())
