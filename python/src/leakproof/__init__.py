"""Finds memory leaks in inference APIs, and shrinks each to a minimal trace of calls.

Operations are plain functions, and their type hints say what each needs and what it makes:

    def zeros(n: Annotated[int, range(1, 5001)]) -> np.ndarray: ...
    def run(session: Session, x: np.ndarray) -> None: ...

    leakproof.check(load, zeros, run)

The operations run in workers, which are this program started again. So the code before a check runs
again in each worker, and must do the same every time.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._marks import PARENT, TAKE, allocates_nothing, gauge, max_allocations, max_bytes, may_fail
from ._profile import Profile
from ._report import Finding, Report
from ._settings import Allowance, ProfileSettings, Settings

if TYPE_CHECKING:
    from collections.abc import Callable

    from typing_extensions import Unpack

__all__ = [
    "PARENT",
    "TAKE",
    "Allowance",
    "Finding",
    "Profile",
    "ProfileSettings",
    "Report",
    "Settings",
    "allocates_nothing",
    "assert_no_leaks",
    "check",
    "gauge",
    "max_allocations",
    "max_bytes",
    "may_fail",
    "profile",
    "search",
]

# The rest of the package is imported by the first check, so that importing this costs next to nothing.


def check(*operations: Callable[..., object], **settings: Unpack[Settings]) -> None:
    """Searches sequences of the operations, and raises an AssertionError with the report unless it is clean."""
    __tracebackhide__ = True
    search(*operations, **settings).assert_clean()


def search(*operations: Callable[..., object], **settings: Unpack[Settings]) -> Report:
    """Searches sequences of the operations, and returns the report, whatever its outcome.

    Raises a TypeError if their type hints do not declare an API.
    """
    __tracebackhide__ = True
    from . import _check, _declare

    return _check.run(_declare.from_hints(operations), settings)


def assert_no_leaks(function: Callable[[], object], **settings: Unpack[Settings]) -> None:
    """Calls a function lap after lap, and raises an AssertionError with the report unless it is clean.

    The function takes no arguments, and needs no type hints.
    """
    __tracebackhide__ = True
    from . import _check, _declare

    # With one operation and no input, random cases would only repeat the systematic ones.
    settings.setdefault("cases", 0)
    _check.run(_declare.from_function(function), settings).assert_clean()


def profile(*operations: Callable[..., object], **settings: Unpack[ProfileSettings]) -> Profile:
    """Measures what each operation allocates, with the simplest values, and what each destruction of a handle does.

    Raises an AssertionError with the allocating stacks if an operation is over its budget.
    """
    __tracebackhide__ = True
    from . import _check, _declare

    measured = _check.profile(_declare.from_hints(operations), settings)
    measured.assert_within_budgets()
    return measured
