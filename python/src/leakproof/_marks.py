"""What a declaration says beside its types."""

import enum
import functools
import types
from collections.abc import Callable
from typing import Final, ParamSpec, TypeVar

Inputs = ParamSpec("Inputs")
Result = TypeVar("Result")


class Access(enum.Enum):
    """How an operation uses a handle."""

    READ = "read"
    PARENT = "parent"
    TAKE = "take"


PARENT: Final = Access.PARENT
"""In `Annotated[T, PARENT]`: the handle that is made depends on this one, which is never destroyed first."""

TAKE: Final = Access.TAKE
"""In `Annotated[T, TAKE]`: the operation uses this handle up, whether or not it succeeds."""


class Role(enum.Enum):
    ERROR_PATH = enum.auto()
    GAUGE = enum.auto()


def may_fail(operation: Callable[Inputs, Result]) -> Callable[Inputs, Result]:
    """Marks an error path: an operation that need never succeed."""
    return _in_role(operation, Role.ERROR_PATH)


def gauge(read: Callable[Inputs, int]) -> Callable[Inputs, int]:
    """Marks a count that the subject keeps itself, such as device memory.

    Pass it among the operations. It is read after every lap, and judged like a heap.
    """
    return _in_role(read, Role.GAUGE)


def role_of(function: object) -> Role | None:
    role = getattr(function, "_leakproof_role", None)
    return role if isinstance(role, Role) else None


def unmarked(function: Callable[..., object]) -> Callable[..., object]:
    """Without the wrapper that a mark has put around it, whose frame a kept traceback would hold."""
    is_wrapper = isinstance(function, types.FunctionType) and function.__globals__ is globals()
    inner: Callable[..., object] = vars(function)["__wrapped__"] if is_wrapper else function
    return inner


def _in_role(function: Callable[Inputs, Result], role: Role) -> Callable[Inputs, Result]:
    """A new function, since a method takes no attribute, and the original may be in other checks too."""

    @functools.wraps(function, updated=())
    def marked(*args: Inputs.args, **kwargs: Inputs.kwargs) -> Result:
        return function(*args, **kwargs)

    vars(marked)["_leakproof_role"] = role
    return marked
