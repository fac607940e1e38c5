import ctypes as _ctypes


class _Mallinfo(_ctypes.Structure):
    _fields_ = (("fields", _ctypes.c_uint * 10),)


_mallinfo = _ctypes.CFUNCTYPE(_Mallinfo)(("mallinfo", _ctypes.CDLL(None)))


def _heap_in_use() -> int:
    """The bytes that malloc has handed out, modulo 4 GiB: its `hblkhd` and `uordblks`."""
    fields = _mallinfo().fields
    return int(fields[4] + fields[7])
