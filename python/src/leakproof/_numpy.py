"""Turns off the pool in which NumPy keeps the data of small arrays, as PYTHONMALLOC turns off Python's own.

The pool has room for each size under 1 KiB. Sizes that are drawn from a wide range fill it so slowly that it would
read as a leak, and it hands one operation a block that is charged to another.
"""

import ctypes
import sys
from ctypes import POINTER, PYFUNCTYPE, c_char_p, c_void_p, py_object

from . import _engine

# NumPy 1.22 and later have `PyDataMem_GetHandler` at this place in the table of their C API.
GET_HANDLER = 305
FIRST_VERSION = (1, 22)


class Handler(ctypes.Structure):
    """NumPy's `PyDataMem_Handler`."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")),
    )


def stop_pooling() -> bool:
    """Returns False if NumPy has not been imported yet."""
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules.get("numpy.core._multiarray_umath")
    if not hasattr(core, "_ARRAY_API") or not hasattr(sys.modules["numpy"], "__version__"):
        return False
    if tuple(map(int, sys.modules["numpy"].__version__.split(".")[:2])) >= FIRST_VERSION:
        open_capsule = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
        table = ctypes.cast(open_capsule(vars(core)["_ARRAY_API"], None), POINTER(c_void_p))
        # The handler is changed in place, since one that is set applies to the calling thread alone.
        handler = Handler.from_address(open_capsule(PYFUNCTYPE(py_object)(table[GET_HANDLER])(), b"mem_handler"))
        if handler.name == b"default_allocator":
            handler.free = ctypes.cast(_engine.library().leakproof_free_sized, c_void_p).value
    return True
