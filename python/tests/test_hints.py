"""Type hints as a declaration. Every annotation here is a string."""

from __future__ import annotations

import enum
import functools
import json
from typing import TYPE_CHECKING, Annotated, Literal, NewType

import pytest

import leakproof

if TYPE_CHECKING:
    import decimal

QUICK = {"laps": 64, "cases": 16, "seed": 1, "save": False}

Text = NewType("Text", str)
Path = NewType("Path", str)


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


class Session:
    def __init__(self, threads: Literal[1, 2] = 1) -> None:
        self.threads = threads

    def clone(self) -> Session:
        return Session(self.threads)

    @classmethod
    def default(cls) -> Session:
        return cls()


def calls(report):
    """How each operation fared, in a report that must be clean."""
    assert report.outcome == "clean", str(report)
    operations = json.loads(report.to_json())["coverage"]["operations"]
    return {it["name"]: "always" if it["successes"] == it["calls"] else "not always" for it in operations}


def test_every_form_of_value_arrives_and_shrinks():
    kept = []

    def run(
        n: Annotated[int, range(90, -1, -10)], name: Literal["a", "b, #'c\")", None], *, flag: bool, mode: Mode
    ) -> None:
        if n >= 25 and name == "b, #'c\")" and flag is True and mode is Mode.EXACT:
            kept.append(object())

    [finding] = leakproof.search(run, **QUICK).findings
    assert """run(n: 30, name: 'b, #\\'c")', flag: True, mode: Mode.EXACT)""" in finding.trace
    assert leakproof.search(run, replay=finding.trace, **QUICK).outcome == "findings"
    assert "expected one of" in leakproof.search(run, replay=finding.trace.replace("EXACT", "X"), **QUICK).error


def test_kinds_match_by_annotation():
    def text() -> Text:
        return "text"

    def path() -> Path:
        return "path"

    def save(what: Text, where: Path) -> None:
        assert (what, where) == ("text", "path")

    assert calls(leakproof.search(text, path, save, **QUICK))["save"] == "always"


def test_classes_methods_and_partials_are_operations():
    def scale(session: Session, factor: float, flag: bool, unused: int = 3) -> None:
        assert (type(session), factor, flag, unused) == (Session, 0.5, True, 3)

    class Service:
        def handle(self, session: Session) -> None:
            assert isinstance(session, Session)

    operations = [Session, Session.clone, Session.default, functools.partial(scale, factor=0.5, flag=True)]
    report = leakproof.search(*operations, Service().handle, leakproof.may_fail(Service().handle), **QUICK)
    assert calls(report) == dict.fromkeys(["Session", "clone", "default", "scale", "handle", "handle_"], "always")


def test_hints_may_name_what_is_local_or_only_for_type_checkers():
    def gone():
        class Hidden:
            pass

        def hide() -> Hidden:
            return Hidden()

        def seek(it: Hidden) -> None:
            assert isinstance(it, Hidden)

        return hide, seek

    class Local:
        pass

    most = 4

    def make(size: Annotated[int, range(most)]) -> Local | None:
        return Local() if size else None

    def price(local: Local) -> decimal.Decimal:
        assert isinstance(local, Local)

    def pay(amount: decimal.Decimal) -> None:
        pass

    fared = calls(leakproof.search(make, price, pay, *gone(), **QUICK))
    assert fared == {"make": "not always", "price": "always", "pay": "always", "hide": "always", "seek": "always"}


def no_hint(size) -> None: ...
def no_result(flag: bool): ...
def bare_int(size: int) -> None: ...
def bare_float(scale: float) -> None: ...
def unmade(session: Session) -> None: ...
def empty(size: Annotated[int, range(5, 5)]) -> None: ...
def huge(size: Annotated[int, range(2**64)]) -> None: ...
def float_range(scale: Annotated[float, range(5)]) -> None: ...
def odd_literal(shape: Literal[[1, 2]]) -> None: ...
def taken_value(flag: Annotated[bool, leakproof.TAKE]) -> None: ...
def broken(size: Annotated[int, range("x")]) -> None: ...
async def coroutine() -> None: ...


@pytest.mark.parametrize(
    ("operation", "problem", "fix"),
    [
        (no_hint, "the parameter `size` of `no_hint` has no type hint", "write `size: T`"),
        (no_result, "the result of `no_result` has no type hint", "-> None"),
        (bare_int, "the parameter `size` of `bare_int` is a bare `int`", "Annotated[int, range(1, 65)]"),
        (bare_float, "the parameter `scale` of `bare_float` is a bare `float`", "Literal["),
        (unmade, "the parameter `session` of `unmade` needs a `Session`, which no", "def make() -> Session"),
        (empty, "the parameter `size` of `empty` has no value", "range(1, 65)"),
        (huge, "the parameter `size` of `huge` has a range that does not fit", "smaller"),
        (float_range, "the parameter `scale` of `float_range` has a range", "Annotated[int, "),
        (odd_literal, "the parameter `shape` of `odd_literal` has the value [1, 2]", "use numbers"),
        (taken_value, "the parameter `flag` of `taken_value` can be marked", "remove the mark"),
        (broken, "the parameter `size` of `broken` has the hint", "define the names"),
        (coroutine, "`coroutine` is `async`", "asyncio.run(coroutine(..))"),
        ([no_hint], "is not a function", "check(load, run)"),
    ],
)
def test_a_mistake_is_named_with_its_fix(operation, problem, fix):
    with pytest.raises(TypeError) as raised:
        leakproof.check(operation)
    assert problem in str(raised.value)
    assert fix in str(raised.value)


def test_one_function_must_need_no_argument():
    with pytest.raises(TypeError, match=r"`bare_int` needs arguments .*'size'.*lambda: bare_int"):
        leakproof.assert_no_leaks(bare_int)


def test_a_coroutine_that_nothing_runs_is_not_clean():
    with pytest.raises(AssertionError, match="never succeeded .*returned a coroutine"):
        leakproof.assert_no_leaks(lambda: coroutine(), **QUICK)
