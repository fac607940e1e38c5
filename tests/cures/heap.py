"""The bytes that are live on the C heap."""

import ctypes


class Heap(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_size_t * 10)]


LIBC = ctypes.CDLL("libc.so.6")
LIBC.mallinfo2.restype = Heap


def live_bytes():
    mapped, in_use = 4, 7
    fields = LIBC.mallinfo2().fields
    return fields[mapped] + fields[in_use]
