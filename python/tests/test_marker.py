"""`@pytest.mark.no_leaks`, `pytest --leakproof`, and the reports of a run."""

import json

import pytest

MARKED = """
import pytest
KEPT = []

@pytest.fixture
def model():
    with open("set-ups", "a") as file:
        file.write("once\\n")
    return []

@pytest.mark.no_leaks(laps=64)
@pytest.mark.parametrize("leaks", [False, True])
def test_run(model, leaks):
    if leaks:
        model.append(bytearray(100))

def test_unmarked():
    KEPT.append(bytearray(100))
"""


def run(project, text, *flags):
    project.write("test_suite.py", text)
    return project.python("-m", "pytest", "--strict-markers", *flags, env={"LEAKPROOF_LAPS": "256"})


@pytest.mark.parametrize("flags", [[], ["-n", "2"]])
def test_a_marked_test_fails_with_the_report_alone(project, flags):
    status, output = run(project, MARKED, *flags, "--leakproof-json=r.json", "--leakproof-html=r.html")
    assert status == 1
    assert "1 failed, 2 passed" in output
    assert "findings: 1 in test_suite.py::test_run[True]" in output
    assert "test_run   test_suite.py:15" in output
    assert "Traceback" not in output and "leakproof/_" not in output and "_pytest" not in output
    # One for each test in the run, and one for each worker.
    assert len((project.folder / "set-ups").read_text().split()) <= 6
    results = json.loads((project.folder / "r.json").read_text())["results"]
    assert [(result["subject"], result["outcome"]) for result in results] == [
        ("test_suite.py::test_run[False]", "clean"),
        ("test_suite.py::test_run[True]", "findings"),
    ]
    assert "test_suite.py:15" in (project.folder / "r.html").read_text()


def test_a_report_never_replaces_a_users_file(project):
    status, output = run(project, MARKED, "--leakproof-html=test_suite.py")
    assert (status, "would overwrite" in output) == (pytest.ExitCode.USAGE_ERROR, True)
    assert (project.folder / "test_suite.py").read_text() == MARKED


def test_a_marked_test_fails_and_skips_as_ever(project):
    text = """
    import pytest
    pytestmark = pytest.mark.no_leaks
    def test_fails():
        assert 1 == 2
    def test_skips():
        pytest.skip()
    """
    output = run(project, text)[1]
    assert "1 failed, 1 skipped" in output and "assert 1 == 2" in output and "leakproof:" not in output


@pytest.mark.parametrize(
    ("mark", "body", "cause"),
    [
        ("no_leaks(256)", "pass", "give each setting by its name"),
        ("no_leaks(lapz=256)", "pass", "there is no setting `lapz`"),
        ("no_leaks(laps=-1)", "pass", "`laps` cannot be read"),
        ("no_leaks", "(tmp_path / 'once').mkdir()", "FileExistsError"),
    ],
)
def test_a_marked_test_that_cannot_be_checked_fails(project, mark, body, cause):
    status, output = run(project, f"import pytest\n@pytest.mark.{mark}\ndef test_it(tmp_path):\n    {body}")
    assert (status, cause in output) == (1, True)


def test_fixtures_that_record_are_no_leak(project):
    text = """
    import logging, os, unittest.mock, warnings, pytest
    pytestmark = pytest.mark.no_leaks

    @pytest.fixture
    def client(monkeypatch):
        monkeypatch.setenv("FROM_FIXTURE", "1")
        return unittest.mock.Mock()

    def test_patches(monkeypatch, client):
        monkeypatch.setenv("FROM_TEST", "1")
        client.send(os.environ["FROM_FIXTURE"])
        client.send.assert_called_once_with("1")

    def test_talks(capsys, caplog, recwarn):
        print("a line")
        logging.getLogger("app").error("a record")
        warnings.warn("a warning")
        assert (capsys.readouterr().out, caplog.messages, len(recwarn)) == ("a line\\n", ["a record"], 1)
        print("never read")

    def test_talks_unheard():
        print("a line")
        logging.getLogger("app").error("a record")
        with pytest.warns(UserWarning), pytest.raises(KeyError):
            warnings.warn("a warning")
            raise KeyError

    def test_puts_off(request, tmp_path_factory, record_property):
        request.addfinalizer((tmp_path_factory.mktemp("model") / "file").touch)
        record_property("size", object())

    class Old(unittest.TestCase):
        def test_puts_off(self):
            with self.subTest(size=1):
                self.addCleanup(os.close, os.open(os.devnull, os.O_RDONLY))
    """
    assert "= 5 passed" in run(project, text)[1]


def test_the_flag_repeats_every_test_and_sums_up(project):
    text = """
    import unittest, leakproof
    KEPT = []
    def remember():
        KEPT.append(bytearray(100))

    def test_clean():
        assert bytearray(100)
    def test_leaks():
        remember()
    def test_only_once(tmp_path):
        (tmp_path / "once").mkdir()
    def test_has_a_check():
        leakproof.assert_no_leaks(lambda: None)
    class Old(unittest.TestCase):
        def test_leaks(self):
            remember()
    """
    status, output = run(project, text, "--leakproof", "-n", "2")
    assert status == 1
    assert "2 failed, 3 passed" in output
    assert "5 checks: 2 with findings, 1 inconclusive, 2 clean" in output
    assert "inconclusive: test_suite.py::test_only_once" in output
    assert "pytest test_suite.py::test_leaks --leakproof" in output


def test_what_cannot_be_repeated_is_not_passed_in_silence(project):
    project.write("conftest.py", "def pytest_itemcollected(item):\n    item.add_marker('no_leaks')")
    status, output = run(project, '"""\n>>> 1\n1\n"""', "--doctest-modules")
    assert (status, "only a plain function can be repeated" in output) == (1, True)
