"""Parents, taken handles, clean-ups, gauges, allowances and settings."""

import contextlib
import ctypes
import json
import os
from collections.abc import Iterator
from typing import Annotated, NewType

import pytest

import leakproof

QUICK = {"laps": 64, "cases": 32, "seed": 1, "save": False}

Pointer = NewType("Pointer", int)
View = NewType("View", list)

libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]


def allocate() -> Iterator[Pointer]:
    pointer = libc.malloc(100)
    yield pointer
    libc.free(pointer)


def lose() -> None:
    libc.malloc(48)


def test_a_creator_that_yields_cleans_up():
    def forget() -> Pointer:
        return libc.malloc(100)

    report = leakproof.search(allocate, contextlib.contextmanager(allocate), forget, **QUICK)
    assert [(it.per_lap, "forget()" in it.trace) for it in report.findings] == [(100, True)]


def test_a_taken_handle_is_not_cleaned_up():
    def free(pointer: Annotated[Pointer, leakproof.TAKE]) -> None:
        libc.free(pointer)

    def swallow(pointer: Annotated[Pointer, leakproof.TAKE]) -> None:
        pass

    leakproof.check(allocate, free, **QUICK)
    assert [it.per_lap for it in leakproof.search(allocate, swallow, **QUICK).findings] == [100]


def test_a_parent_outlives_what_is_made_from_it():
    def model() -> Iterator[list]:
        state = ["open"]
        yield state
        state.clear()

    def view(of: Annotated[list, leakproof.PARENT]) -> View:
        return of

    def careless_view(of: list) -> View:
        return of

    def read(it: View) -> None:
        if not it:
            os.abort()

    leakproof.check(model, view, read, **QUICK)
    assert [it.kind for it in leakproof.search(model, careless_view, read, **QUICK).findings] == ["crash"]


def test_a_clean_up_that_raises_is_a_finding_with_its_traceback():
    def connect() -> Iterator[list]:
        yield []
        raise OSError("already closed")

    [finding] = leakproof.search(connect, **QUICK).findings
    assert finding.kind == "panic"
    assert "OSError: already closed" in finding.headline
    assert "in connect" in str(finding)


def test_a_gauge_is_judged_like_a_heap():
    device = ctypes.c_int()

    def upload() -> None:
        device.value += 3

    @leakproof.gauge
    def device_bytes() -> int:
        return device.value

    [finding] = leakproof.search(upload, device_bytes, **QUICK).findings
    assert (finding.resource, finding.per_lap) == ("device_bytes", 3)


def test_an_operation_that_never_succeeds_is_shown_with_its_traceback():
    def parse():
        return int("junk")

    def load() -> None:
        parse()

    report = leakproof.search(load, **QUICK)
    assert report.outcome == "inconclusive"
    for part in ["`load` never succeeded (ValueError: invalid", "`@leakproof.may_fail`", "in parse", 'int("junk")']:
        assert part in str(report)
    assert "_calls.py" not in str(report)
    leakproof.check(leakproof.may_fail(load), **QUICK)


def test_an_allowance_lets_a_leak_pass_up_to_its_cap(capsys):
    known = leakproof.Allowance("fixed in the next release", operation="lose", max_per_lap=48)
    assert leakproof.search(lose, allow=[known._replace(max_per_lap=47)], **QUICK).outcome == "findings"
    leakproof.check(lose, allow=[known], **QUICK)
    assert "fixed in the next release" in capsys.readouterr().err


def test_an_allow_file_is_read(tmp_path):
    (tmp_path / "leaks.toml").write_text('[[allow]]\noperation = "lose"\nreason = "known"\n')
    report = leakproof.search(lose, allow_file=tmp_path / "leaks.toml", **QUICK)
    assert (report.outcome, len(report.allowed)) == ("clean", 1)


def test_the_settings_reach_the_engine():
    settings = {"seed": 7, "cases": 3, "laps": 32, "name": "engine", "time": 20.5, "deadline": 100, "jobs": 2}
    fields = json.loads(leakproof.search(allocate, save=False, max_retained=None, **settings).to_json())
    assert (fields["subject"], fields["seed"], fields["coverage"]["horizon"]) == ("engine", 7, 32)
    assert fields["coverage"]["random_cases"] <= 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lapz": 3}, "there is no setting `lapz`; there are seed, cases, laps"),
        ({"laps": "many"}, "`laps`"),
        ({"seed": -1}, "`seed`"),
        ({"laps": 0}, "`laps` is 0"),
        ({"time": -1}, "`time`"),
        ({"time": float("nan")}, "`time`"),
        ({"allow": ["lose"]}, "`allow` must be a list"),
        ({"allow": [leakproof.Allowance("why")]}, "an allowance needs a `frame`"),
        ({"allow_file": "absent.toml"}, "absent.toml cannot be read"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises((TypeError, AssertionError), match=message):
        leakproof.check(lose, **settings)


def test_a_saved_trace_runs_first(project):
    script = """
        import leakproof
        from typing import Annotated
        kept = []
        def run(size: Annotated[int, range(10**9)]) -> None:
            if size == 123_456_789:
                kept.append(object())
        leakproof.check(run, laps=64, cases=4, seed=1)
    """
    assert project.script(script)[0] == 0
    project.write("proptest-regressions/leaks/script_py.trace", "repeat {\n run(size: 123456789)\n}\n")
    status, output = project.script(script)
    assert status == 1
    assert "saved in proptest-regressions/leaks/script_py.trace" in output
