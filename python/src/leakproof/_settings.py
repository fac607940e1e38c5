"""The settings of a check. Their defaults and their limits are the engine's."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypedDict


class Allowance(NamedTuple):
    """Tolerates a known leak, which is still listed in the report.

    It needs at least one of `frame`, `library` and `operation`, and all that it has must match.
    """

    reason: str
    frame: str | None = None
    library: str | None = None
    operation: str | None = None
    max_per_lap: float | None = None


class Settings(TypedDict, total=False):
    """The keyword arguments of a check. Times are in seconds, and sizes in bytes."""

    seed: int | None
    cases: int
    laps: int
    time: float
    deadline: float | None
    call_timeout: float
    memory_limit: int
    max_retained: int | None
    jobs: int
    save: bool
    new_threads: bool
    name: str | None
    replay: str | None
    allow: Iterable[Allowance]
    allow_file: str | os.PathLike[str] | None
    repro: str | os.PathLike[str] | None


class ProfileSettings(TypedDict, total=False):
    """The keyword arguments of a profile."""

    time: float
    call_timeout: float
    name: str | None
    top_stacks: int
    along: str | None


def for_the_engine(settings: Mapping[str, object], known: type) -> dict[str, Any]:
    """The settings as plain data. One that is None is left at its default."""
    import json

    plain: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    for name in plain.keys() - known.__annotations__.keys():
        raise TypeError(f"there is no setting `{name}`; there are {', '.join(known.__annotations__)}")
    for name in plain.keys() & {"allow_file", "repro"}:
        plain[name] = os.fspath(plain[name])
    if "allow" in plain:
        allowances = list(plain["allow"])
        if not all(isinstance(allowance, Allowance) for allowance in allowances):
            raise TypeError("`allow` must be a list, such as [leakproof.Allowance('a known bug', operation='run')]")
        plain["allow"] = [allowance._asdict() for allowance in allowances]
    for name, value in plain.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise TypeError(f"`{name}` is {value!r}: pass a plain, finite number or a string") from None
    return plain
