#!/usr/bin/env python3
"""Writes two models beside this file. Needs `ai-edge-litert`.

dense.tflite is y = tanh(x w), where x is f32[n, 4]. signatures.tflite has that as `encode`, and has
`decode`, which looks up rows of w.
"""

from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def filled(kind: Any, **fields: object) -> Any:
    table = kind()
    vars(table).update(fields)
    return table


def activation(name: str, width: int) -> Any:
    """A tensor of shape [n, width], where n is 1 until it is resized. Like older converters, it sets no `hasRank`."""
    return filled(schema.TensorT, name=name, shape=[1, width], shapeSignature=[-1, width])


# Integer arithmetic, so that every machine writes the same bytes.
ramp = ((np.arange(8) * 37 % 65 - 32) / 64).astype("f4")
weights = filled(schema.TensorT, name="w", shape=[2, 4], buffer=1)
dense = filled(
    schema.OperatorT, opcodeIndex=0, inputs=[0, 1, -1], outputs=[2],
    builtinOptionsType=schema.BuiltinOptions.FullyConnectedOptions, builtinOptions=schema.FullyConnectedOptionsT(),
)
graph = filled(
    schema.SubGraphT, name="main", inputs=[0], outputs=[3],
    tensors=[activation("x", 4), weights, activation("a", 2), activation("y", 2)],
    operators=[dense, filled(schema.OperatorT, opcodeIndex=1, inputs=[2], outputs=[3])],
)
ids = filled(schema.TensorT, name="ids", type=schema.TensorType.INT32, shape=[1], shapeSignature=[-1])
gather = filled(
    schema.OperatorT, opcodeIndex=2, inputs=[1, 0], outputs=[2],
    builtinOptionsType=schema.BuiltinOptions.GatherOptions, builtinOptions=schema.GatherOptionsT(),
)
lookup = filled(
    schema.SubGraphT, name="lookup", inputs=[0], outputs=[2], tensors=[ids, weights, activation("rows", 4)],
    operators=[gather],
)


def signature(key: str, index: int, of: Any) -> Any:
    def named(tensors: list[int]) -> list[Any]:
        return [filled(schema.TensorMapT, name=of.tensors[it].name, tensorIndex=it) for it in tensors]

    return filled(
        schema.SignatureDefT, signatureKey=key, subgraphIndex=index, inputs=named(of.inputs), outputs=named(of.outputs)
    )


def save(name: str, kinds: list[int], **fields: object) -> None:
    model = filled(
        schema.ModelT, version=3, **fields,
        operatorCodes=[filled(schema.OperatorCodeT, builtinCode=kind, deprecatedBuiltinCode=kind) for kind in kinds],
        buffers=[schema.BufferT(), filled(schema.BufferT, data=ramp.view("u1"))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    Path(__file__).with_name(name).write_bytes(builder.Output())


operators = [schema.BuiltinOperator.FULLY_CONNECTED, schema.BuiltinOperator.TANH, schema.BuiltinOperator.GATHER]
save("dense.tflite", operators[:2], subgraphs=[graph])
both = [signature("encode", 0, graph), signature("decode", 1, lookup)]
save("signatures.tflite", operators, subgraphs=[graph, lookup], signatureDefs=both)
