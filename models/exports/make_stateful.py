#!/usr/bin/env python3
"""Writes stateful.xml and stateful.bin: a decoder for OpenVINO that keeps its cache as state. Needs `numpy`."""

import numpy as np
from ir import Output, Shape, constant, dims, layer, parameter, save, whole

HEADS: Shape = (-1, 1, -1, 32)
random = np.random.default_rng(0)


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
    save("stateful", layer("ScaledDotProductAttention", 13, inputs, "f32", HEADS, "logits", causal="true"))


if __name__ == "__main__":
    main()
