"""Checks real servers with the release build and its default settings. `.ci/full servers` calls this.

Name some of the parts to run only those.
"""

import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from models import MODELS, ROOT, download, leakproof
from to_gguf import convert

SERVERS = ROOT / "tests/servers"
REQUESTS = ROOT / "docs/requests"
ENVIRONMENTS = ROOT / "target/servers"
PINNED = (
    "onnxruntime==1.23.2 numpy==2.4.6 multidict==6.9.1 fastapi==0.168.5 starlette==1.11.2 uvicorn==0.58.0 pydantic==2.14.4"
)
PACKAGES = {
    "leaking": f"{PINNED} litserve==0.2.17 aiohttp==3.10.10",
    "fixed": f"{PINNED} litserve==0.2.18 aiohttp==3.10.11",
    "kserve": "onnxruntime==1.23.2 kserve==0.21.0",
}


def python(name: str) -> Path:
    folder = ENVIRONMENTS / name
    if not (folder / "whole").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = [folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*map(str, pip), *PACKAGES[name].split()], check=True)
        (folder / "whole").touch()
    return folder / "bin/python"


def uvicorn(faults: str, *flags: str) -> list[object]:
    return ["env", f"FAULTS={faults}", python("leaking"), "-m", "uvicorn", "api:app", "--port", "{port}", *flags]


def check(requests: Path | str, server: list[object], status: int | None) -> Any:
    shutil.rmtree("proptest-regressions", ignore_errors=True)
    result = leakproof(".", None, "check", requests, "--repro", "out", server=server)
    print(f"{' '.join(map(str, server))}: {result['outcome']} in {result['coverage']['seconds']:.0f} s", flush=True)
    for found in result["findings"] + result["suspects"]:
        print(f"    after {found['seconds']:.0f} s, {found['headline']}: {trace(found)}", flush=True)
    if status is None:
        print(result["text"], flush=True)
    assert status is None or result["outcome"] == ["clean", "findings"][status] and not result["suspects"], result["text"]
    return result


def trace(found: Any) -> str:
    return " ".join(found["trace"].split())


def repro(found: Any, *server: object) -> int:
    command = [Path(found["repro"], "repro.sh"), *server]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    print(f"    the repro of `{trace(found)}` exits {done.returncode}: {done.stdout.strip()}", flush=True)
    return done.returncode


def shipped(name: str, loop: str, holder: str) -> None:
    leaking, fixed = ([python(it), f"{name}.py", MODELS / "mlp.onnx", "{port}"] for it in ("leaking", "fixed"))
    [found] = check(f"{name}.http", [*leaking], 1)["findings"]
    assert trace(found) == f"repeat {{ {loop} }}" and holder in found["text"], found["text"]
    assert (repro(found), repro(found, *fixed)) == (1, 0)
    check(f"{name}.http", [*fixed], 0)


def aiohttp() -> None:
    shipped("aiohttp_middleware", "unknown_model()", "_build_middlewares")


def litserve() -> None:
    shipped("litserve_stream", "predict(level: 1)", "response_buffer")


def fastapi(*flags: str) -> None:
    holders = {"unknown_model()": "api.rejected", "infer(length: any)": "api.plans", "generate() hang up": "api.streams"}
    findings = check("api.http", uvicorn("error,length,hang-up", *flags), 1)["findings"]
    assert sorted(map(trace, findings)) == sorted(f"repeat {{ {loop} }}" for loop in holders)
    for found in findings:
        assert holders[trace(found)[len("repeat { ") : -len(" }")]] in found["text"], found["text"]
        assert (repro(found), repro(found, *uvicorn("", *flags))) == (1, 0)
    check("api.http", uvicorn("", *flags), 0)


def workers() -> None:
    fastapi("--workers", "2")


def seconds_without_a_meter(requests: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [str(word).replace("{port}", str(port)) for word in uvicorn("")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            time.sleep(3)
            with socket.create_connection(("127.0.0.1", port)) as client:
                began = time.monotonic()
                for _ in range(requests):
                    client.sendall(b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n")
                    while not client.recv(4096).endswith(b"}"):
                        pass
                return time.monotonic() - began
        finally:
            server.terminate()


def speed() -> None:
    Path("health.http").write_text("GET /health")
    shares = []
    for _ in range(5):
        [health] = leakproof(".", 0, "soak", "health.http", "--time", "5s", server=uvicorn(""))["coverage"]["operations"]
        shares.append(seconds_without_a_meter(health["calls"]) / health["seconds"])
    print(f"under the meter FastAPI keeps {statistics.median(shares):.2f} of its requests per second: {shares}")
    for fault in ("lost", "error"):
        check("api.http", uvicorn(fault), 1)


def llama(*model: object) -> None:
    subprocess.run([ROOT / ".ci/runtimes", "llama.cpp"], check=True)
    server: list[object] = [ROOT / "target/runtimes/llama.cpp/bin/llama-server", "--offline", "--port", "{port}"]
    result = check(REQUESTS / "openai.http", [*server, "--ctx-size", 512, "--threads", 1, "--model", *model], None)
    assert all(it["may_fail"] or it["successes"] > 0 for it in result["coverage"]["operations"])
    for found in result["findings"] + result["suspects"]:
        assert repro(found) == 1


def llama_tiny() -> None:
    llama(MODELS / "llama.gguf", "--cache-ram", 0)


def llama_smollm() -> None:
    names = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    [folder] = {download("HuggingFaceTB/SmolLM2-135M-Instruct", name).parent for name in names}
    convert(folder, folder / "smollm2.gguf")
    llama(folder / "smollm2.gguf")


def kserve() -> None:
    result = check(REQUESTS / "kserve-v2.http", [python("kserve"), "kserve_model.py", MODELS / "mlp.onnx", "{port}"], None)
    assert all(it["may_fail"] != (it["successes"] > 0) for it in result["coverage"]["operations"])


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    ALL: list[Callable[[], None]] = [aiohttp, litserve, fastapi, workers, speed, llama_tiny, llama_smollm, kserve]
    PARTS = {part.__name__: part for part in ALL}
    for part_name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as place:
            shutil.copytree(SERVERS, place, dirs_exist_ok=True)
            os.chdir(place)
            PARTS[part_name]()
