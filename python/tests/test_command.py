"""`leakproof check ops.py`, and `python -m leakproof ops.py`."""

import json
import shlex

import pytest
from conftest import COMMAND

OPERATIONS = """
import functools
from os.path import join
from typing import Annotated
from helper import Model

print("loading")
kept = []

def load() -> Model:
    return Model()

@functools.lru_cache(1)
def cached() -> None: ...

def run(model: Model, rows: Annotated[int, range(1, 9)]) -> None:
    if rows > 2:
        kept.append(_row())

def _row():
    return object()

def test_it():
    assert False
"""
QUICK = ["--laps", "64", "--cases", "8", "--seed", "1"]


@pytest.fixture
def app(project):
    project.write("my app/ops.py", OPERATIONS)
    project.write("my app/helper.py", "class Model: ...")
    return project


def test_the_usual_flags_work_and_a_finding_can_be_replayed(app):
    status, output = app.command("check", "my app/ops.py", *QUICK, "--json", "r.json", "--html", "r.html")
    [report] = json.loads((app.folder / "r.json").read_text())["results"]
    assert (status, report["seed"], report["coverage"]["horizon"]) == (1, 1, 64)
    assert [it["name"] for it in report["coverage"]["operations"]] == ["load", "cached", "run"]
    assert "run(model0, rows: 3)" in output
    assert "run(model0, rows: 3)" in (app.folder / "r.html").read_text()
    [finding] = report["findings"]
    assert app.command(*shlex.split(finding["replay"])[1:])[0] == 1
    assert app.command("replay", finding["saved"], "--laps", "64")[0] == 1


def test_a_crash_has_its_line_and_the_interpreters_function_though_the_parent_is_the_command(project):
    project.write("ops.py", "import ctypes\ndef run() -> None: ctypes.pythonapi.PyObject_Repr(ctypes.c_void_p(8))")
    project.command("check", "ops.py", *QUICK, "--json", "r.json")
    [finding] = json.loads((project.folder / "r.json").read_text())["results"][0]["findings"]
    assert finding["stack"][-1] == "run (ops.py:2)"
    assert "PyObject_Repr" in finding["stack"][-2]
    assert not any("leakproof" in (frame["library"] or "") for frame in finding["frames"])


def test_standard_output_has_only_the_json(app):
    status, output = app.run("sh", "-c", '"$@" 2>/dev/null', "-", COMMAND, "check", "my app/ops.py", *QUICK, "--json=-")
    assert (status, json.loads(output)["results"][0]["outcome"]) == (1, "findings")


def test_only_and_allow(app):
    assert app.command("check", "my app/ops.py", *QUICK, "--only", "load")[0] == 0
    app.write("allow.toml", '[[allow]]\noperation = "run"\nreason = "known"\n')
    assert app.command("check", "my app/ops.py", *QUICK, "--allow", "allow.toml")[0] == 0


def test_several_files_with_defaults_that_are_meant_for_models(app):
    app.write("clean.py", "def run() -> None: ...")
    app.write("leakproof.toml", 'format = 1\n[defaults]\nruntime = "onnxruntime"\nthreads = 2\nlaps = 64\n')
    assert app.command("check", "clean.py", "my app/ops.py", "--json", "r.json")[0] == 1
    results = json.loads((app.folder / "r.json").read_text())["results"]
    assert [(it["outcome"], it["coverage"]["horizon"]) for it in results] == [("clean", 64), ("findings", 64)]


def test_the_module_makes_the_same_check(app):
    status, output = app.python("-m", "leakproof", "my app/ops.py", env={"LEAKPROOF_LAPS": "64"})
    assert status == 1
    assert "run(model0, rows: 3)" in output


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (None, ["check"], "there is no file ops.py"),
        ("", ["check"], "defines no public function"),
        ("def run(:", ["check"], "ops.py cannot be imported: SyntaxError"),
        ("import absent", ["check"], "ModuleNotFoundError: No module named 'absent'"),
        ("import os; os.abort()", ["check"], "could not read ops.py (signal: 6"),
        ("def run(n: int) -> None: ...", ["check"], "the parameter `n` of `run` is a bare `int`"),
        ("def run() -> None: ...", ["check", "--dim", "n=1..2"], "--dim is for a model"),
        ("def run() -> None: ...", ["check", "--only", "walk"], "`walk`"),
        ("def run() -> None: ...", ["profile"], "`profile` takes a model"),
    ],
)
def test_bad_input_names_its_cause(project, text, words, message):
    if text is not None:
        project.write("ops.py", text)
    status, output = project.command(*words, "ops.py")
    assert status == 2
    assert message in output.splitlines()[-1]


def test_a_file_as_an_editor_on_windows_saves_it(project):
    (project.folder / "ops.py").write_bytes("\ufeffdef größe() -> None:\r\n    pass\r\n".encode())
    status, output = project.command("check", "ops.py", *QUICK)
    assert status == 0
    assert "größe" in output


def test_laps_stay_on_one_thread_as_in_the_package(project):
    project.write(
        "ops.py",
        "import threading\nOWN = threading.get_ident()\ndef run() -> None: assert threading.get_ident() == OWN",
    )
    project.command("check", "ops.py", *QUICK, "--json", "r.json")
    [calls] = json.loads((project.folder / "r.json").read_text())["results"][0]["coverage"]["operations"]
    assert calls["successes"] == calls["calls"] > 0
