"""Writes a model of about 50 MB to the given path: dense layers whose weights differ in size."""

import sys
from itertools import pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(1)
widths = [32, *map(int, random.integers(256, 832, 44)), 4]
weights = [
    numpy_helper.from_array(random.normal(0, 0.05, shape).astype(np.float32), f"weight{layer}")
    for layer, shape in enumerate(pairwise(widths))
]
nodes = [helper.make_node("MatMul", [f"x{layer}", it.name], [f"x{layer + 1}"]) for layer, it in enumerate(weights)]
first, last = ([helper.make_tensor_value_info(f"x{at}", TensorProto.FLOAT, [1, widths[at]])] for at in (0, len(weights)))
graph = helper.make_graph(nodes, "stack", first, last, weights)
onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), sys.argv[1])
