"""The hints that stand for a value, and not for a handle."""

import enum
import typing
from collections.abc import Sequence
from typing import Any, NamedTuple

FORMS = "Annotated[int, range(1, 65)], Literal['a', 'b'], bool or an Enum"
SMALLEST, LARGEST = -(2**63), 2**63 - 1


class Integer(NamedTuple):
    """One of a range, in rising order."""

    values: range

    def spec(self, name: str) -> dict[str, Any]:
        return {"range": {"name": name, "low": self.values[0], "high": self.values[-1], "step": self.values.step}}


class Choice(NamedTuple):
    """One of a few constants. The engine passes its position, and writes its label in traces."""

    values: Sequence[object]

    def spec(self, name: str) -> dict[str, Any]:
        return {"choice": {"name": name, "labels": [_label(value) for value in self.values]}}


def from_hint(bare: Any, marks: tuple[object, ...]) -> Integer | Choice | None:
    """None if the hint is no value. Raises a ValueError, with the rest of a sentence, if it is a faulty one."""
    ranges = [mark for mark in marks if isinstance(mark, range)]
    if ranges:
        return _integer(bare, ranges[-1])
    if bare is bool:
        return Choice((False, True))
    if typing.get_origin(bare) is typing.Literal:
        return _choice(typing.get_args(bare))
    if isinstance(bare, enum.EnumMeta):
        return _choice(tuple(bare))
    return None


def _integer(bare: Any, values: range) -> Integer:
    if getattr(bare, "__supertype__", bare) is not int:
        raise ValueError("has a range, which only an `int` can have: write `Annotated[int, range(..)]`")
    if not values:
        raise ValueError(f"has no value, since `{values}` is empty: write one such as `range(1, 65)`")
    rising = values if values.step > 0 else values[::-1]
    if rising[0] < SMALLEST or rising[-1] > LARGEST or rising.step > LARGEST:
        raise ValueError("has a range that does not fit in 64 bits with a sign: use a smaller one")
    return Integer(rising)


def _choice(values: tuple[object, ...]) -> Choice:
    if not values:
        raise ValueError(f"has no value to choose from: write {FORMS}")
    for value in values:
        if not (isinstance(value, enum.Enum) or type(value) in (int, float, bool, str, bytes, type(None))):
            raise ValueError(
                f"has the value {value!r}, which cannot be written in a trace: "
                "use numbers, strings, bytes, None or the members of an Enum"
            )
    return Choice(values)


def _label(value: object) -> str:
    if not isinstance(value, enum.Enum):
        return repr(value)
    name = str(value.name)
    return type(value).__name__ + (f".{name}" if name.isidentifier() else f"[{name!r}]")
