"""Ordinary operations of ONNX Runtime."""

import os
from pathlib import Path
from typing import Annotated, NewType

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

import leakproof

MODEL = (Path(__file__).parents[3] / "models/mlp.onnx").read_bytes()
Outputs = NewType("Outputs", list)

ort.set_default_logger_severity(4)


def load(has_arena: bool) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.enable_cpu_mem_arena = has_arena
    return ort.InferenceSession(MODEL, options, ["CPUExecutionProvider"])


def ones(rows: Annotated[int, range(1, 65)]) -> np.ndarray:
    return np.ones((rows, 16), "f4")


def value(x: np.ndarray) -> ort.OrtValue:
    return ort.OrtValue.ortvalue_from_numpy(x)


def to_numpy(x: ort.OrtValue) -> None:
    x.numpy()


def run(session: ort.InferenceSession, x: np.ndarray) -> Outputs:
    return session.run(None, {"x": x})


def run_with_values(session: ort.InferenceSession, x: ort.OrtValue) -> Outputs:
    return session.run_with_ort_values(None, {"x": x})


def run_with_binding(session: ort.InferenceSession, x: np.ndarray) -> Outputs:
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output(session.get_outputs()[0].name)
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


def describe(session: ort.InferenceSession) -> None:
    [(node.name, node.shape, node.type) for node in session.get_inputs()]
    dict(session.get_modelmeta().custom_metadata_map)


@leakproof.may_fail
def run_wrong_type(session: ort.InferenceSession, x: np.ndarray) -> None:
    session.run(None, {"x": x.astype("i8")})


@leakproof.may_fail
def load_damaged() -> None:
    ort.InferenceSession(MODEL[:100])
