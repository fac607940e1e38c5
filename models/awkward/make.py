#!/usr/bin/env python3
"""Writes the models in this folder, which have the habits of real exports, and their data.

Needs `onnx` and `onnxruntime==1.23.2`.

`make.py DIR` instead writes 6,000 requests for reshape.onnx to DIR, each of a new shape.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

HERE = Path(__file__).parent
FLOAT, INT64, BFLOAT16 = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BFLOAT16
node, value = helper.make_node, helper.make_tensor_value_info


def ramp(*shape: int) -> np.ndarray:
    """Values in [-0.5, 0.5] from integer arithmetic, so that every machine writes the same bytes."""
    return ((np.arange(np.prod(shape)) * 37 % 65 - 32) / 64).astype("f4").reshape(shape)


def weights(name: str, *shape: int) -> TensorProto:
    return numpy_helper.from_array(ramp(*shape), name)


def model(
    nodes: Sequence[NodeProto],
    inputs: Sequence[ValueInfoProto],
    outputs: Sequence[ValueInfoProto],
    constants: Sequence[TensorProto] = (),
) -> ModelProto:
    graph = helper.make_graph(nodes, "main", inputs, outputs, constants)
    versions = {"": 16, **{it.domain: 1 for it in nodes if it.domain}}
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(*it) for it in versions.items()], ir_version=8)


def place(name: str) -> Path:
    (HERE / name).parent.mkdir(parents=True, exist_ok=True)
    return HERE / name


def dense(rows: int | str | None) -> ModelProto:
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("Relu", ["a"], ["b"]), node("MatMul", ["b", "w2"], ["y"])]
    x, y = value("x", FLOAT, [rows, 4]), value("y", FLOAT, [rows, 2])
    return model(nodes, [x], [y], [weights("w", 4, 8), weights("w2", 8, 2)])


def decoder() -> ModelProto:
    """One attention head with a cache, under the names that Hugging Face's exporter gives."""
    total = "past_sequence_length + sequence_length"
    return model(
        [
            node("Gather", ["table", "input_ids"], ["new"]),
            node("Concat", ["past_key_values.0.key", "new"], ["present.0.key"], axis=1),
            node("Concat", ["past_key_values.0.value", "new"], ["present.0.value"], axis=1),
            # Pooling the queries keeps the cost linear in the lengths.
            node("ReduceMean", ["new"], ["query"], axes=[1]),
            node("Transpose", ["present.0.key"], ["keys"], perm=[0, 2, 1]),
            node("MatMul", ["query", "keys"], ["scores"]),
            node("Cast", ["attention_mask"], ["mask"], to=FLOAT),
            # Without the Reshape, a mask of length 1 would be broadcast and accepted.
            node("Shape", ["scores"], ["shape"]),
            node("Reshape", ["mask", "shape"], ["fitted"]),
            node("Mul", ["scores", "fitted"], ["masked"]),
            node("Softmax", ["masked"], ["attention"]),
            node("MatMul", ["attention", "present.0.value"], ["hidden"]),
        ],
        [
            value("input_ids", INT64, [1, "sequence_length"]),
            value("attention_mask", INT64, [1, total]),
            value("past_key_values.0.key", FLOAT, [1, "past_sequence_length", 4]),
            value("past_key_values.0.value", FLOAT, [1, "past_sequence_length", 4]),
        ],
        [
            value("hidden", FLOAT, [1, 1, 4]),
            value("present.0.key", FLOAT, [1, total, 4]),
            value("present.0.value", FLOAT, [1, total, 4]),
        ],
        [weights("table", 16, 4)],
    )


def lookup() -> ModelProto:
    inputs = [value("table", FLOAT, [5, 3]), value("rows", INT64, [2])]
    return model([node("Gather", ["table", "rows"], ["y"])], inputs, [value("y", FLOAT, [2, 3])])


def unknown_rank() -> ModelProto:
    nodes = [node("Tanh", ["x"], ["a"]), node("Exp", ["x"], ["b"]), node("Mul", ["a", "b"], ["y"])]
    return model(nodes, [value("x", FLOAT, None)], [value("y", FLOAT, None)])


def bfloat16_output() -> ModelProto:
    nodes = [node("Relu", ["x"], ["a"]), node("Cast", ["a"], ["y"], to=BFLOAT16)]
    return model(nodes, [value("x", FLOAT, [2, 4])], [value("y", BFLOAT16, [2, 4])])


def reshape() -> ModelProto:
    """It runs only if `shape` is [n / 2, 2], which the signature cannot say."""
    return model(
        [node("Reshape", ["values", "shape"], ["a"]), node("MatMul", ["a", "w"], ["b"]), node("Tanh", ["b"], ["y"])],
        [value("values", FLOAT, ["n"]), value("shape", INT64, [2])],
        [value("y", FLOAT, ["rows", 3])],
        [weights("w", 2, 3)],
    )


