"""From plain functions to a declaration: kinds of handle, operations and gauges."""

import collections.abc
import functools
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import _values
from ._hints import Hints, Unknown, closure, layers
from ._marks import Access, Role, mark_of, unmarked
from ._values import Choice, Integer

ITERATORS = (collections.abc.Iterator, collections.abc.Generator, collections.abc.Iterable)


class Handle(NamedTuple):
    kind: int
    access: Access

    def spec(self, name: str) -> dict[str, Any]:
        return {self.access.value: self.kind}


class Input(NamedTuple):
    name: str
    source: Handle | Integer | Choice
    is_keyword: bool


@dataclass
class Operation:
    name: str
    function: Callable[..., Any]
    may_fail: bool
    inputs: list[Input] = field(default_factory=list)
    makes: int | None = None
    # Whether it returns None for a call that has failed.
    is_optional: bool = False
    # Whether it yields its handle, and goes on to clean up.
    yields: bool = False
    # The most that a warm call may allocate, by the names of the marks.
    budget: dict[str, int | None] = field(default_factory=dict)
    # What a repro calls, if `function` is leakproof's own wrapper around it.
    written: Callable[..., Any] | None = None

    def spec(self) -> dict[str, Any]:
        inputs = [each.source.spec(each.name) for each in self.inputs]
        return {"name": self.name, "inputs": inputs, "makes": self.makes, "may_fail": self.may_fail, **self.budget}


@dataclass
class Declaration:
    # Each kind is a type hint.
    kinds: list[Any] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    gauges: dict[str, Callable[[], Any]] = field(default_factory=dict)
    # What the operations can reach besides modules and handles, by the names that they know it by.
    variables: dict[str, object] = field(default_factory=dict)

    def spec(self) -> dict[str, Any]:
        names: list[str] = []
        for kind in self.kinds:
            names.append(_unique(_kind_name(kind), names))
        return {"kinds": names, "operations": [each.spec() for each in self.operations], "gauges": list(self.gauges)}


def from_function(function: Callable[[], object]) -> Declaration:
    """One operation, whose result is thrown away."""
    name = _name(function)
    _require_no_arguments(function, f"pass one that has them, such as `lambda: {name}(..)`")

    def drain() -> None:
        for _ in typing.cast(Iterable[object], function()):
            pass

    whole = drain if _is_generator(function) else unmarked(function)
    operation = Operation(name, whole, _role(function) is Role.ERROR_PATH)
    return Declaration(operations=[operation], variables=variables_of(function))


def from_hints(functions: Iterable[Callable[..., object]]) -> Declaration:
    """Raises a TypeError that names the first mistake, and says how to mend it."""
    declared = Declaration()
    read: list[tuple[Operation, inspect.Signature, Hints]] = []
    for function in functions:
        name, role = _name(function), _role(function)
        if role is Role.GAUGE:
            _require_no_arguments(function, "a gauge is called with none")
            declared.gauges[_unique(name, declared.gauges)] = function
            continue
        declared.variables |= variables_of(function)
        name = _unique(name, [each.name for each in declared.operations])
        declared.operations.append(Operation(name, unmarked(function), role is Role.ERROR_PATH))
        declared.operations[-1].budget = {it: mark_of(function, it) for it in ("max_allocations", "max_bytes")}
        read.append((declared.operations[-1], _signature(function), Hints(function)))
    # Only when every result is known can a parameter be told to be a handle.
    for operation, signature, hints in read:
        _read_result(operation, signature.return_annotation, hints, declared.kinds)
    for operation, signature, hints in read:
        _read_parameters(operation, signature, hints, declared.kinds)
    return declared


def variables_of(function: object) -> dict[str, object]:
    """What a callable has closed over, or was bound to."""
    found: dict[str, object] = {}
    for layer in layers(function):
        if isinstance(layer, functools.partial):
            found |= layer.keywords
        elif inspect.ismethod(layer):
            found["self"] = layer.__self__
        elif inspect.isfunction(layer):
            found |= closure(layer)
    return found


def _read_result(operation: Operation, annotation: object, hints: Hints, kinds: list[Any]) -> None:
    where = f"the result of `{operation.name}`"
    if any(inspect.isclass(layer) for layer in layers(operation.function)):
        annotation = hints.owner
    if annotation is inspect.Signature.empty:
        raise TypeError(
            f"{where} has no type hint: write `def {operation.name}(..) -> None`, or the type of what it makes"
        )
    hint = _evaluate(hints, annotation, where)
    operation.yields = _is_generator(operation.function)
    if operation.yields and (typing.get_origin(hint) or hint) in ITERATORS:
        if not typing.get_args(hint):
            raise TypeError(f"{where} does not say what it yields: write `-> Iterator[Session]`")
        hint = typing.get_args(hint)[0] or types.NoneType
    kind, _ = hints.parts(hint)
    if kind not in (types.NoneType, typing.NoReturn):
        operation.is_optional = types.NoneType in typing.get_args(hint) and kind is not hint
        if kind not in kinds:
            kinds.append(kind)
        operation.makes = kinds.index(kind)


