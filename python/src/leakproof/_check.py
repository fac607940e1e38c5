"""Hands a declaration to the engine, and takes its report."""

import ctypes
import json
import os
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Mapping

from . import _engine, _launch
from ._calls import PACKAGE, Calls
from ._declare import Declaration
from ._profile import Profile
from ._report import Report
from ._settings import ProfileSettings, Settings, for_the_engine

# How many checks each script or test has made. Each check has saved traces of its own.
_checks: Counter[str] = Counter()


def spec(
    declared: Declaration,
    settings: Mapping[str, object],
    program: _launch.Program,
    call_site: str,
    known: type = Settings,
) -> bytes:
    """The check as JSON, in the form that `src/ffi/spec.rs` reads."""
    _checks[program.name] += 1
    position = _checks[program.name]
    launch = {
        "program": _bytes(sys.executable),
        "args": [_bytes(word) for word in program.args],
        "env": _launch.worker_environment(program),
        "cwd": _bytes(program.cwd),
        "library": _bytes(str(_engine.LIBRARY)),
    }
    plain = for_the_engine(settings, known)
    whole = declared.spec() | {
        "repro": _repro(declared, plain.pop("repro")) if "repro" in plain else None,
        "settings": plain,
        "launch": launch,
        "subject": program.name if position == 1 else f"{program.name} (check {position})",
        "call_site": call_site,
        "thread": _launch.this_thread(),
        "repeat": program.repeat,
        "may_fail": "@leakproof.may_fail",
    }
    return json.dumps(whole, ensure_ascii=False).encode(errors="replace")


def _repro(declared: Declaration, folder: str) -> dict[str, object] | None:
    if _engine.library().leakproof_is_worker():
        return None
    from . import _source

    try:
        return {"folder": folder, "source": {"Ok": _source.spec(declared)}}
    except (ValueError, OSError, SyntaxError) as error:
        return {"folder": folder, "source": {"Err": str(error)}}


def run(declared: Declaration, settings: Settings) -> Report:
    """Makes the check for the code that has called into this package."""
    return make(declared, _callers_spec(declared, settings))


def profile(declared: Declaration, settings: ProfileSettings) -> Profile:
    return Profile(_ask(declared, _callers_spec(declared, settings, ProfileSettings), is_profile=True))


def _callers_spec(declared: Declaration, settings: Mapping[str, object], known: type = Settings) -> bytes:
    program = _launch.this_program()
    frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe()))
    file, line = next(place for place in frames if os.path.dirname(place[0]) != PACKAGE)
    return spec(declared, settings, program, f"{os.path.basename(file)}:{line} in {program.name}", known)


def make(declared: Declaration, spec: bytes) -> Report:
    answer = _ask(declared, spec, is_profile=False)
    if _launch.test is not None:
        _launch.test.reports.append(answer["report"])
    return Report(answer["report"], answer["cautions"])


def _ask(declared: Declaration, spec: bytes, *, is_profile: bool) -> dict[str, str]:
    """In the worker of this check, it does not return."""
    if _launch.test is not None:
        _launch.test.checks += 1
    library, calls = _engine.library(), Calls(declared, is_profile)
    function = library.leakproof_profile if is_profile else library.leakproof_check
    cancel = library.leakproof_cancel_new()
    answers: list[dict[str, str]] = []

    def call() -> None:
        text = function(spec, calls.callbacks, None, cancel)
        answers.append(json.loads(ctypes.string_at(text)))
        library.leakproof_free(text)

    if library.leakproof_is_worker():
        call()
    else:
        _interruptibly(call, lambda: library.leakproof_cancel(cancel))
    library.leakproof_cancel_free(cancel)
    return answers[0]


def _interruptibly(work: Callable[[], None], cancel: Callable[[], None]) -> None:
    """Python handles no signal while it is in C. So the work gets a thread, and this one waits for Ctrl-C."""
    done = threading.Event()

    def finish() -> None:
        try:
            work()
        finally:
            done.set()

    thread = threading.Thread(target=finish, name="leakproof")
    try:
        thread.start()
        # The kernel may hand a signal to any thread, and then does not wake this one.
        while not done.wait(0.1):
            pass
    finally:
        cancel()
        if thread.ident is not None:
            thread.join()


def _bytes(word: str) -> list[int]:
    return list(os.fsencode(word))
