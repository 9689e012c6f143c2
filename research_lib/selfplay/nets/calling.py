"""Calling any net as HandyRL does: `net(observations, hidden)` gives a dict of outputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..common import nested

NetSource = nn.Module | Callable[[], nn.Module] | None
HEADS = ("value", "return")
"""The optional outputs. `value` predicts the outcome, and `return` the rewards to come."""
_ILLEGAL = -1e9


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
