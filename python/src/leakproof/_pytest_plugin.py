"""Lets a check in a pytest test start its workers. Each is pytest again, with that one test."""

import json
import logging
import os
import sys
import threading
import warnings
from collections.abc import Generator
from typing import Any, NoReturn

import pytest

from . import _launch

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
    _launch.test = _launch.Test(_program(item), threading.current_thread(), _stop_recording)
    yield
    _launch.test = outer
    if _wanted is not None:
        _leave("the test ended before it came to the check")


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


def _stop_recording() -> None:
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    sys.unraisablehook, threading.excepthook = sys.__unraisablehook__, vars(threading)["__excepthook__"]
    warnings.showwarning = lambda *args, **keywords: None
    for logger in [logging.root, *logging.root.manager.loggerDict.values()]:
        if isinstance(logger, logging.Logger):
            logger.handlers[:] = [it for it in logger.handlers if type(it).__module__ != "_pytest.logging"]


def _leave(why: str) -> NoReturn:
    """Ends a worker that did not come to its check, before any plugin writes a report over the parent's."""
    print(why, file=sys.__stderr__, flush=True)
    os._exit(1)
