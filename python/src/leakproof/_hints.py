"""The type hints of any callable, evaluated, even where they name what is local to a function."""

import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any


def layers(function: object) -> Iterator[Any]:
    """A callable, and all that it wraps. The last is the function whose code has the hints."""
    yield function
    if isinstance(function, functools.partial):
        yield from layers(function.func)
    elif inspect.ismethod(function):
        yield from layers(function.__func__)
    elif inspect.isclass(function):
        yield from layers(function.__init__)
    elif hasattr(function, "__wrapped__"):
        yield from layers(function.__wrapped__)
    elif callable(function) and inspect.isfunction(type(function).__call__):
        yield from layers(type(function).__call__)


class Hints:
    """Evaluates the annotations of one callable."""

    def __init__(self, function: Callable[..., object]) -> None:
        *outer, written = layers(function)
        self._globals: dict[str, Any] = getattr(written, "__globals__", {})
        self._locals = _local_names(written)
        self.owner = _owner(outer, written, self._globals | self._locals)
        if self.owner is not None:
            self._locals.setdefault(self.owner.__name__, self.owner)

    def evaluate(self, annotation: object) -> Any:
        holder = types.SimpleNamespace(__annotations__={"hint": annotation})
        while True:
            try:
                return typing.get_type_hints(holder, self._globals, self._locals, include_extras=True)["hint"]
            except NameError as error:
                if not error.name or error.name in self._locals:
                    raise
                self._locals[error.name] = _unknown(error.name)

    def parts(self, hint: Any) -> tuple[Any, tuple[object, ...]]:
        """The type without `Annotated`, aliases and `| None`, and what `Annotated` said beside it."""
        origin, args = typing.get_origin(hint), typing.get_args(hint)
        if origin is typing.Annotated:
            bare, marks = self.parts(args[0])
            return bare, marks + args[1:]
        if type(hint).__name__ == "TypeAliasType":
            return self.parts(hint.__value__)
        if origin in (typing.Union, types.UnionType) and len(args) == 2 and types.NoneType in args:
            return self.parts(next(arg for arg in args if arg is not types.NoneType))
        if self.owner is not None and repr(hint) in ("typing.Self", "typing_extensions.Self"):
            return self.owner, ()
        return hint, ()


def _local_names(function: Any) -> dict[str, Any]:
    """The locals of the functions that it was defined in, as far as they can still be reached."""
    if not inspect.isfunction(function):
        return {}
    names: dict[str, Any] = {}
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        if _defines(frame.f_code, function.__code__):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    return names | closure(function)


def closure(function: types.FunctionType) -> dict[str, Any]:
    names = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            names[name] = cell.cell_contents
        except ValueError:
            continue  # It has not been assigned yet.
    return names


def _defines(outer: types.CodeType, code: types.CodeType) -> bool:
    inner = (constant for constant in outer.co_consts if isinstance(constant, types.CodeType))
    return any(each is code or _defines(each, code) for each in inner)


def _owner(outer: list[Any], function: Any, names: dict[str, Any]) -> type | None:
    """The class that a method belongs to."""
    for layer in outer:
        if inspect.isclass(layer):
            return layer
        if inspect.ismethod(layer):
            return layer.__self__ if inspect.isclass(layer.__self__) else type(layer.__self__)
    *path, _ = getattr(function, "__qualname__", "").rpartition("<locals>.")[2].split(".")
    owner = functools.reduce(lambda it, name: getattr(it, name, None), path[1:], names.get(path[0])) if path else None
    return owner if inspect.isclass(owner) else None


class Unknown(type):
    """Stands for a name that exists only for type checkers, or was local to a function that has returned.

    A kind of handle is only ever compared, so its name is enough.
    """

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)
        return _unknown(f"{cls.__name__}.{name}")

    def __getitem__(cls, parameters: object) -> types.GenericAlias:
        return types.GenericAlias(cls, parameters)


@functools.cache
def _unknown(name: str) -> type:
    return Unknown(name, (), {})
