"""Checks models with the habits of real exports, with the default search.

`.ci/full exports` calls this. Name some of the cases to run only those.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from models import MODELS, PUBLIC_MODELS, ROOT, download, leakproof
from retained import MIB, loop

EXPORTS = MODELS / "exports"
RUNTIMES = ROOT / "target/runtimes"
WHISPER = "Xenova/whisper-tiny"
DEADLINE = 180


def check(model: Path, seed: int, runtime: str = "onnxruntime-1.23.2", flags: Sequence[object] = ()) -> Any:
    name = runtime.split("-")[0]
    library = RUNTIMES / runtime / {"onnxruntime": "onnxruntime/capi", "openvino": "openvino/libs"}.get(name, "ai_edge_litert")
    with tempfile.TemporaryDirectory() as folder:
        result = leakproof(folder, None, "check", model, "--runtime", name, "--library", library, "--seed", seed, *flags)
    page = ROOT / "target/exports" / f"{model.parent.name}-{model.stem}-{runtime}-{seed}.txt"
    page.write_text(result["text"])
    print(f"{result['text'].splitlines()[0]}; {result['coverage']['seconds']:.0f} s", flush=True)
    assert result["coverage"]["seconds"] <= DEADLINE, page
    return result


def ranges(result: Any) -> dict[str, Any]:
    return {it["name"]: it for it in result["coverage"]["dimensions"]}


def growth(result: Any) -> list[Any]:
    return [it for it in result["findings"] + result["suspects"] if it["kind"] in ("leak", "growth")]


def per_shape(result: Any) -> list[Any]:
    return [it for it in growth(result) if ": any" in it["trace"]]


def distilgpt2_file() -> Path:
    model = ROOT / "target/models/distilgpt2/model.onnx"
    if not model.exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, EXPORTS / "make_distilgpt2.py", model.with_suffix(".part")], check=True)
        model.with_suffix(".part").rename(model)
    return model


def hold_cures(model: Path, memory: Any) -> None:
    """Pastes each into a plain loop, and holds its figure against the tenth run."""
    batch, new, past = (it["size"] for it in memory["shape"])
    sizes = {f"past_key_values.{layer}.{part}": (batch, 12, past, 64) for layer in range(6) for part in ("key", "value")}
    shapes = {**sizes, "attention_mask": (batch, past + new)}
    assert memory["cures"]
    for cure in memory["cures"]:
        tenth, reported = loop(model, [(batch, new)] * 10, cure["python"], shapes)[-1], cure["retained_bytes"]
        print(f"  {cure['setting']}: {reported:,} B in the report, {tenth:,} B on the tenth run", flush=True)
        assert abs(reported - tenth) <= tenth / 10


def distilgpt2(seed: int) -> None:
    result = check(distilgpt2_file(), seed)
    assert not result["findings"] and not result["suspects"]
    hold_cures(distilgpt2_file(), result["memory"])


def distilgpt2_cures(seed: int) -> None:
    """At these sizes, shrinking the arena helps for two runs, and then keeps more than before."""
    sizes = ["--dim", "batch_size=8", "--dim", "sequence_length=128", "--dim", "past_sequence_length=128"]
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--runtime", "onnxruntime", "--only", "describe", "--cases", 0, "--laps", 16, "--deadline", "10m"]
        memory = leakproof(folder, None, "check", distilgpt2_file(), *sizes, *flags, "--seed", seed)["memory"]
    print(f"distilgpt2 at 8 by 128 by 128 keeps {memory['retained_bytes'] / MIB:.0f} MiB", flush=True)
    assert not any("shrinkage" in cure["setting"] for cure in memory["cures"])
    hold_cures(distilgpt2_file(), memory)


def detector(seed: int) -> None:
    result = check(EXPORTS / "detector.onnx", seed)
    sides = [ranges(result)[name] for name in ("height", "width")]
    assert all(it["step"] == 32 and it["low"] <= 320 and it["high"] >= 1888 for it in sides)
    assert result["memory"]["retained_bytes"] >= 264 * MIB


def whisper_encoder(seed: int) -> None:
    result = check(download(WHISPER, "onnx/encoder_model.onnx"), seed)
    assert result["coverage"]["held"] == ["feature_size=80", "encoder_sequence_length=3000"] and not result["findings"]


def whisper_decoder(seed: int) -> None:
    result = check(download(WHISPER, "onnx/decoder_model_merged.onnx"), seed)
    assert not growth(result) and any(it["shapes"] and it["bytes"] < MIB for it in result["notes"])


def test_data(seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder, "zoo/test_data_set_0/input_0.pb")
        sample.parent.mkdir(parents=True)
        # A tensor of floats, 1 by 16, with 64 bytes of raw data.
        sample.write_bytes(bytes([8, 1, 8, 16, 16, 1, 74, 64]) + bytes(64))
        result = check(Path(shutil.copy(MODELS / "mlp.onnx", sample.parent.parent)), seed)
    assert len(per_shape(result)) == len(result["findings"]) == 2


def loop_trips(seed: int) -> None:
    result = check(EXPORTS / "loop_trips.onnx", seed)
    trips = ranges(result)["steps"]["high"]
    assert result["outcome"] == "clean" and trips >= 256 and result["memory"]["retained_bytes"] >= trips * MIB * 0.9


def stateful(seed: int) -> None:
    result = check(EXPORTS / "stateful.xml", seed, runtime="openvino")
    assert ranges(result)["beam_idx"]["high"] == 0 and ranges(result)["axis1"]["high"] >= 256
    assert any(it["resource"] == "thread" and "compile" in it["trace"] for it in result["findings"] if "resource" in it)
    # After a run that has failed, OpenVINO queues each later one and never gets to it.
    assert all(it["resource"] == "thread" or "run_missing_input" in it["trace"] for it in growth(result))


def boosted_trees(seed: int) -> None:
    result = check(EXPORTS / "boosted_trees.onnx", {1: 3964501366}.get(seed, seed))
    assert not result["suspects"] and any(round(it["per_lap"]) == 234 for it in per_shape(result))
    assert all(it["holder"]["root"] == "session0" for it in growth(result))


def text_line(seed: int) -> None:
    result = check(EXPORTS / "text_line.onnx", seed, runtime="openvino-2025.2.0")
    assert len(per_shape(result)) == 1
    assert any(it["kind"] == "crash" and "load_cut_off" in it["trace"] for it in result["findings"])


def loop_strings(seed: int) -> None:
    result = check(EXPORTS / "loop_strings.onnx", seed, runtime="onnxruntime-1.27.0")
    assert any(it["kind"] == "crash" and "run(" in it["trace"] for it in result["findings"])
    assert check(EXPORTS / "loop_strings.onnx", seed, runtime="onnxruntime-1.32.0")["outcome"] == "clean"


def map_input(seed: int) -> None:
    result = check(MODELS / "awkward/containers/maps.onnx", seed)
    # ONNX Runtime keeps a little of some damaged copies of this model, in a plain loop too.
    assert result["outcome"] in ("clean", "findings") and not result["reasons"]
    assert all("load_damaged" in it["trace"] and "run" not in it["trace"] for it in result["findings"])


def two_signatures(seed: int) -> None:
    result = check(MODELS / "signatures.tflite", seed, runtime="litert")
    alone = [it for it in result["coverage"]["operations"] if it["name"].startswith("run_only_")]
    assert result["outcome"] == "clean" and len(alone) == 2 and all(it["successes"] for it in alone)


def tokenizer(seed: int) -> None:
    def leaks_in_runs(release: str) -> list[Any]:
        extension = RUNTIMES / f"openvino-tokenizers-{release}/openvino_tokenizers/lib/libopenvino_tokenizers.so"
        result = check(EXPORTS / "tokenizer.xml", seed, f"openvino-{release}", ["--extension", extension])
        # 2026.2.1 loses memory for each core that loads it, and both queue the runs after a failed one.
        return [it for it in growth(result) if "new_core" not in it["trace"] and "run_missing_input" not in it["trace"]]

    assert any("BPETokenizer" in str(it["stack"]) for it in leaks_in_runs("2026.1.0"))
    assert not leaks_in_runs("2026.2.1")


def profiling(seed: int) -> None:
    result = check(MODELS / "mlp.onnx", seed, flags=["--option", "enable_profiling=true"])
    assert any(": any" not in it["trace"] and it["holder"]["root"] == "session0" for it in growth(result))


RELOADING = """
import ctypes, sys, numpy, onnxruntime
def private():
    _, resident, shared, *_ = map(int, open("/proc/self/statm").read().split())
    return (resident - shared) * 4096
