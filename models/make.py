#!/usr/bin/env python3
"""Writes the ONNX models in this folder. Needs the `onnx` package."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

HERE = Path(__file__).parent
FLOAT, INT64, STRING = TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING
node, value = helper.make_node, helper.make_tensor_value_info
rng = np.random.default_rng(0)


def weights(name: str, *shape: int) -> TensorProto:
    return numpy_helper.from_array(rng.standard_normal(shape).astype("f4") * 0.1, name)


def save(
    name: str,
    nodes: Sequence[NodeProto],
    inputs: Sequence[ValueInfoProto],
    outputs: Sequence[ValueInfoProto],
    constants: Sequence[TensorProto] = (),
    domains: Sequence[str] = (),
) -> None:
    graph = helper.make_graph(nodes, name, inputs, outputs, list(constants))
    opsets = [helper.make_opsetid("", 13)] + [helper.make_opsetid(d, 1) for d in domains]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), HERE / f"{name}.onnx")


save(
    "mlp",
    [node("MatMul", ["x", "w"], ["a"]), node("Relu", ["a"], ["b"]), node("MatMul", ["b", "w2"], ["y"])],
    [value("x", FLOAT, ["n", 16])],
    [value("y", FLOAT, ["n", 16])],
    [weights("w", 16, 64), weights("w2", 64, 16)],
)
save(
    "topk",
    [node("TopK", ["x", "k"], ["y", "i"])],
    [value("x", FLOAT, ["n", 8]), value("k", INT64, [1])],
    [value("y", FLOAT, None), value("i", INT64, None)],
)
save(
    "strings",
    [node("Concat", ["x", "x"], ["y"], axis=0)],
    [value("x", STRING, ["n"])],
    [value("y", STRING, None)],
)
save(
    "custom_op",
    [node("Foo", ["x"], ["y"], domain="my")],
    [value("x", FLOAT, ["n", 16])],
    [value("y", FLOAT, ["n", 16])],
    domains=["my"],
)
