"""Checks a real model on LiteRT, llama.cpp and OpenVINO, with no flag but `--library`.

`.ci/full others` calls this. Whatever is found must show in its repro.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from models import MINILM, MODELS, ROOT, download, leakproof, run_repro
from to_gguf import convert

RUNTIMES = ROOT / "target/runtimes"


def check(model: Path, variable: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        result = leakproof(folder, None, "check", model, "--library", os.environ[variable], "--repro", "out")
        print(result["text"], flush=True)
        operations = {it["name"]: it for it in result["coverage"]["operations"]}
        assert result["outcome"] != "error" and operations["run"]["successes"] > 0
        for found in result["findings"] + result["suspects"]:
            done = run_repro(Path(folder, found["repro"]))
            print(f"the repro of `{found['headline']}` exits {done.returncode}: {done.stdout[-60:]}", flush=True)
            # A repro measures the heap alone.
            assert done.returncode == 1 or found.get("resource") == "mmap", done.stderr
    return result


def litert() -> None:
    subprocess.run([ROOT / ".ci/runtimes", "mediapipe"], check=True)
    model = RUNTIMES / "mediapipe/mediapipe/modules/face_detection/face_detection_short_range.tflite"
    assert check(model, "LITERT_LIBRARY_PATH")["outcome"] != "inconclusive"


def llama_cpp() -> None:
    names = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    [folder] = {download("HuggingFaceTB/SmolLM2-135M-Instruct", name).parent for name in names}
    convert(folder, folder / "smollm2.gguf")
    check(folder / "smollm2.gguf", "LLAMA_LIBRARY_PATH")


def growing(result: Any) -> list[str]:
    return [it["trace"] or "" for kind in ("findings", "suspects", "notes") for it in result[kind]]


def openvino() -> None:
    result = check(download(MINILM, "onnx/model_quantized.onnx"), "OPENVINO_LIBRARY_PATH")
    assert any(": any" in trace for trace in growing(result))


def openvino_shapes() -> None:
    assert any(": any" in trace for trace in growing(check(MODELS / "mlp.onnx", "OPENVINO_LIBRARY_PATH")))


def openvino_threads() -> None:
    result = check(MODELS / "mlp.onnx", "OPENVINO_2023_LIBRARY_PATH")
    assert any("on a new thread" in trace for trace in growing(result))


if __name__ == "__main__":
    for part in (litert, llama_cpp, openvino, openvino_shapes, openvino_threads):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
