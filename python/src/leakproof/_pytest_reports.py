"""Gathers the reports of a pytest run, and has the `leakproof` command sum them up and write them."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest

FORMS = ("html", "json")
# The attribute of a test's report that has the JSON of its checks. xdist passes it on.
ATTRIBUTE = "leakproof_reports"


class Reports:
    """A plugin for the process that has the terminal."""

    def __init__(self, config: pytest.Config) -> None:
        paths = {form: config.getoption(f"leakproof_{form}") for form in FORMS}
        self._flags = [f"--{form}={config.invocation_params.dir / path}" for form, path in paths.items() if path]
        self._results: list[str] = []
        self._summary = ""

    def pytest_sessionstart(self) -> None:
        # A path that cannot be written is refused now, and not after the tests.
        if self._flags and (refusal := self._merge().stderr):
            raise pytest.UsageError(refusal.strip())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._results += vars(report).pop(ATTRIBUTE, [])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        done = self._merge()
        self._summary = (done.stdout + done.stderr).strip()
        if done.stderr:
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.section("leakproof")
        terminalreporter.line(self._summary)

    def _merge(self) -> subprocess.CompletedProcess[str]:
        folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user"), *os.get_exec_path()]
        command = shutil.which("leakproof", path=os.pathsep.join(folders))
        if command is None:
            raise pytest.UsageError("the `leakproof` command, which writes the reports, is not on the PATH")
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "results.json")
            file.write_text(f'{{"format": 1, "results": [{",".join(self._results)}]}}', encoding="utf-8")
            words = [command, "merge", "--summary", *self._flags, str(file)]
            return subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace")
