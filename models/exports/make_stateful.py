#!/usr/bin/env python3
"""Writes stateful.xml and stateful.bin: a decoder for OpenVINO that keeps its cache as state. Needs `numpy`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent
PRECISION = {"f32": "FP32", "i32": "I32", "i64": "I64"}
Shape = Sequence[int]
HEADS: Shape = (-1, 1, -1, 32)

layers: list[str] = []
edges: list[str] = []
blob = bytearray()
random = np.random.default_rng(0)


class Output(NamedTuple):
    layer: int
    port: int
    shape: Shape


def port(index: int, shape: Shape, more: str = "") -> str:
    return f'<port id="{index}"{more}>' + "".join(f"<dim>{size}</dim>" for size in shape) + "</port>"


def layer(kind: str, opset: int, inputs: Sequence[Output], of: str, result: Shape, name: str = "", **data: object) -> Output:
    """`of` is the type of its one output, or empty if it has none."""
    index = len(layers)
    name = name or f"{kind}{index}"
    ins = "".join(port(at, it.shape) for at, it in enumerate(inputs))
    out = port(len(inputs), result, f' precision="{PRECISION[of]}" names="{name}"') if of else ""
    for at, it in enumerate(inputs):
        edges.append(f'<edge from-layer="{it.layer}" from-port="{it.port}" to-layer="{index}" to-port="{at}"/>')
    attributes = " ".join(f'{key}="{text}"' for key, text in data.items())
    head = f'<layer id="{index}" name="{name}" type="{kind}" version="opset{opset}">'
    layers.append(f"{head}<data {attributes}/><input>{ins}</input><output>{out}</output></layer>")
    return Output(index, len(inputs), result)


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


def main() -> None:
    ids, beams = parameter("input_ids", "i64", [-1, -1]), parameter("beam_idx", "i32", [-1])
    zero = constant("i64", np.array(0, "i8"))
    shape = layer("ShapeOf", 3, [ids], "i64", [2], output_type="i64")
    batch = layer("Gather", 8, [shape, whole(0), zero], "i64", [1], batch_dims=0)
    empty = layer("Concat", 1, [batch, whole(1, 0, 32)], "i64", [4], axis=0)

    def embed() -> Output:
        table = constant("f32", random.standard_normal((128, 32)).astype("f4"))
        rows = layer("Gather", 8, [table, ids, zero], "f32", [-1, -1, 32], batch_dims=0)
        return layer("Unsqueeze", 1, [rows, whole(1)], "f32", HEADS)

    def cached(name: str) -> Output:
        start = layer("Broadcast", 3, [constant("f32", np.array(0, "f4")), empty], "f32", [-1, 1, 0, 32], mode="numpy")
        past = layer("ReadValue", 6, [start], "f32", HEADS, variable_id=name, variable_type="f32", variable_shape=dims(HEADS))
        past = layer("Gather", 8, [past, beams, zero], "f32", HEADS, batch_dims=0)
        both = layer("Concat", 1, [past, embed()], "f32", HEADS, axis=2)
        layer("Assign", 6, [both], "f32", HEADS, variable_id=name)
        return both

    inputs = [embed(), cached("key"), cached("value")]
    layer("Result", 1, [layer("ScaledDotProductAttention", 13, inputs, "f32", HEADS, "logits", causal="true")], "", [])
    start = '<?xml version="1.0"?>\n<net name="m" version="11"><layers>'
    (HERE / "stateful.xml").write_text("\n".join([start, *layers, "</layers><edges>", *edges, "</edges></net>\n"]))
    (HERE / "stateful.bin").write_bytes(blob)


if __name__ == "__main__":
    main()
