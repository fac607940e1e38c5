"""How a worker gets back to a check: by running a command again. Nothing is pickled."""

import builtins
import os
import sys
import sysconfig
import threading
from collections.abc import Callable
from typing import NamedTuple


class Program(NamedTuple):
    """A run of this interpreter that comes to the check."""

    # What is checked, in reports and in the names of saved traces.
    name: str
    args: list[str]
    cwd: str
    env: dict[str, str]
    # What a user would type to run it.
    repeat: list[str]


class Test:
    def __init__(self, program: Program, stop_recording: Callable[[], None]) -> None:
        self.program = program
        self.thread = threading.current_thread()
        # Keeps the test runner from collecting output, logs and warnings, which would read as growth.
        self.stop_recording = stop_recording
        # How many checks and profiles it has made, and the JSON of the checks.
        self.checks = 0
        self.reports: list[str] = []


# The pytest plugin keeps this up to date.
test: Test | None = None


def this_program() -> Program:
    """Raises a RuntimeError if no command comes to the check again."""
    if test is not None:
        return test.program
    if "_pytest" in sys.modules and "PYTEST_CURRENT_TEST" in os.environ:
        raise RuntimeError("leakproof's plugin is not loaded, so pytest cannot start a worker: pass `-p leakproof`")
    main = sys.modules["__main__"]
    file = getattr(main, "__file__", None) or ""
    module = getattr(main, "__spec__", None)
    is_interactive = hasattr(sys, "ps1") or hasattr(builtins, "__IPYTHON__")
    if is_interactive or not (module or os.path.isfile(file) or sys.argv[:1] == ["-c"]):
        raise RuntimeError(
            "leakproof runs the program again in each worker, which it cannot do for a notebook, the REPL or "
            "standard input: put the operations in a file, and run `leakproof check FILE.py`"
        )
    args = sys.orig_argv[1:]
    name = module.name.removesuffix(".__main__") if module else os.path.basename(file) or "python"
    # Python has put the folder that it was started in before the script's path. The script may have left it since.
    folders = [file.removesuffix(word) for word in args if not module and file.endswith(f"/{word}")]
    return Program(name, args, folders[0] if folders else os.getcwd(), {}, sys.orig_argv)


def this_thread() -> str:
    """A name that is the same in a worker. Under xdist, tests need not run on the main thread."""
    thread = threading.current_thread()
    return threading.main_thread().name if test is not None and thread is test.thread else thread.name


def worker_environment(program: Program) -> dict[str, str]:
    if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise RuntimeError(
            "this interpreter keeps its objects where leakproof cannot count them: "
            "use a build of CPython that is not free-threaded"
        )
    arrow = filter(None, [os.environ.get("JE_ARROW_MALLOC_CONF"), "background_thread:false"])
    return program.env | {
        # Each object is then a block of the C heap.
        "PYTHONMALLOC": "malloc",
        "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "").replace("random", "") or "0",
        # OpenMP's idle threads would spin, and take the cores from the other workers.
        "OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY") or "PASSIVE",
        # Arrow's allocator would start a thread when it is imported, and a worker with a thread cannot fork.
        "JE_ARROW_MALLOC_CONF": ",".join(arrow),
    }
