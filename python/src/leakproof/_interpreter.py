"""What CPython must do at each of the engine's events, so that its heap can be read and forked."""

import ctypes
import gc
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import _engine, _launch, _numpy

# What `PyGILState_Ensure` returns to a thread that already holds the lock.
HELD_ALREADY = 0


def c_function(name: str, *parameters: Any) -> Any:
    """A new object, since those of `ctypes.pythonapi` are the subject's to configure."""
    return ctypes.PYFUNCTYPE(None, *parameters)((name, ctypes.pythonapi))


class Interpreter:
    def __init__(self) -> None:
        self._random_state: object = None
        self._has_numpy = False
        self._after_fork = c_function("PyOS_AfterFork_Child")
        self._release_thread = c_function("PyGILState_Release", ctypes.c_int)
        self._clear_caches: Callable[[], None] = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
        # In the order of the engine's `Event`.
        self.handlers: list[Callable[[], None]] = [
            self._start,
            c_function("PyOS_BeforeFork"),
            c_function("PyOS_AfterFork_Parent"),
            self._become_runner,
            self._collect,
            # Without this, each call would get a new thread state, and lose its `threading.local` values.
            c_function("PyGILState_Ensure"),
            self._end_thread,
        ]

    def _start(self) -> None:
        planted = object()
        if not _engine.library().leakproof_sees(id(planted)):
            raise RuntimeError(
                "a planted Python object did not show on the heap, so leaked ones would not either. Workers need "
                "PYTHONMALLOC=malloc, which Python ignores under -I and -E: run it without those flags"
            )
        if not _engine.library().leakproof_attach_python():
            raise RuntimeError("this interpreter does not export CPython's functions, so its heap cannot be read")
        if _launch.test is not None:
            _launch.test.stop_recording()
        if "random" in sys.modules:
            self._random_state = sys.modules["random"].getstate()
        self._has_numpy = _numpy.stop_pooling()
        # What the set-up made is left out of later collections, which makes them a thousand times quicker.
        gc.collect()
        gc.freeze()

    def _become_runner(self) -> None:
        self._after_fork()
        # A fork seeds `random` anew, where a new process would have kept the seed that its code gave.
        if self._random_state is not None:
            sys.modules["random"].setstate(self._random_state)

    def _collect(self) -> None:
        # An operation may import it.
        self._has_numpy = self._has_numpy or _numpy.stop_pooling()
        self._clear_caches()
        # In a program that has turned the collector off, a cycle is a leak.
        if gc.isenabled() and gc.get_threshold()[0] > 0:
            gc.collect()

    def _end_thread(self) -> None:
        # Before 3.13, `threading` never forgets a thread that it did not start, once it has been asked about it.
        if sys.version_info < (3, 13):
            vars(threading)["_active"].pop(threading.get_ident(), None)
        self._release_thread(HELD_ALREADY)
