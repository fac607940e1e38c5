"""A check inside a user's own pytest suite."""

import logging
import warnings

import pytest

import leakproof

SUITE = """
import pytest, leakproof

@pytest.fixture
def kept():
    return []

def test_other():
    with open("ran", "a") as file:
        file.write("once")

class TestModel:
    @pytest.mark.parametrize("leaks", [False, True], ids=["a b", "c/d"])
    def test_run(self, kept, leaks, tmp_path):
        (tmp_path / "model").touch()
        leakproof.assert_no_leaks(lambda: leaks and kept.append(object()), laps=64)
        assert (tmp_path / "model").exists()
"""


@pytest.mark.parametrize("flags", [[], ["-n", "2"], ["--lf", "--timeout=100", "--basetemp=temp", "--junitxml=r.xml"]])
def test_a_worker_runs_only_its_own_test(project, flags):
    project.write("tests/test_suite.py", SUITE)
    status, output = project.python("-m", "pytest", *flags)
    assert status == 1
    assert "1 failed, 2 passed" in output
    assert "findings: 1 in tests/test_suite.py::TestModel::test_run[c/d]" in output
    assert "pytest 'tests/test_suite.py::TestModel::test_run[c/d]'" in output
    assert "started anew" not in output
    assert (project.folder / "ran").read_text() == "once"


def test_without_the_plugin_it_is_refused(project):
    project.write("test_suite.py", SUITE)
    assert "pass `-p leakproof`" in project.python("-m", "pytest", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})[1]
    output = project.python("-m", "pytest", "-p", "leakproof", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})[1]
    assert "1 failed, 2 passed" in output


def test_what_pytest_records_is_no_leak(capsys, caplog):
    def talk():
        print("a line")
        logging.getLogger("app").error("a record")
        warnings.warn("a warning", DeprecationWarning, stacklevel=1)

    leakproof.assert_no_leaks(talk, laps=256, save=False)
