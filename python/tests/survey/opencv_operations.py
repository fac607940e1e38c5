"""Ordinary operations of OpenCV."""

from pathlib import Path
from typing import Annotated, Literal, NewType

import cv2
import numpy as np

import leakproof

MODEL = str(Path(__file__).parents[3] / "models/mlp.onnx")
Frame = NewType("Frame", np.ndarray)
Encoded = NewType("Encoded", np.ndarray)


def frame(side: Annotated[int, range(16, 129)]) -> Frame:
    return np.random.default_rng(0).integers(0, 256, (side, side, 3), "u1")


def resize(image: Frame, side: Annotated[int, range(16, 129)]) -> Frame:
    return cv2.resize(image, (side, side))


def contours(image: Frame) -> None:
    edges = cv2.Canny(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 100, 200)
    cv2.findContours(edges, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)


def encode(image: Frame, form: Literal[".jpg", ".png"]) -> Encoded:
    return cv2.imencode(form, image)[1]


def decode(data: Encoded) -> Frame:
    return cv2.imdecode(data, cv2.IMREAD_COLOR)


def blob(image: Frame) -> None:
    cv2.dnn.blobFromImage(image, 1 / 255, (32, 32), swapRB=True)


def load() -> cv2.dnn.Net:
    return cv2.dnn.readNetFromONNX(MODEL)


def forward(net: cv2.dnn.Net, rows: Annotated[int, range(1, 65)]) -> None:
    net.setInput(np.ones((rows, 16), "f4"))
    net.forward()


@leakproof.may_fail
def convert_wrongly(image: Frame) -> None:
    cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


@leakproof.may_fail
def resize_wrongly(image: Frame) -> None:
    cv2.resize(image, "large")
