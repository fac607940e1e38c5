"""What a test runner keeps until a test ends. Fixtures are set up once for all laps, so that would read as a leak."""

import contextlib
import logging
import shutil
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import pytest

CAPTURES = ("capsys", "capsysbinary", "capteesys", "capfd", "capfdbinary")

# Takes a fixture, and returns what the test gets for one lap. The stack is closed as the lap ends.
ForALap = Callable[[Any, ExitStack], object]


def _emptied_by(method: str) -> ForALap:
    def for_a_lap(fixture: Any, after: ExitStack) -> object:
        after.callback(getattr(fixture, method))
        return fixture

    return for_a_lap


def _with(fixture: Any, after: ExitStack, **methods: object) -> object:
    vars(fixture).update(methods)
    for name in methods:
        after.callback(vars(fixture).pop, name)
    return fixture


def _no_subtest(*args: object, **keywords: object) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def _warnings(recwarn: Any, after: ExitStack) -> object:
    # Setting the fixture's filter again makes Python forget which warnings it has given.
    after.callback(warnings.simplefilter, "default")
    return _emptied_by("clear")(recwarn, after)


def _folders(factory: Any, after: ExitStack) -> object:
    def mktemp(*args: object, **keywords: object) -> object:
        folder = type(factory).mktemp(factory, *args, **keywords)
        after.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    return _with(factory, after, mktemp=mktemp)


# A new `monkeypatch` or `mocker` leaves in place what other fixtures have patched. Only the first `mocker`
# reads the configuration.
FIXTURES: dict[str, ForALap] = {
    **dict.fromkeys(CAPTURES, _emptied_by("readouterr")),
    "caplog": _emptied_by("clear"),
    "recwarn": _warnings,
    "monkeypatch": lambda _, after: after.enter_context(pytest.MonkeyPatch.context()),
    "mocker": lambda mocker, after: _emptied_by("stopall")(type(mocker)(None), after),
    "request": lambda request, after: _with(request, after, addfinalizer=after.callback),
    "subtests": lambda subtests, after: _with(subtests, after, test=_no_subtest),
    "record_property": lambda _, after: lambda name, value: None,
    "tmp_path_factory": _folders,
    "tmpdir_factory": _folders,
}


def _for_a_lap(name: str, fixture: object) -> ForALap | None:
    module = getattr(fixture, "__module__", None) if name in FIXTURES else None
    if isinstance(module, str) and module.startswith(("_pytest.", "pytest_")):
        return FIXTURES[name]
    mock = getattr(sys.modules.get("unittest.mock"), "NonCallableMock", ())
    return _emptied_by("reset_mock") if issubclass(type(fixture), mock) else None


def is_test_case(instance: object) -> bool:
    return isinstance(instance, getattr(sys.modules.get("unittest"), "TestCase", ()))


def lap(body: Callable[..., object], fixtures: Mapping[str, object]) -> Callable[[], None]:
    """Calls the body, and then lets go of what has been recorded, and does what has been put off."""
    changes = {name: change for name, fixture in fixtures.items() if (change := _for_a_lap(name, fixture))}
    instance = getattr(body, "__self__", None)
    is_case = is_test_case(instance)

    def one_lap() -> None:
        with ExitStack() as after:
            if is_case:
                _with(instance, after, addCleanup=after.callback, subTest=_no_subtest)
            body(**{**fixtures, **{name: change(fixtures[name], after) for name, change in changes.items()}})

    return one_lap


def stop_recording(kept: Mapping[str, object]) -> None:
    """Keeps pytest from collecting output, logs and warnings, but for the fixtures in `kept`, which laps empty."""
    if not kept.keys() & CAPTURES:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    sys.unraisablehook, threading.excepthook = sys.__unraisablehook__, vars(threading)["__excepthook__"]
    if "recwarn" not in kept:
        # `pytest.warns` and `catch_warnings` put their own in its place while they last.
        warnings.showwarning = lambda *args, **keywords: None
    wanted = getattr(kept.get("caplog"), "handler", None)
    for logger in [logging.root, *logging.root.manager.loggerDict.values()]:
        if isinstance(logger, logging.Logger):
            logger.handlers[:] = [
                it for it in logger.handlers if type(it).__module__ != "_pytest.logging" or it is wanted
            ]
