"""Writes a model in OpenVINO's own format, a layer at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent
PRECISION = {"f32": "FP32", "i32": "I32", "i64": "I64", "u8": "U8", "string": "STRING"}
Shape = Sequence[int]

layers: list[str] = []
edges: list[str] = []
blob = bytearray()


class Output(NamedTuple):
    layer: int
    port: int
    shape: Shape


def port(index: int, shape: Shape, more: str = "") -> str:
    return f'<port id="{index}"{more}>' + "".join(f"<dim>{size}</dim>" for size in shape) + "</port>"


def add(
    kind: str, version: str, inputs: Sequence[Output], results: Sequence[tuple[str, Shape]], name: str = "", **data: object
) -> list[Output]:
    """Adds a layer. `results` has the type and the shape of each of its outputs."""
    index = len(layers)
    name = name or f"{kind}{index}"
    ins = "".join(port(at, it.shape) for at, it in enumerate(inputs))
    outs = "".join(
        port(len(inputs) + at, shape, f' precision="{PRECISION[of]}" names="{name}{at or ""}"')
        for at, (of, shape) in enumerate(results)
    )
    for at, it in enumerate(inputs):
        edges.append(f'<edge from-layer="{it.layer}" from-port="{it.port}" to-layer="{index}" to-port="{at}"/>')
    attributes = " ".join(f'{key}="{text}"' for key, text in data.items())
    head = f'<layer id="{index}" name="{name}" type="{kind}" version="{version}">'
    layers.append(f"{head}<data {attributes}/><input>{ins}</input><output>{outs}</output></layer>")
    return [Output(index, len(inputs) + at, shape) for at, (_, shape) in enumerate(results)]


def layer(kind: str, opset: int, inputs: Sequence[Output], of: str, result: Shape, name: str = "", **data: object) -> Output:
    """Adds a layer with one output, whose type is `of`."""
    return add(kind, f"opset{opset}", inputs, [(of, result)], name, **data)[0]


def dims(shape: Shape) -> str:
    return ",".join("?" if size < 0 else str(size) for size in shape)


def parameter(name: str, of: str, shape: Shape) -> Output:
    return layer("Parameter", 1, [], of, shape, name, shape=dims(shape), element_type=of)


def constant(of: str, array: np.ndarray) -> Output:
    offset = len(blob)
    blob.extend(array.tobytes())
    blob.extend(bytes(-len(blob) % 8))
    return layer("Const", 1, [], of, array.shape, element_type=of, shape=dims(array.shape), offset=offset, size=array.nbytes)


def whole(*numbers: int) -> Output:
    return constant("i64", np.array(numbers, "i8"))


def save(stem: str, *results: Output) -> None:
    for result in results:
        add("Result", "opset1", [result], [])
    start = '<?xml version="1.0"?>\n<net name="m" version="11"><layers>'
    (HERE / f"{stem}.xml").write_text("\n".join([start, *layers, "</layers><edges>", *edges, "</edges></net>\n"]))
    (HERE / f"{stem}.bin").write_bytes(blob)
