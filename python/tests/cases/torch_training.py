"""PyTorch: a small network that is served, and a running total of its losses."""

from typing import Annotated, NewType

import torch

Batch = NewType("Batch", torch.Tensor)
Scores = NewType("Scores", torch.Tensor)


class Evaluation:
    def __init__(self) -> None:
        self.model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 4))
        self.total = torch.zeros(())


def start() -> Evaluation:
    return Evaluation()


def batch(rows: Annotated[int, range(1, 65)]) -> Batch:
    return torch.ones(rows, 16)


def predict(evaluation: Evaluation, x: Batch) -> Scores:
    with torch.no_grad():
        return evaluation.model(x)


def add_loss(evaluation: Evaluation, x: Batch) -> None:
    loss = evaluation.model(x).square().mean()
    evaluation.total = evaluation.total + loss
