"""PyTorch: a network that is only served. It is large enough to use every thread."""

from typing import Annotated, NewType

import torch

Images = NewType("Images", torch.Tensor)
Scores = NewType("Scores", torch.Tensor)


def load() -> torch.nn.Module:
    layers = [torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(16 * 30 * 30, 10)]
    return torch.nn.Sequential(*layers).eval()


def images(count: Annotated[int, range(1, 17)]) -> Images:
    return torch.rand(count, 3, 32, 32)


def predict(model: torch.nn.Module, x: Images) -> Scores:
    with torch.no_grad():
        return model(x)


def best(scores: Scores) -> None:
    scores.argmax(dim=1).tolist()
