"""What a declaration says beside its types."""

import enum
import functools
import types
from collections.abc import Callable
from typing import Any, Final, ParamSpec, TypeVar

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
    return _marked(operation, "role", Role.ERROR_PATH)


def gauge(read: Callable[Inputs, int]) -> Callable[Inputs, int]:
    """Marks a count that the subject keeps itself, such as device memory.

    Pass it among the operations. It is read after every lap, and judged like a heap.
    """
    return _marked(read, "role", Role.GAUGE)


def allocates_nothing(operation: Callable[Inputs, Result]) -> Callable[Inputs, Result]:
    """A budget for `profile`: no warm call may allocate."""
    return max_allocations(0)(operation)


def max_allocations(most: int) -> Callable[[Callable[Inputs, Result]], Callable[Inputs, Result]]:
    """A budget for `profile`: no warm call may make more allocations."""
    return _budget("max_allocations", most)


def max_bytes(most: int) -> Callable[[Callable[Inputs, Result]], Callable[Inputs, Result]]:
    """A budget for `profile`: no warm call may ask for more bytes in all."""
    return _budget("max_bytes", most)


def _budget(name: str, most: int) -> Callable[[Callable[Inputs, Result]], Callable[Inputs, Result]]:
    if type(most) is not int or not 0 <= most < 2**63:
        raise TypeError(f"`{name}` takes a whole number that is not negative, as in `@leakproof.{name}(64)`")
    return lambda operation: _marked(operation, name, most)


def mark_of(function: object, name: str) -> Any:
    """The value of the outermost mark of this name on a callable or what it wraps, or else None."""
    from ._hints import layers

    marks = (getattr(layer, "__dict__", {}).get(f"_leakproof_{name}") for layer in layers(function))
    return next((mark for mark in marks if mark is not None), None)


def unmarked(function: Callable[..., object]) -> Callable[..., object]:
    """Without the wrappers that marks have put around it, whose frames a kept traceback would hold."""
    while isinstance(function, types.FunctionType) and function.__globals__ is globals():
        function = vars(function)["__wrapped__"]
    return function


def _marked(function: Callable[Inputs, Result], name: str, value: object) -> Callable[Inputs, Result]:
    """A new function, since a method takes no attribute, and the original may be in other checks too."""

    @functools.wraps(function, updated=())
    def marked(*args: Inputs.args, **kwargs: Inputs.kwargs) -> Result:
        return function(*args, **kwargs)

    vars(marked)[f"_leakproof_{name}"] = value
    return marked
