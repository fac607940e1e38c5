#!/usr/bin/env python3
"""Converts a Llama or a BERT model to GGUF: `to_gguf.py FOLDER OUT.gguf`. Needs `gguf`.

It knows only what SmolLM2 and all-MiniLM-L6-v2 need, and so does without PyTorch.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def tensors(path: Path) -> Iterator[tuple[str, Any]]:
    """The floating-point tensors of a safetensors file, as f32."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if entry.get("dtype") in ("F32", "BF16"):
            raw = data[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]]
            if entry["dtype"] == "BF16":
                raw = (np.frombuffer(raw, "<u2").astype("<u4") << 16).tobytes()
            yield name, np.frombuffer(raw, "<f4").reshape(entry["shape"])


def describe_llama(writer: Any, folder: Path, config: Any) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if index in special else kinds.NORMAL for index in range(len(vocabulary))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def describe_bert(writer: Any, folder: Path, config: Any) -> None:
    def piece(word: str) -> str:
        """llama.cpp marks the start of a word, where WordPiece marks the rest."""
        if word.startswith("[") and word.endswith("]"):
            return word
        return word[2:] if word.startswith("##") else "\u2581" + word

    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_token_list([piece(word) for word in (folder / "vocab.txt").read_text().rstrip("\n").split("\n")])


def convert(folder: Path, out: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    kind, blocks = config["model_type"], config["num_hidden_layers"]
    writer = gguf.GGUFWriter(out, kind)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(blocks)
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    {"llama": describe_llama, "bert": describe_bert}[kind](writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind.upper()], blocks)
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, weights in tensors(folder / "model.safetensors"):
        if name.startswith("pooler."):
            continue
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring rows of a head, where the source pairs its two halves.
            weights = weights.reshape(-1, 2, head // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        name = str(names.get_name(name, try_suffixes=(".weight", ".bias")))
        if weights.ndim == 2 and not name.startswith(("position_embd", "token_types")):
            q8 = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quantize(weights, q8), raw_dtype=q8)
        else:
            writer.add_tensor(name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
