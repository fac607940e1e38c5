"""The body of a test as one operation, for `@pytest.mark.no_leaks` and `pytest --leakproof`."""

import contextlib
import functools
import inspect
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, cast

import pytest

from . import _launch
from ._settings import Settings

# Set in a worker whose check is the test's body, and not one that the body makes.
VARIABLE = "LEAKPROOF_PYTEST_LAPS"
_is_lap_worker = bool(os.environ.pop(VARIABLE, ""))

WAS_CALLED = pytest.StashKey[bool]()
NOT_CALLED = "its body is not a plain function that pytest calls, so it cannot be repeated"

# The fixtures that record what a test does, and the method that makes each forget it.
RECORDERS = {
    "capsys": "readouterr",
    "capsysbinary": "readouterr",
    "capteesys": "readouterr",
    "capfd": "readouterr",
    "capfdbinary": "readouterr",
    "caplog": "clear",
    "recwarn": "clear",
}


def is_marked(item: pytest.Item) -> bool:
    return item.get_closest_marker("no_leaks") is not None


@contextlib.contextmanager
def checking(item: pytest.Function) -> Iterator[None]:
    """While this lasts, a call of the test's body is followed by its check."""
    body = item.obj
    if inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body):
        yield
        return

    @functools.wraps(body)
    def checked(**fixtures: object) -> object:
        __tracebackhide__ = True
        test = _launch.test
        assert test is not None
        item.stash[WAS_CALLED] = True
        earlier = test.checks
        # A test that fails or skips does so as ever. One that makes a check of its own has been checked.
        result = None if _is_lap_worker else body(**fixtures)
        if test.checks == earlier:
            _check(item, test.program, body, fixtures)
        return result

    item.obj = checked
    try:
        yield
    finally:
        item.obj = body


def _check(
    item: pytest.Function, program: _launch.Program, body: Callable[..., object], fixtures: dict[str, Any]
) -> None:
    from . import _check, _declare

    declared = _declare.from_function(_lap(body, fixtures))
    declared.operations[0].name = item.originalname
    declared.operations[0].written = functools.partial(body, **fixtures)
    declared.variables = fixtures | _declare.variables_of(body)
    flags = [] if is_marked(item) else ["--leakproof"]
    program = program._replace(env=program.env | {VARIABLE: "1"}, repeat=program.repeat + flags)
    try:
        spec = _check.spec(declared, _settings(item), program, program.name)
    except TypeError as error:
        raise pytest.fail.Exception(f"@pytest.mark.no_leaks: {error}", pytrace=False) from None
    report = _check.make(declared, spec)
    # Nobody has promised that a test without the mark can be repeated, so only a finding fails it.
    if report.outcome == "findings" or is_marked(item) and report.outcome != "clean":
        pytest.fail(str(report), pytrace=False)
    if report.outcome == "clean":
        report.assert_clean()


def _settings(item: pytest.Item) -> Settings:
    """A function's mark overrides that of its class, and that the module's."""
    # A whole suite cannot give each slow test the usual time.
    settings: dict[str, Any] = {"cases": 0, "save": False} | ({} if is_marked(item) else {"time": 5})
    for mark in reversed(list(item.iter_markers("no_leaks"))):
        if mark.args:
            raise TypeError("give each setting by its name, as in `no_leaks(laps=256)`")
        settings |= mark.kwargs
    return cast(Settings, settings)


def _lap(body: Callable[..., object], fixtures: dict[str, Any]) -> Callable[[], None]:
    """Fixtures are set up once. So those that keep a record of the test are emptied after each lap."""
    resets = [getattr(fixtures[name], method, None) for name, method in RECORDERS.items() if name in fixtures]
    if "recwarn" in fixtures:
        # Setting the fixture's filter again makes Python forget which warnings it has given.
        resets.append(functools.partial(warnings.simplefilter, "default"))
    if "unittest.mock" in sys.modules:
        mock = sys.modules["unittest.mock"].NonCallableMock
        resets += [value.reset_mock for value in fixtures.values() if issubclass(type(value), mock)]
    if isinstance(fixtures.get("monkeypatch"), pytest.MonkeyPatch):
        # What other fixtures have patched stays patched.
        fixtures = fixtures | {"monkeypatch": pytest.MonkeyPatch()}
        resets.append(fixtures["monkeypatch"].undo)

    def lap() -> None:
        try:
            body(**fixtures)
        finally:
            for reset in filter(None, resets):
                reset()

    return lap


def stop_recording(item: pytest.Item) -> None:
    """Keeps pytest from collecting output, logs and warnings, but for the fixtures that a lap empties."""
    kept = getattr(item, "funcargs", {}) if _is_lap_worker else {}
    kept = {name: kept[name] for name in RECORDERS if name in kept and name in _parameters(item)}
    if not kept.keys() - {"caplog", "recwarn"}:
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


def _parameters(item: pytest.Item) -> list[str]:
    return list(inspect.signature(item.function).parameters) if isinstance(item, pytest.Function) else []
