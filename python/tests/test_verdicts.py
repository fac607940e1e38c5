"""What is a leak in Python, and what only looks like one."""

import collections
import ctypes
import functools
import gc
import importlib
import itertools
import json
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest

import leakproof

QUICK = {"laps": 256, "cases": 8, "seed": 1, "save": False}


def test_appending_to_a_list_fails_with_the_report():
    kept = []
    with pytest.raises(AssertionError, match=r"leakproof: findings: 1 in .*test_appending") as raised:
        leakproof.assert_no_leaks(lambda: kept.append(object()), **QUICK)
    assert "repeat {\n        lambda()\n    }" in str(raised.value)
    assert "LEAKPROOF_SEED=1 pytest " in str(raised.value)
    assert "#[test]" not in str(raised.value)
    assert kept == [], "the parent never calls an operation"


def test_a_leak_is_not_found_again_once_the_interpreter_has_specialised_its_line(project):
    project.write("ops.py", "kept = []\ndef run() -> None:\n    kept.append(object())")
    output = project.command("check", "ops.py", "--laps=256", "--cases=8", "--seed=1")[1]
    assert 1 <= output.count("found leak") <= 2


def test_a_list_that_is_dropped_is_clean():
    leakproof.assert_no_leaks(lambda: [object() for _ in range(10)], **QUICK)


def test_a_stream_is_read_to_its_end():
    kept = []

    def stream():
        yield 1
        kept.append(object())

    with pytest.raises(AssertionError, match="findings: 1"):
        leakproof.assert_no_leaks(stream, **QUICK)


def test_a_lost_reference_has_its_size():
    def stage() -> None:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(os.urandom(100)))

    [finding] = leakproof.search(stage, **QUICK).findings
    assert (finding.kind, finding.per_lap) == ("leak", bytes(100).__sizeof__())


def cycle(size=0) -> None:
    node = [bytearray(size)]
    node.append(node)


def test_cycles_are_clean_even_if_their_garbage_passes_the_memory_limit():
    leakproof.check(cycle, functools.partial(cycle, 100_000), memory_limit=250_000, **QUICK)


def test_garbage_is_in_no_reading_even_if_a_large_heap_is_seldom_collected():
    def hold() -> list:
        return [[] for _ in range(10**5)]

    def run(heap: list) -> None:
        # The type cache keeps each new string, as it does those of `PyObject_GetAttrString`.
        hasattr(heap, "".join(["na", "me"]))
        cycle(10_000)

    # At its 1,024th call, Python 3.10 gives a function a cache, which is no garbage.
    report = leakproof.search(hold, run, replay="list0 = hold()\nrepeat {\n run(list0)\n}", laps=512)
    amounts = [amount for lap, amount in json.loads(report.to_json())["coverage"]["curve"] if lap >= 64]
    assert (report.outcome, len(set(amounts))) == ("clean", 1)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_numpy_arrays_of_many_sizes_are_clean(is_lazy):
    if not is_lazy:
        importlib.import_module("numpy")

    def run(size: Annotated[int, range(1, 2000)]) -> None:
        importlib.import_module("numpy").ones(size, "u1")

    leakproof.check(run, **QUICK | {"cases": 0})


def test_cycles_leak_in_a_program_that_has_turned_the_collector_off():
    gc.disable()
    try:
        assert leakproof.search(cycle, **QUICK).outcome == "findings"
    finally:
        gc.enable()


def test_a_bounded_cache_and_a_pool_are_clean():
    vector = functools.lru_cache(32)(lambda key: [key] * 8)
    pool = functools.cache(lambda: ThreadPoolExecutor(2))

    def embed(key: Annotated[int, range(10**6)]) -> None:
        pool().submit(vector, key).result()

    leakproof.check(embed, **QUICK)


def test_a_full_cache_does_not_hide_a_smaller_leak_of_the_same_type():
    recent, slots, numbers = collections.deque(maxlen=100), [None] * 10**5, itertools.count()

    def remember() -> None:
        # Only a cache that is slow to fill has its bound remembered.
        time.sleep(0.004)
        recent.append(bytes(1000))

    def leak() -> None:
        slots[next(numbers)] = bytes(10)

    [finding] = leakproof.search(remember, leak, **QUICK | {"cases": 0}).findings
    assert "leak()" in finding.trace


def test_a_run_has_the_random_numbers_that_a_new_process_would():
    random.seed(5)
    first, drawn = random.Random(5).random(), []

    def draw() -> None:
        drawn[:] = drawn or [random.random()]
        assert drawn == [first]

    leakproof.check(draw, **QUICK)


def test_laps_stay_on_the_calling_thread_unless_asked():
    kept, here = {}, threading.current_thread()

    def remember() -> None:
        kept.setdefault(threading.get_native_id(), bytes(100))

    def look() -> None:
        assert threading.current_thread() is here

    leakproof.check(remember, look, **QUICK)
    [finding] = leakproof.search(remember, new_threads=True, **QUICK).findings
    assert "new thread" in finding.trace


def test_a_new_thread_keeps_its_locals_for_a_lap_and_leaves_nothing_behind():
    local, kept = threading.local(), []

    def enter() -> list:
        local.name = threading.current_thread().name
        return []

    def use(entered: list) -> None:
        if not hasattr(local, "name"):
            kept.append(object())

    trace = "repeat on a new thread {\n list0 = enter()\n use(list0)\n }"
    leakproof.check(enter, use, replay=trace, **QUICK)


def test_a_segfault_is_a_finding_with_a_minimal_trace():
    def make(size: Annotated[int, range(100)]) -> bytearray:
        return bytearray(size)

    def copy(buffer: bytearray) -> bytearray:
        return buffer[:]

    def read(buffer: bytearray) -> None:
        if len(buffer) >= 40:
            ctypes.string_at(0)

    [finding] = leakproof.search(make, copy, read, **QUICK).findings
    assert finding.kind == "crash"
    assert "SIGSEGV" in finding.headline
    assert [line.strip() for line in finding.trace.splitlines() if "(" in line] == [
        "bytearray0 = make(size: 40)",
        "read(bytearray0)",
    ]


def test_a_descriptor_that_is_left_open_is_found():
    def open_one() -> None:
        os.open(os.devnull, os.O_RDONLY)

    [finding] = leakproof.search(open_one, **QUICK).findings
    assert (finding.resource, finding.per_lap) == ("fd", 1)
