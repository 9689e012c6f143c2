"""The default nets, and calling any net as HandyRL does: `net(x, hidden)` gives a dict."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ..._support.lazy import lazy_names
from ..common import nested

CPU = torch.device("cpu")
NetSource = nn.Module | Callable[[], nn.Module] | None
HEADS = ("value", "return")
"""The optional outputs. `value` predicts the outcome, and `return` the rewards to come."""
_ILLEGAL = -1e9
_MOST_CELLS = 400

if not TYPE_CHECKING:  # nets that were pickled whole by the first release look for these here
    _MOVED = dict.fromkeys(["TorusNet", "_TorusLayer"], "..games.geese.net")
    __getattr__, _ = lazy_names(__name__, _MOVED, "selfplay", [])


class Perceptron(nn.Module):
    bounded = True
    """Whether its value stays between −1 and 1."""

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
        return {"policy": x[:, :-1], "value": x[:, -1:].tanh() if self.bounded else x[:, -1:]}


class BoardNet(nn.Module):
    """For observations of [plane, row, column]. It halves a large picture until it is small."""

    def __init__(
        self, shape: Sequence[int], actions: int, width: int = 16, blocks: int = 3
    ) -> None:
        super().__init__()
        planes, rows, columns = shape
        self.stem = nn.ModuleList()
        while not self.stem or rows * columns > _MOST_CELLS:
            stride = 1 + (rows * columns > _MOST_CELLS)
            self.stem.append(nn.Conv2d(planes, width, 3, stride, padding=1))
            planes, rows, columns = width, -(-rows // stride), -(-columns // stride)
        self.blocks = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(blocks))
        self.narrow = nn.Conv2d(width, 8, 1)
        self.top = Perceptron(8 * rows * columns, [128], actions)

    def forward(self, x: Tensor, hidden: None = None) -> dict[str, Tensor]:
        x = x.contiguous(memory_format=torch.channels_last)
        for layer in self.stem:
            x = layer(x).relu_()
        for block in self.blocks:
            x = (block(x) + x).relu_()
        return self.top(self.narrow(x).relu_())


def net_for(shape: Sequence[int], actions: int, bounded: bool = True) -> nn.Module:
    """Convolutions for planes of at least 4 by 4, and a perceptron for anything else."""
    is_board = len(shape) == 3 and min(shape[1:]) >= 4
    board = BoardNet(shape, actions) if is_board else None
    top = board.top if board else Perceptron(math.prod(shape), (128, 128), actions)
    top.bounded = bounded
    return board or top


def as_tensors(arrays: Any, device: torch.device) -> Any:
    return nested.apply(lambda leaf: torch.as_tensor(leaf, device=device), arrays)


def first_hidden(net: nn.Module, count: int, device: torch.device) -> Any:
    """None, unless the net is recurrent."""
    make: Any = getattr(net, "init_hidden", None)
    hidden = as_tensors(make([count]), device) if make else None
    return nested.apply(lambda leaf: leaf.detach().clone(), hidden)


def by_name(outputs: Any) -> Any:
    """Until January 2021, HandyRL's nets returned a tuple."""
    if isinstance(outputs, tuple) and len(outputs) == 4:
        return dict(zip(("policy", "value", "return", "hidden"), outputs, strict=True))
    return outputs


def call(net: nn.Module, observations: Any, hidden: Any, scale: float | None) -> dict[str, Any]:
    """The net's outputs, with `value` and `return` as vectors."""
    outputs = net(observations if scale is None else observations.float().mul_(scale), hidden)
    outputs = by_name(outputs)
    if not isinstance(outputs, dict) or getattr(outputs.get("policy"), "ndim", 0) != 2:
        raise ValueError("a net must return a dict whose 'policy' has the shape [batch, actions]")
    if hidden is not None and outputs.get("hidden") is None:
        raise ValueError("a net with init_hidden must return 'hidden'")
    wanted = {"policy": outputs["policy"], "hidden": outputs.get("hidden")}
    for head in HEADS:
        if outputs.get(head) is not None:
            if outputs[head].numel() != len(outputs["policy"]):
                shape = list(outputs[head].shape)
                raise ValueError(f"a net's {head!r} must have the shape [batch, 1], not {shape}")
            wanted[head] = outputs[head].reshape(-1)
    return wanted


def log_policy(logits: Tensor, legal: Any) -> Tensor:
    return logits.masked_fill(~legal, _ILLEGAL).log_softmax(1)
