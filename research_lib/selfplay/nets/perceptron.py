"""The default net."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class Perceptron(nn.Module):
    def __init__(self, inputs: int, widths: Sequence[int], actions: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([inputs, *widths]))
        self.heads = nn.Linear(widths[-1], actions + 1)
        with torch.no_grad():  # so that play starts out nearly uniform
            self.heads.weight *= 0.1
            self.heads.bias.zero_()

    def forward(self, x: Tensor, hidden: None = None) -> dict[str, Tensor]:
        x = x.flatten(1)
        for layer in self.layers:
            x = layer(x).relu_()
        x = self.heads(x)
        return {"policy": x[:, :-1], "value": x[:, -1:].tanh()}
