"""The engine's shared library, and the types of its interface. `src/ffi/` says what each part does."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p, py_object
from pathlib import Path
from typing import Any

LIBRARY = Path(__file__).absolute().with_name("libleakproof.so")

# Each takes the context first, which Python has no need of.
Call = CFUNCTYPE(c_bool, c_void_p, c_size_t, POINTER(py_object), POINTER(c_int64), POINTER(c_void_p), c_bool)
Destroy = CFUNCTYPE(c_bool, c_void_p, py_object, c_bool)
Gauge = CFUNCTYPE(c_bool, c_void_p, c_size_t, POINTER(c_uint64))
Notify = CFUNCTYPE(c_bool, c_void_p, c_int)
ErrorText = CFUNCTYPE(c_void_p, c_void_p)
NameHolders = CFUNCTYPE(c_void_p, c_void_p, c_char_p)


class Callbacks(ctypes.Structure):
    _fields_ = (
        ("call", Call),
        ("destroy", Destroy),
        ("gauge", Gauge),
        ("notify", Notify),
        ("error_text", ErrorText),
        ("name_holders", NameHolders),
    )


@functools.cache
def library() -> ctypes.CDLL:
    """Opening it hooks nothing. In a worker it has been preloaded, and this finds that copy."""
    opened = ctypes.CDLL(str(LIBRARY))
    signatures: list[tuple[Any, Any, list[Any]]] = [
        (opened.leakproof_check, c_void_p, [c_char_p, POINTER(Callbacks), c_void_p, c_void_p]),
        (opened.leakproof_profile, c_void_p, [c_char_p, POINTER(Callbacks), c_void_p, c_void_p]),
        (opened.leakproof_free, None, [c_void_p]),
        (opened.leakproof_cancel_new, c_void_p, []),
        (opened.leakproof_cancel, None, [c_void_p]),
        (opened.leakproof_cancel_free, None, [c_void_p]),
        (opened.leakproof_is_worker, c_bool, []),
        (opened.leakproof_attach_python, c_bool, []),
        (opened.leakproof_sees, c_bool, [c_void_p]),
    ]
    for function, result, parameters in signatures:
        function.restype, function.argtypes = result, parameters
    return opened


def measured(function: Callable[..., object]) -> Callable[..., Any]:
    """In a profile, only what is called through this counts."""
    measure = ctypes.PYFUNCTYPE(py_object, c_void_p, py_object, py_object, py_object)(("leakproof_measure", library()))
    call = ctypes.cast(ctypes.pythonapi["PyObject_Call"], c_void_p)
    return lambda *args, **keywords: measure(call, py_object(function), py_object(args), py_object(keywords))