def load():
    session = onnxruntime.InferenceSession(sys.argv[1])
    session.run(None, {"x0": numpy.zeros((1, 32), "f4")})
    return session
before = private()
for _ in range(int(sys.argv[2])):
    session = load()
del session
stays = private() - before
exec(sys.argv[3])
print(stays, private() - before)
"""


def reloads(seed: int) -> None:
    """The C library's heap is laid out otherwise in Python, so only the size of the figure can agree."""
    model = ROOT / "target/models/stack/model.onnx"
    model.parent.mkdir(parents=True, exist_ok=True)
    if not model.exists():
        subprocess.run([sys.executable, EXPORTS / "make_stack.py", model], check=True)
    result = check(model, seed)
    reported = result["memory"]["reloads"]
    [cure] = reported["cures"]
    command = [sys.executable, "-c", RELOADING, str(model), str(reported["loads"]), cure["python"]]
    stays, trimmed = map(int, subprocess.run(command, check=True, capture_output=True).stdout.split())
    print(f"  {reported['resident_bytes']:,} B in the report, {stays:,} B in a plain loop, {trimmed:,} B once trimmed", flush=True)
    assert result["outcome"] == "clean" and stays / 3 < reported["resident_bytes"] < stays * 3
    assert cure["resident_bytes"] < reported["resident_bytes"] / 4 and trimmed < stays / 4


def minilm(seed: int) -> None:
    assert check(download(*PUBLIC_MODELS[0][:2]), seed)["outcome"] == "clean"


def piper(seed: int) -> None:
    assert per_shape(check(download(*PUBLIC_MODELS[1][:2]), seed))


def kokoro(seed: int) -> None:
    assert per_shape(check(download(*PUBLIC_MODELS[2][:2]), seed))


CASES = [distilgpt2, distilgpt2_cures, detector, whisper_encoder, whisper_decoder, test_data, loop_trips, stateful]
CASES += [boosted_trees, text_line, loop_strings, map_input, two_signatures, tokenizer, profiling, reloads]
CASES += [minilm, piper, kokoro]


def is_right(case: Callable[[int], None], seed: int) -> bool:
    try:
        case(seed)
    except AssertionError as error:
        print(f"WRONG: {case.__name__}, seed {seed} {error}", flush=True)
        return False
    return True


def main() -> None:
    (ROOT / "target/exports").mkdir(exist_ok=True)
    by_name = {case.__name__: case for case in CASES}
    cases = [by_name[name] for name in sys.argv[1:] or by_name]
    if {distilgpt2, distilgpt2_cures} & set(cases):
        distilgpt2_file()
    # The first seed of every case comes first, so that no two checks fetch one file.
    results: list[bool] = []
    for seed in (1, 2):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results += pool.map(is_right, cases, [seed] * len(cases))
    print(f"{sum(results)} of {len(results)} right")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
