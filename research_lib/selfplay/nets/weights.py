"""Files of weights, in HandyRL's format: a bare state dict. Loading one never runs code."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from ..._support.archives import open_archive
from ..._support.files import atomic_write
from ..common import interruptible
from ..config import PathLike

Weights = dict[str, Tensor]
MAX_BYTES = 2**32
_DAMAGED = (
    "is damaged, or holds more than weights. Code is never loaded: "
    "save with torch.save(net.state_dict(), path)"
)


def copy_of(net: nn.Module) -> Weights:
    return {name: value.detach().to("cpu", copy=True) for name, value in net.state_dict().items()}


def save(content: Any, path: PathLike) -> None:
    with atomic_write(path) as file:
        torch.save(content, file)


@interruptible()
def load_tensors(path: PathLike) -> Any:
    with open_archive(path, MAX_BYTES, _DAMAGED) as file, warnings.catch_warnings(action="ignore"):
        return torch.load(file, map_location="cpu", weights_only=True)


def read(path: PathLike) -> Weights:
    content = load_tensors(path)
    for wrapper in "state_dict", "model_state_dict", "model":
        if isinstance(content, dict) and isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    if not isinstance(content, dict) or not all(isinstance(v, Tensor) for v in content.values()):
        raise ValueError(f"{path}: is not a state dict of tensors")
    if broken := [name for name, value in content.items() if not value.isfinite().all()]:
        raise ValueError(f"{path}: {broken[0]} holds NaN or infinity")
    return {str(name): value for name, value in content.items()}


def mismatches(net: nn.Module, weights: Weights) -> dict[str, list[str]]:
    """Empty if the weights are exactly those of this net."""
    own = net.state_dict()
    found = {
        "missing": [name for name in own if name not in weights],
        "unexpected": [name for name in weights if name not in own],
        "of another shape": [
            f"{name} ({list(weights[name].shape)}, not {list(value.shape)})"
            for name, value in own.items()
            if name in weights and weights[name].shape != value.shape
        ],
    }
    return {kind: names for kind, names in found.items() if names}


def describe(found: dict[str, list[str]], most: int | None = None) -> str:
    return "; ".join(
        f"{kind}: {', '.join(names[:most])}{', ...' if most and len(names) > most else ''}"
        for kind, names in found.items()
    )


def warm_start(net: nn.Module, path: str) -> dict[str, list[str]]:
    """Loads what fits, and gives the names of all that does not."""
    weights, own = read(path), net.state_dict()
    fitting = {k: v for k, v in weights.items() if k in own and own[k].shape == v.shape}
    found = mismatches(net, weights)
    if not fitting.keys() & dict(net.named_parameters()).keys():
        raise ValueError(f"{path}: no parameter fits the net. {describe(found, 3)}")
    net.load_state_dict(fitting, strict=False)
    return found
