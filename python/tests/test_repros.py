"""A finding's script shows it without leakproof."""

import pytest

OPERATIONS = """\
from __future__ import annotations
import contextlib, enum, os, threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated
import leakproof as lp
from leakproof import TAKE
import app

Used = Annotated[app.Session, TAKE]

class Mode(enum.Enum):
    QUICK = 1
    EXACT = 2

@contextlib.contextmanager
def load() -> Iterator[app.Session]:
    session = app.Session(Path(__file__).with_name("model.txt").read_text())
    yield session
    session.close()

def unrelated() -> None:
    pass

@lp.may_fail
def run(session: Used, mode: Mode, *, size: Annotated[int, range(100, 200)]) -> None:
    if mode is Mode.EXACT:
        %s
        raise KeyError

def test_it():
    lp.check(load, run)

if __name__ == "__main__":
    print("the main part")
"""

APP = """\
import os, threading
KEPT = []
class Session:
    def __init__(self, model): assert model == "weights"
    def close(self): pass
def keep(size): KEPT.append(bytearray(size))
def opens(size): os.open(os.devnull, os.O_RDONLY)
def starts(size): threading.Thread(target=threading.Event().wait, daemon=True).start()
def crashes(size): os.abort()
"""


def repro(project, name):
    """Without `site`, leakproof cannot be imported."""
    return project.python("-S", str(project.folder / "out" / name / "repro.py"))


@pytest.mark.parametrize(
    ("fault", "kind", "says"),
    [
        ("keep", "leak", "bytes"),
        ("opens", "leak", "1.00 file descriptors"),
        ("starts", "leak", "1.00 threads"),
        ("crashes", "crash", ""),
    ],
)
def test_the_script_fails_until_the_fault_is_mended(project, fault, kind, says):
    project.write("ops.py", OPERATIONS % f"app.{fault}(size)")
    project.write("app.py", APP)
    project.write("model.txt", "weights")
    status, output = project.command("check", "ops.py", "--laps=64", "--cases=0", "--repro=out")
    assert (status, f"without leakproof is in out/ops-{kind}\n" in output) == (1, True)
    for name in ("ops.py", "app.py", "model.txt"):
        (project.folder / name).unlink()

    status, output = repro(project, f"ops-{kind}")
    assert status != 0 and says in output and "Traceback" not in output and "the main part" not in output
    assert "unrelated" not in (project.folder / f"out/ops-{kind}/repro.py").read_text()
    project.write(f"out/ops-{kind}/app.py", APP + f"def {fault}(size): pass")
    assert repro(project, f"ops-{kind}")[0] == 0


def test_one_step_is_no_fault_to_a_script_and_a_buffer_that_doubles_is(project):
    project.write("ops.py", "import app\ndef run() -> None:\n    app.work()\n")
    project.write("app.py", "KEPT = []\ndef work(): KEPT.append(bytearray(1000))\n")
    assert project.command("check", "ops.py", "--laps=64", "--cases=0", "--repro=out")[0] == 1

    counted = "LAP, KEPT = 0, b''\ndef work():\n    global LAP, KEPT\n    LAP += 1\n"
    for step in (600, 1500):
        project.write("out/ops-leak/app.py", counted + f"    if LAP == {step}: KEPT = b'x' * 4_000_000\n")
        assert repro(project, "ops-leak")[0] == 0
    doubling = "    if 1100 * LAP > len(KEPT): KEPT = b'x' * (2 * len(KEPT) or 1100)\n"
    project.write("out/ops-leak/app.py", counted + doubling)
    status, output = repro(project, "ops-leak")
    assert (status, "it gains" in output) == (1, True)


HIDDEN = {
    "exhausted": "def run() -> None:\n    FREE.pop()\n    if MENDED: FREE.append(0)\nFREE = list(range(100))\n",
    "leak": "import mmap\nLOG = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)\n"
    "def run() -> None:\n    LOG.write(b'x' * 4096)\n    if MENDED: LOG.seek(0)\n",
}


@pytest.mark.parametrize(("kind", "says"), [("exhausted", "pop from empty list"), ("leak", "resident")])
def test_what_no_allocator_sees_shows_in_its_script(project, kind, says):
    project.write("ops.py", "MENDED = False\n" + HIDDEN[kind])
    status, output = project.command("check", "ops.py", "--laps=256", "--cases=0", "--memory-limit=16", "--repro=out")
    assert status == 1 and says in output

    status, output = repro(project, f"ops-{kind}")
    assert status != 0 and says in output
    script = project.folder / f"out/ops-{kind}/repro.py"
    script.write_text(script.read_text().replace("MENDED = False", "MENDED = True"))
    assert repro(project, f"ops-{kind}")[0] == 0


def test_a_marked_test_has_a_script_unless_it_needs_a_fixture(project):
    project.write(
        "test_suite.py",
        """
        import pytest
        pytestmark = pytest.mark.no_leaks(laps=64, repro="out")
        KEPT = []
        @pytest.mark.parametrize("size", [1000])
        def test_plain(size):
            KEPT.append(bytearray(size))
        @pytest.fixture
        def model():
            return []
        def test_with_fixture(model):
            model.append(bytearray(1000))
        """,
    )
    output = project.python("-m", "pytest")[1]
    assert "2 failed" in output
    assert "no repro was written: `model` is a list that was made outside the operation" in output
    status, output = repro(project, "test_suite-leak")
    assert (status, "it gains 1,0" in output or "it gains 1,1" in output) == (1, True)


def test_no_advice_is_in_rust(project):
    output = project.script(
        """
        import functools, leakproof
        KEPT = []
        def fails() -> None: raise KeyError
        print(leakproof.search(fails, cases=0))
        print(leakproof.assert_no_leaks(functools.partial(KEPT.extend, range(1000, 1010)), laps=64))
        """
    )[1]
    assert "findings: 1" in output and "@leakproof.may_fail" in output
    assert not [word for word in ("Rust", "Cargo", "cargo", "leakproof::", "#[test]") if word in output]
