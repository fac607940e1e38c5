#!/usr/bin/env python3
"""`make_distilgpt2.py FILE` exports distilbert/distilgpt2 with its cache. Needs torch 2.13, transformers 4.46 and onnx."""

import sys

import torch
from transformers import AutoModelForCausalLM

PAST = [f"past_key_values.{layer}.{part}" for layer in range(6) for part in ("key", "value")]
PRESENT = [name.replace("past_key_values", "present") for name in PAST]
TOTAL = "past_sequence_length + sequence_length"


class WithCache(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")

    def forward(self, ids: torch.Tensor, *rest: torch.Tensor) -> tuple[torch.Tensor, ...]:
        *cache, mask, positions = rest
        past = tuple(zip(cache[::2], cache[1::2], strict=True))
        out = self.model(input_ids=ids, past_key_values=past, attention_mask=mask, position_ids=positions, use_cache=True)
        return (out.logits, *(tensor for layer in out.past_key_values for tensor in layer))


def main() -> None:
    axes = {name: {0: "batch_size", 1: "sequence_length"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {0: "batch_size", 1: TOTAL}
    axes |= {name: {0: "batch_size", 2: "past_sequence_length"} for name in PAST}
    axes |= {name: {0: "batch_size", 2: TOTAL} for name in PRESENT}
    ids = torch.ones(2, 8, dtype=torch.long)
    example = (ids, *(torch.randn(2, 12, 5, 64) for _ in PAST), torch.ones(2, 13, dtype=torch.long), ids.clone())
    names = {"input_names": ["input_ids", *PAST, "attention_mask", "position_ids"], "output_names": ["logits", *PRESENT]}
    torch.onnx.export(WithCache().eval(), example, sys.argv[1], opset_version=14, dynamo=False, dynamic_axes=axes, **names)


if __name__ == "__main__":
    main()
