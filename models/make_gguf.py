#!/usr/bin/env python3
"""Writes llama.gguf beside this script: one Llama block, with made-up weights. Needs `gguf`.

`make_gguf.py FILE WIDTH` writes a wider one.
"""

import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np

FILE, WIDTH = (Path(sys.argv[1]), int(sys.argv[2])) if sys.argv[1:] else (Path(__file__).parent / "llama.gguf", 16)
# With a token for each byte, any text can be tokenized.
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]


def ramp(*shape: int) -> Any:
    """Values in [-0.5, 0.5] from integer arithmetic, so that every machine writes the same bytes."""
    return ((np.arange(np.prod(shape)) * 37 % 65 - 32) / 64).astype("f4").reshape(shape)


writer = gguf.GGUFWriter(FILE, "llama")
writer.add_context_length(8192)
writer.add_embedding_length(WIDTH)
writer.add_block_count(1)
writer.add_feed_forward_length(WIDTH)
writer.add_head_count(1)
writer.add_layer_norm_rms_eps(1e-5)
writer.add_tokenizer_model("llama")
writer.add_token_list(TOKENS)
writer.add_token_scores([0.0] * len(TOKENS))
writer.add_token_types([gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256)
writer.add_tensor("token_embd.weight", ramp(len(TOKENS), WIDTH))
for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
    writer.add_tensor(f"{name}.weight", np.ones(WIDTH, "f4"))
for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
    writer.add_tensor(f"blk.0.{name}.weight", ramp(WIDTH, WIDTH))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
