"""Times leakproof beside its peers, each side in the same run. `.ci/speed` calls this."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence

from models import COMMAND, MINILM, MODELS, ROOT, download

PROGRAMS = ROOT / "target/release"
NO_METER = str(PROGRAMS / "no_meter")
# gcc's LeakSanitizer crashes a Rust program unless the C++ library is loaded with it.
LSAN = ["env", "LD_PRELOAD=liblsan.so.0 libstdc++.so.6", "LSAN_OPTIONS=detect_leaks=1:exitcode=0"]
METERS = {
    "leakproof": [str(PROGRAMS / "under_leakproof")],
    "LeakSanitizer": [*LSAN, NO_METER],
    "heaptrack": ["heaptrack", "-o", "heaptrack", NO_METER],
    "Valgrind": ["valgrind", "--quiet", NO_METER],
    "dhat": [str(PROGRAMS / "under_dhat")],
}
ROUNDS = 9
LONG_ROUNDS = 5


def output(*command: object, status: int = 0) -> str:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, f"{command} exited {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def figures(*command: object) -> list[float]:
    [line] = re.findall("^figures: (.*)", output(*command), re.MULTILINE)
    return [float(word) for word in line.split()]


def seconds(*command: object, status: int = 0) -> float:
    started = time.monotonic()
    output(*command, status=status)
    return time.monotonic() - started


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def ratios_row(name: str, plain: float, times: Sequence[float], *rest: str) -> None:
    ratios = [f"{ratio:.2f}x" if ratio < 10 else f"{ratio:,.0f}x" for ratio in (taken / plain for taken in times)]
    row(name, f"{plain:,.0f} ns" if plain < 1e6 else f"{plain / 1e6:.1f} ms", *ratios, *rest)


def compare(name: str, work: Sequence[object]) -> None:
    # The close contestants take turns, so that a slow spell of the machine hits them all.
    close = [[NO_METER], METERS["leakproof"], METERS["LeakSanitizer"]]
    plain, *times = map(min, zip(*([figures(*side, *work)[0] for side in close] for _ in range(ROUNDS))))
    times += (figures(*METERS[peer], *work)[0] for peer in ("heaptrack", "Valgrind", "dhat") if peer != "dhat" or "c" not in work)
    ratios_row(name, plain, times, *["blind"][: len(METERS) - len(times)])


def meter() -> None:
    heading("Work", "No meter", *METERS)
    for heap, heap_name in (("c", "C"), ("rust", "Rust")):
        for sizes, largest in (("mixed", 2048), ("small", 144)):
            for threads in (1, 2):
                name = f"{heap_name} heap, {sizes}, {threads} thread{'s' * (threads - 1)}"
                compare(name, ["churn", heap, largest, threads])
    compare("tract, `mlp.onnx`", ["run", MODELS / "mlp.onnx"])
    compare("tract, MiniLM", ["run", download(MINILM, "onnx/model.onnx")])


def watch() -> None:
    python, source = sys.executable, ROOT / "benches/watch"
    peers: dict[str, list[object]] = {
        "LeakSanitizer": [*LSAN],
        "heaptrack": ["heaptrack", "-o", "heaptrack"],
        "Valgrind": ["valgrind", "--quiet"],
    }

    def beside_peers(name: str, work: list[object], in_python: list[object]) -> None:
        memray = [python, "-m", "memray", "run", "--native", "--quiet", "--output", "memray", *in_python]
        close: list[list[object]] = [work, [COMMAND, "watch", "--", *work], [*peers["LeakSanitizer"], *work], memray]
        rounds = ([figures(*side)[0] for side in close] for _ in range(LONG_ROUNDS))
        plain, *times = map(statistics.median, zip(*rounds))
        times += (figures(*peers[peer], *work)[0] for peer in ("heaptrack", "Valgrind"))
        ratios_row(name, plain, times)

    heading("Work", "No meter", "`watch`", "LeakSanitizer", "memray", "heaptrack", "Valgrind")
    churn = ROOT / "target/churn"
    for flags in (["-o", churn], ["-shared", "-fPIC", "-o", f"{churn}.so"]):
        output("cc", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread", source / "churn.c", *flags)
    for sizes, largest in (("mixed", 2048), ("small", 144)):
        for threads in (1, 2):
            call = f"import ctypes; ctypes.CDLL({f'{churn}.so'!r}).churn({largest}, {threads})"
            beside_peers(f"{sizes}, {threads} thread{'s' * (threads - 1)}", [churn, largest, threads], ["-c", call])
    model: list[object] = [source / "minilm.py", download(MINILM, "onnx/model.onnx")]
    beside_peers("ONNX Runtime, MiniLM", [python, *model], model)


def corpus(name: str, jobs: int, *flags: str) -> None:
    build = ["cargo", "test", "--no-default-features", "--test", "corpus", "--no-run", "--message-format=json"]
    built = subprocess.run([*build, *flags], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    [*_, program] = filter(None, (json.loads(line).get("executable") for line in built.splitlines()))
    tests = re.findall(r"^((?:kinds|resources|faults)::\w+::is_found):", output(program, "--list"), re.MULTILINE)
    explained: list[float] = []
    whole: list[float] = []
    for test in (test for test in tests if "deadlock" not in test):
        started = time.monotonic()
        text = output("env", f"CORPUS_JOBS={jobs}", program, test, "--exact", "--nocapture")
        whole.append(time.monotonic() - started)
        explained += map(float, re.findall("explained after (.*) s", text))
    row(name, *(f"{statistics.median(times):.2f} s; {max(times):.1f} s" for times in (explained, whole)))


def checks() -> None:
    heading("A check of each kind of leak", "Until it is explained: median; longest", "The whole check")
    corpus("release build", 1, "--release")
    corpus("release build, `.jobs(2)`", 2, "--release")
    corpus("debug build", 1)
    corpus("debug build, with leakproof optimised", 1, "--config", "profile.dev.package.leakproof.opt-level=3")
    heading("The embedded model", "Time", "Beside a plain loop of 4,096 lifetimes")
    for jobs in (1, 2):
        plain = figures(NO_METER, "lifetimes", MODELS / "mlp.onnx")[0] / 1e9
        ours = seconds(COMMAND, "check", "--seed", 1, "--jobs", jobs)
        row(f"`--jobs {jobs}`", f"{ours:.1f} s", f"{ours / plain:.1f}x {plain:.1f} s")


def cpp() -> None:
    built, in_cpp = ROOT / "target/c", PROGRAMS / "reenacted_in_cpp"
    output("cmake", "-S", ROOT / "c", "-B", built)
    output("cmake", "--build", built)
    flags = ["-O2", "-g", f"-I{ROOT}/c/include", f"-L{built}", f"-Wl,-rpath,{built}", "-lleakproof"]
    output("c++", "-std=c++17", ROOT / "tests/c/reenactments.cpp", *flags, "-o", in_cpp)
    heading("A check in C++, beside its twin in Rust", "Faulty", "Fixed")
    for name in ("tvm", "tizen", "arm-nn", "flashlight", "mindspore"):
        cells = []
        for twin, status in (("faulty", 1), ("fixed", 0)):
            pairs = (
                (seconds(in_cpp, name, twin, seed, status=status), seconds(PROGRAMS / "reenacted", name, twin, seed))
                for seed in range(1, LONG_ROUNDS + 1)
            )
            ours, theirs = map(statistics.median, zip(*pairs))
            cells.append(f"{ours / theirs:.2f}x {theirs:.1f} s")
        row(f"`{name}`", *cells)


def shrinking() -> None:
    heading("Shrinking from", "leakproof's candidates", "proptest-state-machine's", "leakproof's result is longer")
    for calls in (50, 200):
        ours, theirs, longer = figures(ROOT / "target/debug/shrinking", calls)
        row(f"{calls} calls", f"{ours:.0f}", f"{theirs:.0f}", f"{longer:.0f} times in 100")


def scale() -> None:
    heading("Ten times the", "Time", "Memory")
    usual = figures(PROGRAMS / "scale", 4096, 7)
    for name, laps, operations in (("laps, from 4,096", 40960, 7), ("operations, from 7", 4096, 70)):
        taken, peak = figures(PROGRAMS / "scale", laps, operations)
        row(name, f"{taken / usual[0]:.1f}x", f"the parent's peak goes from {usual[1] / 2**20:.1f} to {peak / 2**20:.1f} MiB")
    few, many, plain_few, plain_many = (
        min(figures(*side, "hold", blocks) for _ in range(3))
        for side in (METERS["leakproof"], [NO_METER])
        for blocks in (10**6, 10**7)
    )
    longer = f"{many[0] / few[0]:.1f}x; {plain_many[0] / plain_few[0]:.1f}x with no meter"
    row("live blocks, from a million", longer, f"the meter takes {(many[1] - plain_many[1]) / 10**7:.1f} B for each")


if __name__ == "__main__":
    PARTS: dict[str, Callable[[], None]] = {part.__name__: part for part in (meter, watch, checks, cpp, shrinking, scale)}
    for part_name in sys.argv[1:] or PARTS:
        PARTS[part_name]()