def _read_parameters(operation: Operation, signature: inspect.Signature, hints: Hints, kinds: list[Any]) -> None:
    given = {name for it in layers(operation.function) if isinstance(it, functools.partial) for name in it.keywords}
    has_skipped_one = False
    for position, parameter in enumerate(signature.parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) or parameter.name in given:
            continue
        where = f"the parameter `{parameter.name}` of `{operation.name}`"
        annotation = parameter.annotation
        if annotation is parameter.empty and (position, parameter.name) == (0, "self") and hints.owner:
            annotation = hints.owner
        hint = parameter.empty if annotation is parameter.empty else _evaluate(hints, annotation, where)
        try:
            source = _source(hint, hints, kinds)
        except ValueError as error:
            raise TypeError(f"{where} {error}") from None
        if source is not None:
            is_keyword = has_skipped_one or parameter.kind is parameter.KEYWORD_ONLY
            operation.inputs.append(Input(parameter.name, source, is_keyword))
        elif parameter.default is not parameter.empty:
            has_skipped_one = True
        else:
            raise TypeError(f"{where} {_why_no_input(parameter.name, hint, hints)}")


def _source(hint: object, hints: Hints, kinds: list[Any]) -> Handle | Integer | Choice | None:
    bare, marks = hints.parts(hint)
    access = [mark for mark in marks if isinstance(mark, Access)]
    value = _values.from_hint(bare, marks)
    if len(access) > (value is None):
        raise ValueError("can be marked with one of PARENT and TAKE, and only if it is a handle: remove the mark")
    if value is None and bare in kinds and bare not in (int, float, str):
        return Handle(kinds.index(bare), access[0] if access else Access.READ)
    return value


def _why_no_input(name: str, hint: object, hints: Hints) -> str:
    bare, _ = hints.parts(hint)
    if bare is inspect.Parameter.empty:
        return f"has no type hint: write `{name}: T`, where T is what another operation returns, or {_values.FORMS}"
    if bare in (int, float, str):
        return f"is a bare `{bare.__name__}`, which does not say what to try: write {_values.FORMS}"
    shown = _shown(bare)
    unknown = f" (and the name `{shown}` is not defined where the check is made)" if isinstance(bare, Unknown) else ""
    return (
        f"needs a `{shown}`, which no operation makes{unknown}: add one such as `def make() -> {shown}`, "
        f"or for a value write {_values.FORMS}"
    )


def _evaluate(hints: Hints, annotation: object, where: str) -> Any:
    try:
        return hints.evaluate(annotation)
    except Exception as error:
        raise TypeError(
            f"{where} has the hint `{annotation}`, which cannot be evaluated ({error}): "
            "define the names in it at the top level of the file"
        ) from None


def _signature(function: Callable[..., object]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (ValueError, NameError) as error:
        raise TypeError(
            f"the signature of `{_name(function)}` cannot be read ({error}): call it from a function with type hints"
        ) from None


def _require_no_arguments(function: Callable[..., object], fix: str) -> None:
    try:
        inspect.signature(function, follow_wrapped=_role(function) is not None).bind()
    except TypeError as error:
        raise TypeError(f"`{_name(function)}` needs arguments ({error}): {fix}") from None
    except (ValueError, NameError):
        return  # It has no signature to read, so its first call will tell.


def _role(function: object) -> Role | None:
    role: Role | None = mark_of(function, "role")
    return role


def _is_generator(function: object) -> bool:
    return any(inspect.isgeneratorfunction(layer) for layer in layers(function))


def _name(function: object) -> str:
    """What a trace calls it. Refuses what is not a function that does its work when it is called."""
    if not callable(function):
        raise TypeError(f"{function!r:.60} is not a function: pass each function itself, as in `check(load, run)`")
    named = next((it for it in layers(function) if isinstance(getattr(it, "__name__", None), str)), function)
    name = getattr(named, "__name__", "__call__")
    name = re.sub(r"\W", "", type(function).__name__ if name == "__call__" else name) or "operation"
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"`{name}` is `async`: call it from a plain function, with `asyncio.run({name}(..))`")
    return name


def _shown(kind: Any) -> str:
    return repr(kind) if typing.get_args(kind) else getattr(kind, "__name__", repr(kind))


def _kind_name(kind: Any) -> str:
    """Such as `inference_session`. A trace names each handle with this and a number."""
    name = getattr(kind, "__name__", "handle").rpartition(".")[2]
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|\W", "_", name).lower().strip("_") or "handle"
    return words + "_" * words[-1].isdigit()


def _unique(name: str, taken: Iterable[str]) -> str:
    names, unique = set(taken), name
    while unique in names:
        unique += "_"
    return unique