def maps() -> ModelProto:
    """Begins as a scikit-learn pipeline with DictVectorizer does, once for each type of key."""
    number = helper.make_tensor_type_proto(FLOAT, [1])
    nodes = [
        node("DictVectorizer", ["by_name"], ["a"], domain="ai.onnx.ml", string_vocabulary=["age", "1"]),
        node("DictVectorizer", ["by_number"], ["b"], domain="ai.onnx.ml", int64_vocabulary=[0, 7]),
        node("Add", ["a", "b"], ["y"]),
    ]
    keys = {"by_name": TensorProto.STRING, "by_number": INT64}
    inputs = [helper.make_value_info(name, helper.make_map_type_proto(key, number)) for name, key in keys.items()]
    return model(nodes, inputs, [value("y", FLOAT, [1, 2])])


def sequences() -> ModelProto:
    """The items of `rows` must have two axes, and the model does not say so."""
    nodes = [
        node("ConcatFromSequence", ["rows"], ["a"], axis=1),
        node("ReduceSum", ["a"], ["y"], keepdims=0),
        node("SequenceLength", ["words"], ["count"]),
    ]
    rows = helper.make_tensor_sequence_value_info("rows", FLOAT, None)
    words = helper.make_tensor_sequence_value_info("words", TensorProto.STRING, [2])
    return model(nodes, [rows, words], [value("y", FLOAT, []), value("count", INT64, [])])


def optional() -> ModelProto:
    """`bias` is optional, and `scale` has a default."""
    y = value("y", FLOAT, ["n", 2])
    nodes = [node("OptionalGetElement", ["bias"], ["b"]), node("Add", ["scaled", "b"], ["sum"])]
    with_bias = helper.make_graph(nodes, "with", [], [value("sum", FLOAT, ["n", 2])])
    without = helper.make_graph([node("Neg", ["scaled"], ["neg"])], "without", [], [value("neg", FLOAT, ["n", 2])])
    nodes = [
        node("Mul", ["x", "scale"], ["scaled"]),
        node("OptionalHasElement", ["bias"], ["has"]),
        node("If", ["has"], ["y"], then_branch=with_bias, else_branch=without),
    ]
    bias = helper.make_value_info("bias", helper.make_optional_type_proto(helper.make_tensor_type_proto(FLOAT, [2])))
    return model(nodes, [bias, value("x", FLOAT, ["n", 2]), value("scale", FLOAT, ["k"])], [y], [weights("scale", 2)])


def write_optional_requests(folder: Path) -> None:
    """Only a runtime that is given the `scale` of `wrong.npz` fails on it."""
    (folder / "good").mkdir(parents=True, exist_ok=True)
    np.savez(folder / "good/plain.npz", x=ramp(1, 2))
    np.savez(folder / "good/bias.npz", x=ramp(2, 2), bias=ramp(2))
    np.savez(folder / "good/scale.npz", x=ramp(3, 2), scale=ramp(2))
    np.savez(folder / "wrong.npz", x=ramp(3, 2), scale=ramp(5))


def write_requests(folder: Path, sizes: Sequence[int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index, rows in enumerate(sizes):
        save = np.savez_compressed if index % 2 else np.savez
        save(folder / f"{index}.npz", shape=np.array([rows, 2], "i8"), values=ramp(rows * 2))


def write_bad_requests(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    shape, values = np.array([1, 2], "i8"), ramp(2)
    np.savez(folder / "pickled.npz", shape=shape, values=np.array([{"a": 1}], object))
    np.savez_compressed(folder / "missing.npz", values=values)
    np.savez(folder / "doubles.npz", shape=shape, values=values.astype("f8"))
    np.savez(folder / "unnamed.npz", values, shape)


def write_ort(source: ModelProto, path: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.add_session_config_entry("session.save_model_format", "ORT")
    onnxruntime.InferenceSession(source.SerializeToString(), options)


def main() -> None:
    models = {
        "axis_unnamed": dense(None),
        "axis_minus_one": dense(-1),
        "axis_question_mark": dense("?"),
        "decoder": decoder(),
        "named_data/lookup": lookup(),
        "unknown_rank": unknown_rank(),
        "bfloat16_output": bfloat16_output(),
        "reshape": reshape(),
        "containers/maps": maps(),
        "containers/sequences": sequences(),
        "containers/optional": optional(),
        "mixed_axes/batch": dense("batch"),
        "mixed_axes/fixed": dense(3),
        "mixed_formats/fixed": dense(3),
    }
    for name, made in models.items():
        onnx.save(made, place(f"{name}.onnx"))
    for index, (name, array) in enumerate({"rows": np.array([4, 0], "i8"), "table": ramp(5, 3)}.items()):
        onnx.save_tensor(numpy_helper.from_array(array, name), place(f"named_data/test_data_set_0/input_{index}.pb"))
    write_requests(HERE / "reshape_requests", [3, 1, 12, 7])
    write_bad_requests(HERE / "bad_requests")
    write_optional_requests(HERE / "optional_requests")
    write_ort(dense("batch"), place("mixed_formats/batch.ort"))


if __name__ == "__main__":
    if sys.argv[1:]:
        write_requests(Path(sys.argv[1]), range(1, 6001))
    else:
        main()
