"""The body of a test as one operation, for `@pytest.mark.no_leaks` and `pytest --leakproof`."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any, cast

import pytest

from . import _launch, _pytest_records
from ._settings import Settings

# Set in a worker whose check is the test's body, and not one that the body makes.
VARIABLE = "LEAKPROOF_PYTEST_LAPS"
_is_lap_worker = bool(os.environ.pop(VARIABLE, ""))

WAS_CALLED = pytest.StashKey[bool]()
NOT_CALLED = "only a plain function can be repeated, and not a doctest, a coroutine or a test of Hypothesis"


def is_marked(item: pytest.Item) -> bool:
    return item.get_closest_marker("no_leaks") is not None


@contextlib.contextmanager
def checking(item: pytest.Function) -> Iterator[None]:
    """While this lasts, a call of the test's body is followed by its check."""
    body = item.obj
    # Hypothesis draws new examples in each lap, and keeps what it learns from them.
    if inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body) or hasattr(body, "hypothesis"):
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
            test.stop_recording = functools.partial(_pytest_records.stop_recording, fixtures)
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

    declared = _declare.from_function(_pytest_records.lap(body, fixtures))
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
