#!/usr/bin/env python3
"""Writes tokenizer.xml and tokenizer.bin: byte-pair encoding, for the extension `openvino-tokenizers`. Needs `numpy`."""

from collections.abc import Sequence

import numpy as np
from ir import Output, add, constant, layer, parameter, save

LIST = ("i32", [-1])
MERGES = [("a", "b"), ("c", "d"), ("ab", "cd")]


def scalar(number: int) -> Output:
    return constant("i32", np.array(number, "i4"))


def packed(words: Sequence[str]) -> list[Output]:
    """Where each word begins and ends, and the bytes of all."""
    edges = np.cumsum([0, *map(len, words)], dtype="i4")
    return [constant("i32", edges[:-1]), constant("i32", edges[1:]), constant("u8", np.frombuffer("".join(words).encode(), "u1"))]


def main() -> None:
    texts = add("StringTensorUnpack", "opset15", [parameter("text", "string", [-1])], [LIST, LIST, ("u8", [-1])])
    shape = layer("ShapeOf", 3, texts[:1], "i32", [1], output_type="i32")
    count = layer("Gather", 8, [shape, scalar(0), scalar(0)], "i32", [], batch_dims=0)
    # Each row of the ragged input has one text.
    starts = layer("Range", 4, [scalar(0), count, scalar(1)], *LIST, output_type="i32")
    ends = layer("Add", 1, [starts, scalar(1)], *LIST, auto_broadcast="numpy")
    vocabulary = [*map(chr, range(32, 127)), *map("".join, MERGES)]
    tables = [it for words in (vocabulary, *zip(*MERGES)) for it in packed(words)]
    ids = add(
        "BPETokenizer", "extension", [starts, ends, *texts, *tables], [LIST] * 3, "ids", unk_token="", fuse_unk="false",
        suffix_indicator="", end_suffix="", byte_fallback="false", cache_capacity=100,
    )
    save("tokenizer", ids[2])


if __name__ == "__main__":
    main()
