#!/usr/bin/env python3
"""Writes small ONNX models that stand for kinds of real exports. Needs `onnx`.

With `trees` it writes boosted_trees.onnx too, which needs lightgbm, scikit-learn and onnxmltools.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, helper, numpy_helper

HERE = Path(__file__).parent
FLOAT, INT64, BOOL, STRING = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL, TensorProto.STRING
node, value, constant = helper.make_node, helper.make_tensor_value_info, numpy_helper.from_array
IMAGE = value("x", FLOAT, ["batch", 3, "height", "width"])


def weights(random: np.random.Generator, name: str, *shape: int) -> TensorProto:
    return constant((random.standard_normal(shape) * 0.1).astype("f4"), name)


def halve(inputs: Sequence[str], output: str) -> onnx.NodeProto:
    return node("Conv", inputs, [output], strides=[2, 2], pads=[1] * 4)


def detector() -> GraphProto:
    """Its skip connections need sides that are multiples of 32."""
    random, x = np.random.default_rng(0), "x"
    nodes, constants = [], [constant(np.array([1, 1, 2, 2], "f4"), "twice")]
    for i in range(5):
        constants.append(weights(random, f"w{i}", 16, 16 if i else 3, 3, 3))
        nodes += [halve([x, f"w{i}"], f"c{i}"), node("Relu", [f"c{i}"], [f"r{i}"])]
        x = f"r{i}"
    for i in (3, 2, 1):
        nodes.append(node("Resize", [x, "", "twice"], [f"u{i}"], mode="nearest"))
        nodes.append(node("Add", [f"u{i}", f"r{i}"], [f"s{i}"]))
        x = f"s{i}"
    constants.append(weights(random, "head", 1, 16, 1, 1))
    nodes += [node("Conv", [x, "head"], ["o"]), node("Sigmoid", ["o"], ["y"])]
    return helper.make_graph(nodes, "detector", [IMAGE], [value("y", FLOAT, ["batch", 1, "h", "w"])], constants)


def text_line() -> GraphProto:
    """A recogniser of lines of text. Its height is free, but only about 48 runs."""
    random = np.random.default_rng(0)
    nodes = [
        halve(["x", "a"], "c1"),
        node("HardSwish", ["c1"], ["r1"]),
        halve(["r1", "b"], "c2"),
        node("HardSwish", ["c2"], ["r2"]),
        node("AveragePool", ["r2"], ["p"], kernel_shape=[12, 2], strides=[12, 2]),
        node("Squeeze", ["p", "two"], ["s"]),
        node("Transpose", ["s"], ["t"], perm=[0, 2, 1]),
        node("MatMul", ["t", "w"], ["m"]),
        node("Softmax", ["m"], ["y"], axis=2),
    ]
    shapes = {"a": (16, 3, 3, 3), "b": (32, 16, 3, 3), "w": (32, 40)}
    constants = [*(weights(random, name, *shape) for name, shape in shapes.items()), constant(np.array([2]), "two")]
    return helper.make_graph(nodes, "ocr", [IMAGE], [value("y", FLOAT, ["batch", "steps", 40])], constants)


def loop_trips() -> GraphProto:
    """A loop whose number of trips is an input, and which keeps 256 KB of each trip."""
    side = [256, 256]
    body = helper.make_graph(
        [node("Identity", ["go"], ["on"]), node("Tanh", ["state"], ["after"]), node("Neg", ["state"], ["each"])],
        "body",
        [value("i", INT64, []), value("go", BOOL, []), value("state", FLOAT, side)],
        [value("on", BOOL, []), value("after", FLOAT, side), value("each", FLOAT, side)],
    )
    nodes = [
        node("Loop", ["steps", "yes", "x"], ["last", "all"], body=body),
        node("ReduceMean", ["all"], ["y"], axes=[0], keepdims=0),
    ]
    inputs = [value("x", FLOAT, side), value("steps", INT64, [])]
    return helper.make_graph(nodes, "loop", inputs, [value("y", FLOAT, side)], [constant(np.array(True), "yes")])


def loop_strings() -> GraphProto:
    """A loop that gives its input of strings on each trip. ONNX Runtime 1.27.0 frees those twice."""
    body = helper.make_graph(
        [node("Identity", ["go"], ["on"]), node("Identity", ["text"], ["each"])],
        "body",
        [value("i", INT64, []), value("go", BOOL, [])],
        [value("on", BOOL, []), value("each", STRING, [2])],
    )
    nodes = [node("Loop", ["trips", "yes"], ["y"], body=body)]
    constants = [constant(np.array(3), "trips"), constant(np.array(True), "yes")]
    return helper.make_graph(nodes, "strings", [value("text", STRING, [2])], [value("y", STRING, [3, 2])], constants)


def boosted_trees() -> bytes:
    """A classifier whose output is a sequence of maps, with one for each row."""
    import lightgbm
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    x = np.random.default_rng(0).standard_normal((200, 6)).astype("f4")
    trees = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(x, (x[:, 0] > 0).astype(int))
    model = onnxmltools.convert_lightgbm(trees, initial_types=[("input", FloatTensorType([None, 6]))])
    return bytes(model.SerializeToString())


if __name__ == "__main__":
    for make in (detector, text_line, loop_trips, loop_strings):
        made = helper.make_model(make(), ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(made, HERE / f"{make.__name__}.onnx")
    if sys.argv[1:] == ["trees"]:
        (HERE / "boosted_trees.onnx").write_bytes(boosted_trees())
