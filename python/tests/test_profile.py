"""Allocations per call, and budgets."""

import ctypes
import json
import sys
from collections.abc import Iterator
from typing import Annotated, NewType

import pytest

import leakproof

Block = NewType("Block", int)


@leakproof.max_allocations(1)
def make(size: Annotated[int, range(1000, 100_001)]) -> bytes:
    return b"x" * size


@leakproof.allocates_nothing
@leakproof.max_bytes(0)
def read(data: bytes, index: Annotated[int, range(300, 400)]) -> None:
    data[index]


def pair(data: bytes) -> None:
    both = data, data
    del both


def test_only_the_operations_own_allocations_count():
    profile = leakproof.profile(make, read, pair, along="size")
    assert [profile.allocations(name) for name in ("make", "read", "pair", "drop bytes")] == [1, 0, 1, 0]
    size = sys.getsizeof(b"x" * 1000)
    assert profile.bytes("make") == size
    assert profile.table().splitlines()[-1].split() == ["drop", "bytes", "0", "0", "0", f"-{size:,}", "0"]
    along = json.loads(profile.to_json())["operations"][0]["along"]
    assert len(along) > 2 and {at["bytes"]["median"] - length for length, at in along} == {size - 1000}


def test_native_allocations_and_a_creators_clean_up_count():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p

    def allocate() -> Iterator[Block]:
        block = libc.malloc(4096)
        yield block
        libc.free(ctypes.c_void_p(block))

    made, dropped = json.loads(leakproof.profile(allocate).to_json())["operations"]
    assert made["c_heap"]["bytes"]["median"] == 4096
    assert dropped["c_heap"]["retained_bytes"]["median"] == -4096
    assert dropped["allocations"] > 0


def test_a_breach_shows_the_line():
    with pytest.raises(AssertionError, match="a warm call of `make` asked for .* may ask for 64 B") as caught:
        leakproof.profile(leakproof.max_bytes(64)(make))
    assert f"test_profile.py:{make.__wrapped__.__code__.co_firstlineno + 2}" in str(caught.value)


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="there is no setting `laps`"):
        leakproof.profile(make, laps=1)
    with pytest.raises(TypeError, match="takes a whole number"):
        leakproof.max_bytes(make)
