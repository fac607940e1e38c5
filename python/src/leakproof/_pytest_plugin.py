"""The pytest plugin. It gives the mark and the flags, and starts workers: each is pytest again, with one test."""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Generator
from typing import Any, NoReturn

import pytest

from . import _launch, _pytest_laps, _pytest_records, _pytest_reports

# In a worker, the test's file and the names that lead to it there. It is not for the worker's children.
VARIABLE = "LEAKPROOF_PYTEST_TEST"
_wanted: list[str] | None = json.loads(os.environ.pop(VARIABLE, "null"))

# What these options are set to in a worker, where they exist. The parent has the terminal, the files and the clock.
OPTIONS = {
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "basetemp": None,
    "cacheclear": False,
    "lf": False,
    "stepwise": False,
    "usepdb": False,
    "trace": False,
    "log_file": os.devnull,
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "clean_alluredir": False,
}
PLUGINS = ("timeout", "faulthandler")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("leakproof", "memory leaks")
    group.addoption("--leakproof", action="store_true", help="repeat each test that passes, and fail it if it leaks")
    for form in _pytest_reports.FORMS:
        group.addoption(f"--leakproof-{form}", metavar="FILE", help=f"write the report of all checks as {form.upper()}")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_leaks(**settings): repeat the test, and fail it unless it is clean of leaks")
    options = ["leakproof", *(f"leakproof_{form}" for form in _pytest_reports.FORMS)]
    has_terminal = _wanted is None and not hasattr(config, "workerinput")
    if has_terminal and any(map(config.getoption, options)):
        config.pluginmanager.register(_pytest_reports.Reports(config))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    if _wanted is not None:
        vars(config.option).update({name: value for name, value in OPTIONS.items() if name in config.option})
        config.option.pyargs = False
        config.args[:] = _wanted[:1]
        for name in PLUGINS:
            config.pluginmanager.set_blocked(name)
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Generator[None, Any, None]:
    wanted = [item for item in items if _wanted is not None and _address(item) == _wanted]
    yield
    if _wanted is not None:
        items[:] = wanted[:1] or _leave("the test was not collected again: its name must be the same in every run")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, None]:
    outer = _launch.test
    stop_recording = functools.partial(_pytest_records.stop_recording, {})
    _launch.test = _launch.Test(_program(item), stop_recording)
    yield
    _launch.test = outer
    if _wanted is not None:
        _leave("the test ended before it came to the check")


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, Any, None]:
    """By now a plugin for `async` tests has made the body a plain function."""
    with _pytest_laps.checking(pyfuncitem) if _is_checked(pyfuncitem) else contextlib.nullcontext():
        yield


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    """unittest calls the methods of a `TestCase` itself."""
    if isinstance(item, pytest.Function) and _pytest_records.is_test_case(item.instance) and _is_checked(item):
        with _pytest_laps.checking(item):
            yield
    else:
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report: pytest.TestReport = (yield).get_result()
    test = _launch.test
    if test is None:
        return
    if report.when == "call" and report.passed and _is_checked(item) and _pytest_laps.WAS_CALLED not in item.stash:
        test.reports.append(
            json.dumps({"subject": test.program.name, "outcome": "error", "error": _pytest_laps.NOT_CALLED})
        )
        if _pytest_laps.is_marked(item):
            report.outcome, report.longrepr = "failed", f"@pytest.mark.no_leaks: {_pytest_laps.NOT_CALLED}"
    if test.reports:
        setattr(report, _pytest_reports.ATTRIBUTE, test.reports.copy())
        test.reports.clear()


def _is_checked(item: pytest.Item) -> bool:
    return bool(item.config.getoption("leakproof")) or _pytest_laps.is_marked(item)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if _wanted is not None and report.failed:
        crash = getattr(report.longrepr, "reprcrash", report.longrepr)
        _leave(f"the test failed before it came to the check: {' '.join(str(crash).split())}")


def _address(item: pytest.Item) -> list[str]:
    """Unlike a node id, this depends on neither the root folder nor xdist."""
    names: list[str] = []
    for node in item.listchain():
        names = [] if isinstance(node, pytest.File) else [*names, node.name]
    return [str(item.path), *names]


def _program(item: pytest.Item) -> _launch.Program:
    config, (file, *names) = item.config, _address(item)
    args = [os.fspath(word) for word in config.invocation_params.args]
    # These two act before any hook of this plugin could stop them.
    end = args.index("--") if "--" in args else len(args)
    args[end:end] = ["--capture=no", *["--no-cov"] * config.pluginmanager.has_plugin("pytest_cov")]
    folder = str(config.invocation_params.dir)
    return _launch.Program(
        name="::".join([os.path.relpath(file, config.rootpath), *names]),
        args=["-m", "pytest", *args],
        cwd=folder,
        env={VARIABLE: json.dumps([file, *names])},
        repeat=["pytest", "::".join([os.path.relpath(file, folder), *names])],
    )


def _leave(why: str) -> NoReturn:
    """Ends a worker that did not come to its check, before any plugin writes a report over the parent's."""
    print(why, file=sys.__stderr__, flush=True)
    os._exit(1)
