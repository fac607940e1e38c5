#!/usr/bin/env python3
"""Compiles two small Relax modules, f32[n, 16] to f32[n, 16], into the given folder. Needs `apache-tvm`."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tvm
from tvm import relax

# The pool rounds sizes up to pages. With rows of one page, each n has a size of its own.
rng = np.random.default_rng(0)
first, second = (relax.const(rng.standard_normal(shape).astype("f4")) for shape in ((16, 1024), (1024, 16)))


def compile_module(name: str, body: Callable[[Any], Any]) -> None:
    x = relax.Var("x", relax.TensorType([tvm.tirx.Var("n", "int64"), 16], "float32"))
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        builder.emit_func_output(body(x))
    with tvm.target.Target("llvm"):
        module = relax.backend.DispatchSortScan()(builder.get())
    tvm.compile(module, "llvm").export_library(f"{sys.argv[1]}/{name}")


compile_module("sort.so", relax.op.sort)
compile_module("mlp.so", lambda x: relax.op.matmul(relax.op.nn.relu(relax.op.matmul(x, first)), second))
