"""Holds `leakproof watch` to its promises on real programs. `.ci/full watch` calls this. Name some of the parts to run only those."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from models import COMMAND, ROOT

PROGRAMS = ROOT / "tests/programs"
LAPS = 1000


def watch(status: int, *words: object) -> Any:
    command = [str(COMMAND), "watch", "--json", "-", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, f"{command} exited {done.returncode}\n{done.stderr}"
    return json.loads(done.stdout)["results"][0]


def lost_by_valgrind(*words: object) -> list[tuple[int, float]]:
    """For each stack that loses blocks in every lap: its line, and its indirect bytes for each direct one."""
    command = ["valgrind", "--leak-check=full", "--xml=yes", "--xml-fd=1", *map(str, words)]
    xml = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lost = []
    for error in ElementTree.fromstring(xml).iterfind("error[kind='Leak_DefinitelyLost']"):
        if int(error.findtext("xwhat/leakedblocks", "0")) > LAPS / 2:
            line = error.findtext("stack/frame[file='reenactments.cpp']/line", "0")
            parts = re.search(r"(\d+) direct (\d+) indirect", error.findtext("xwhat/text", "").replace(",", ""))
            lost.append((int(line), int(parts[2]) / int(parts[1]) if parts else 0))
    return sorted(lost)


def reenactments() -> None:
    subprocess.run(["c++", "-g", "-pthread", PROGRAMS / "reenactments.cpp", "-o", "loop"], check=True)
    for name in ("tvm", "tizen", "mindspore", "flashlight"):
        theirs = lost_by_valgrind("./loop", name, LAPS)
        ours = watch(1, "./loop", name, LAPS)["findings"]
        assert len(ours) == len(theirs) > 0, (name, ours, theirs)
        for line, indirect in theirs:
            same = [it for it in ours if line in (part["frames"][0]["line"] for part in (it, *it["parts"]))]
            assert same, (name, line, ours)
            for found in same:
                assert abs(found["indirect_per_lap"] / found["direct_per_lap"] - indirect) <= indirect / 50, found
        watch(0, "./loop", name, LAPS, "fixed")
        print(f"{name}: {len(ours)} findings, with Valgrind's lines and its shares of indirect bytes", flush=True)
    assert not lost_by_valgrind("./loop", "arm-nn", LAPS)
    [found] = watch(1, "--time", "130s", "./loop", "arm-nn", 10**9)["findings"]
    assert found["holder"]["root"] == "the static arm_nn::runtime" and "cache_kernel" in found["stack"][0], found
    watch(0, "./loop", "arm-nn", LAPS, "fixed")
    print(f"arm-nn: {found['headline']}, by {found['holder']['root']}", flush=True)


def compiler() -> None:
    function = "int f{0}(int *a, int n) {{ int s = {0}; while (n--) s += a[n] > {0} ? a[n] * {0} : s; return s; }}\n"
    Path("large.c").write_text("".join(map(function.format, range(8000))))
    function = "struct S{0} {{ std::string s; }}; int f{0}(std::map<int, S{0}> m) {{ return m[{0}].s.size(); }}\n"
    Path("large.cpp").write_text("#include <map>\n#include <string>\n" + "".join(map(function.format, range(400))))
    for command in ("cc -c -g large.c", "cc -c -O2 large.c", "c++ -c -g large.cpp", "c++ -c -O2 large.cpp"):
        print(f"{command}: clean in {watch(0, *command.split())['watch']['seconds']:.0f} s", flush=True)


@contextlib.contextmanager
def load(port: int) -> Iterator[list[int]]:
    """Four clients. Each counts its answers in the list."""
    answers, is_over = [0] * 4, threading.Event()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def client(index: int) -> None:
        while not is_over.wait(0.002):
            path = ("", "page.txt", "page.txt", f"missing-{answers[index]}")[index]
            try:
                direct.open(f"http://127.0.0.1:{port}/{path}", timeout=5).read()
                answers[index] += 1
            except (OSError, http.client.HTTPException) as error:
                answers[index] += isinstance(error, urllib.error.HTTPError)

    for index in range(len(answers)):
        threading.Thread(target=client, args=(index,)).start()
    try:
        yield answers
    finally:
        is_over.set()


def serve(seconds: int) -> list[int]:
    """Returns the resident KiB of the command after each minute."""
    Path("page.txt").write_text("text\n" * 2000)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)]
    command = [str(COMMAND), "watch", "--time", f"{seconds}s", "--", *server]
    sizes = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        with load(port) as answers:
            for _ in range((seconds - 1) // 60):
                time.sleep(60)
                sizes += re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            report = process.communicate()[0]
    assert process.returncode == 0 and min(answers) > seconds, (answers, report)
    print(f"http.server: clean over {sum(answers):,} requests in {seconds} s", flush=True)
    return list(map(int, sizes))


def server() -> None:
    for seconds in (5, 10, 30):
        serve(seconds)


def night() -> None:
    sizes = serve(20 * 60 + 1)
    print(f"leakproof's own KiB after each minute: {sizes}")
    assert max(sizes[10:]) <= max(sizes[:10]) * 1.1


if __name__ == "__main__":
    PARTS: dict[str, Callable[[], None]] = {part.__name__: part for part in (reenactments, compiler, server, night)}
    for part_name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            PARTS[part_name]()
