"""The default net, and calling any net as HandyRL does: `net(x, hidden)` gives a dict."""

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

if not TYPE_CHECKING:  # nets that were pickled whole by the first release look for these here
    _MOVED = dict.fromkeys(["TorusNet", "_TorusLayer"], "..games.geese.net")
    __getattr__, _ = lazy_names(__name__, _MOVED, "selfplay", [])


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
