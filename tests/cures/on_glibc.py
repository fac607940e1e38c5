"""Prints the resident bytes after threads have freed nearly all that they allocated, one after another."""

import ctypes
import threading
from pathlib import Path

libc, all_done = ctypes.CDLL("libc.so.6"), threading.Barrier(5)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]


def cure():
    # CURE
    pass


def churn(done):
    blocks = [ctypes.memset(libc.malloc(8192), 1, 8192) for _ in range(1000)]
    for block in blocks[:-1]:
        libc.free(block)
    done.set()
    all_done.wait()


cure()
for _ in range(4):
    done = threading.Event()
    threading.Thread(target=churn, args=[done]).start()
    done.wait()
cure()
print(int(Path("/proc/self/statm").read_text().split()[1]) * 4096)
all_done.wait()
