"""What the engine calls in a worker. Each of these catches every exception, which C could not pass on."""

import ctypes
import inspect
import json
import operator
import os
import traceback
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

from . import _engine, _holders
from ._declare import Declaration, Handle, Operation
from ._interpreter import Interpreter, c_function
from ._values import Integer

CleanUp = Generator[object, None, object]
# The engine's handle is a reference to this: the value, and the generator that yielded it, if one did.
Held = tuple[object, CleanUp | None]
# As `next`.
Step = Callable[..., object]
ENDED = object()

PACKAGE = os.path.dirname(__file__)

_add_reference = c_function("Py_IncRef", ctypes.py_object)
_drop_reference = c_function("Py_DecRef", ctypes.py_object)


class Calls:
    def __init__(self, declared: Declaration, is_profile: bool) -> None:
        self._operations = declared.operations
        self._step: Step = next
        if is_profile:
            self._operations = [replace(it, function=_engine.measured(it.function)) for it in declared.operations]
            self._step = _engine.measured(next)
        self._gauges = list(declared.gauges.values())
        self._variables = declared.variables
        self._caller = _caller(self._step)
        next(self._caller)
        self._interpreter = Interpreter()
        self._text = ctypes.create_string_buffer(1)
        self.callbacks = _engine.Callbacks(
            _engine.Call(self._call),
            _engine.Destroy(self._destroy),
            _engine.Gauge(self._gauge),
            _engine.Notify(self._notify),
            _engine.ErrorText(lambda _: ctypes.addressof(self._text)),
            _engine.NameHolders(self._name_holders),
        )

    def _call(self, _: None, index: int, handles: Any, values: Any, made: Any, is_quoted: bool) -> bool:
        operation = self._operations[index]
        try:
            held = self._caller.send((operation, *_arguments(operation, handles, values)))
            if isinstance(held, BaseException):
                return self._fail(held) if is_quoted else False
            if operation.makes is None:
                _clean_up(held, self._step)
            else:
                _add_reference(ctypes.py_object(held))
                made[0] = id(held)
        except BaseException as error:
            return self._fail(error) if is_quoted else False
        return True

    def _destroy(self, _: None, held: Held, is_taken: bool) -> bool:
        _drop_reference(ctypes.py_object(held))
        try:
            if not is_taken:
                _clean_up(held, self._step)
            elif held[1] is not None:
                held[1].close()
        except BaseException as error:
            return self._fail(error)
        return True

    def _gauge(self, _: None, index: int, amount: Any) -> bool:
        try:
            amount[0] = operator.index(self._gauges[index]())
        except BaseException as error:
            return self._fail(error)
        return True

    def _notify(self, _: None, event: int) -> bool:
        try:
            self._interpreter.handlers[event]()
        except BaseException as error:
            return self._fail(error)
        return True

    def _name_holders(self, _: None, question: bytes) -> int | None:
        try:
            asked = json.loads(question)
            handles = {name: ctypes.cast(held, ctypes.py_object).value[0] for name, held in asked["handles"].items()}
            answer = json.dumps(_holders.name(asked["clues"], handles, self._variables), ensure_ascii=False)
        except BaseException:
            return None  # The report then has the native way to the leak.
        self._text = ctypes.create_string_buffer(answer.encode(errors="replace"))
        return ctypes.addressof(self._text)

    def _fail(self, error: BaseException) -> bool:
        self._text = ctypes.create_string_buffer(_describe(error).replace("\0", "").encode(errors="backslashreplace"))
        return False


def _caller(step: Step) -> Generator[Held | BaseException, tuple[Operation, list[object], dict[str, object]], None]:
    """Makes each call that it is sent, and yields what came of it.

    A traceback that the subject keeps holds the frame of its caller. This frame serves every call, and keeps nothing
    between two, so it adds nothing to such a leak.
    """
    outcome: list[Held | BaseException] = [(None, None)]
    while True:
        operation, args, keywords = yield outcome.pop()
        try:
            outcome.append(_hold(operation, operation.function(*args, **keywords), step))
        except BaseException as error:
            outcome.append(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
        del args, keywords


def _arguments(operation: Operation, handles: Any, values: Any) -> tuple[list[object], dict[str, object]]:
    args, keywords = [], {}
    next_handle = next_value = 0
    for name, source, is_keyword in operation.inputs:
        if isinstance(source, Handle):
            argument = handles[next_handle][0]
            next_handle += 1
        else:
            argument = values[next_value] if isinstance(source, Integer) else source.values[values[next_value]]
            next_value += 1
        if is_keyword:
            keywords[name] = argument
        else:
            args.append(argument)
    return args, keywords


def _hold(operation: Operation, result: object, step: Step) -> Held:
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError(
            f"`{operation.name}` returned a coroutine, which does nothing until it is passed to asyncio.run"
        )
    # What `contextlib.contextmanager` returns has its generator in `gen`.
    generator = getattr(result, "gen", result) if operation.yields else None
    if inspect.isgenerator(generator):
        return step(generator), generator
    if result is None and operation.is_optional:
        raise ValueError(f"`{operation.name}` returned None")
    return result, None


def _clean_up(held: Held, step: Step) -> None:
    if (generator := held[1]) is not None and step(generator, ENDED) is not ENDED:
        raise RuntimeError("a creator yielded twice: to make a stream, return the generator from another function")


def _describe(error: BaseException) -> str:
    """The exception on one line, and then its traceback, without this package's own frames."""
    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [frame for frame in shown.stack if os.path.dirname(frame.filename) != PACKAGE]
    line = next(text for text in shown.format_exception_only() if not text.startswith(" ")).strip()
    return "\n".join([line.splitlines()[0], "".join(shown.format()).rstrip()]) if shown.stack else line
