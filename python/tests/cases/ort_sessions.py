"""ONNX Runtime: a session on numbers, and one on text."""

import os
from pathlib import Path
from typing import Annotated, NewType

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import leakproof
import numpy as np
import onnxruntime as ort

Network = NewType("Network", ort.InferenceSession)
TextModel = NewType("TextModel", ort.InferenceSession)
Words = NewType("Words", list)
Outputs = NewType("Outputs", list)

MODELS = Path(__file__).parents[3] / "models"

ort.set_default_logger_severity(4)


def _session(name: str) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    return ort.InferenceSession(str(MODELS / name), options, ["CPUExecutionProvider"])


def load_network() -> Network:
    return _session("mlp.onnx")


def load_text_model() -> TextModel:
    return _session("strings.onnx")


def ones(rows: Annotated[int, range(1, 65)]) -> np.ndarray:
    return np.ones((rows, 16), "f4")


def words(count: Annotated[int, range(1, 33)]) -> Words:
    return [f"word number {i}" for i in range(count)]


def run_network(network: Network, x: np.ndarray) -> Outputs:
    return network.run(None, {"x": x})


def run_text(model: TextModel, x: Words) -> Outputs:
    return model.run(None, {"x": x})


def input_names(network: Network) -> None:
    [node.name for node in network.get_inputs()]


@leakproof.may_fail
def run_wrong_type(network: Network, x: np.ndarray) -> None:
    network.run(None, {"x": x.astype("i8")})
