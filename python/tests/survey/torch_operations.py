"""Ordinary operations of PyTorch."""

import io
from typing import Annotated, NewType

import torch

import leakproof

Batch = NewType("Batch", torch.Tensor)
Scores = NewType("Scores", torch.Tensor)


def build() -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.LayerNorm(32), torch.nn.Linear(32, 4))


def batch(rows: Annotated[int, range(1, 65)]) -> Batch:
    return torch.randn(rows, 16)


def predict(model: torch.nn.Module, x: Batch) -> Scores:
    with torch.inference_mode():
        return model(x).softmax(1)


def backward(model: torch.nn.Module, x: Batch) -> None:
    model.zero_grad()
    model(x).square().mean().backward()


def through_numpy(x: Batch) -> Batch:
    return torch.from_numpy(x.numpy().copy())


def to_list(scores: Scores) -> None:
    scores.topk(2).indices.tolist()


def save_and_load(model: torch.nn.Module) -> None:
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    model.load_state_dict(torch.load(file))


@leakproof.may_fail
def predict_wrong_shape(model: torch.nn.Module, x: Batch) -> None:
    model(x[:, :3])
