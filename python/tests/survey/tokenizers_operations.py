"""Ordinary operations of tokenizers."""

import string
from typing import Annotated, NewType

from tokenizers import CompiledTokenizer, Encoding, Tokenizer, models, pre_tokenizers

import leakproof

Text = NewType("Text", str)

MERGES = [("t", "h"), ("th", "e"), ("i", "n"), ("e", "r")]
PIECES = ["?", *string.ascii_lowercase, *string.digits, *("".join(pair) for pair in MERGES)]


def build() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(PIECES)}, MERGES, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer


def copy(tokenizer: Tokenizer) -> Tokenizer:
    return Tokenizer.from_str(tokenizer.to_str())


def compile_it(tokenizer: Tokenizer) -> CompiledTokenizer:
    return tokenizer.compile()


def text(number: Annotated[int, range(1_000_000)]) -> Text:
    return f"the other line is number{number} in the file"


def encode(tokenizer: CompiledTokenizer, line: Text) -> Encoding:
    return tokenizer.encode(line)


def encode_batch(tokenizer: CompiledTokenizer, line: Text, count: Annotated[int, range(1, 17)]) -> None:
    tokenizer.encode_batch([line] * count)


def read(encoding: Encoding) -> None:
    list(zip(encoding.ids, encoding.attention_mask, strict=True))


def decode(tokenizer: CompiledTokenizer, encoding: Encoding) -> None:
    tokenizer.decode(encoding)


@leakproof.may_fail
def encode_wrong_type(tokenizer: CompiledTokenizer) -> None:
    tokenizer.encode(7)


@leakproof.may_fail
def load_damaged() -> None:
    Tokenizer.from_str("{")
