"""Receiving into tensors that exist: a model's, an optimiser's, or those in a dict or a list."""

from typing import Any

import torch

from . import tensors
from .tensor_packing import Contents, Entry, Path, children, entry, state_of, walk


def _tensors_in(obj: Any) -> dict[Path, torch.Tensor]:
    return {path: tensor for path, tensor in walk(obj) if tensors.is_plain(tensor)}


def is_target(out: Any) -> bool:
    return any(walk(out))


def entries_of(obj: Any) -> dict[Path, Entry]:
    return {path: entry(tensor) for path, tensor in _tensors_in(obj).items()}


def misfit(out: Any, sent: dict[Path, Entry]) -> str:
    """Why the tensors that were sent cannot go into `out`, or "" if they can."""
    found = dict(walk(out))
    own = {path: tensor for path, tensor in found.items() if tensors.is_plain(tensor)}
    # An optimiser makes its state at its first step, so it may have none yet.
    optimizers = (path for path, each in found.items() if isinstance(each, torch.optim.Optimizer))
    growing = [(*path, repr("state")) for path in optimizers]
    for path in own | sent:
        name = "".join(f"[{key}]" for key in path)
        if path in own and path in sent:
            dtype, shape, _ = tensors.block_of(own[path])
            if (dtype, shape) != sent[path][:2]:
                given = "{} of shape {}".format(*sent[path])
                return f"out{name} is {dtype} of shape {shape}, but the message has {given}"
            if any(n > 1 and not step for n, step in zip(shape, own[path].stride(), strict=True)):
                return f"out{name} is an expanded view, in which values share their memory"
        elif not any(path[: len(start)] == start for start in growing):
            missing = f"the message has no tensor for out{name}"
            return missing if path in own else f"out has no tensor for the message{name}"
    return ""


def destinations(contents: Contents, out: Any) -> dict[int, torch.Tensor]:
    """Where each block's chunks go: into `out` if it has a place for them, or else fresh memory."""
    blocks, entries = contents
    own, places = _tensors_in(out), {}
    for path, (_, _, order, buffer) in entries.items():
        tensor = own.get(path)
        if buffer is not None and tensor is not None and not (tensor.is_conj() or tensor.is_neg()):
            torch.autograd.graph.increment_version(tensor)  # so that autograd notices the change
            places[buffer] = tensors.in_order(tensor, order)
    fresh = {n: tensors.allocate(tensors.Block(*blocks[n])) for n in blocks if n not in places}
    return places | fresh


def fill(out: Any, received: Any) -> Any:
    """Puts all that was received into `out`. A tensor that arrived in place is not copied again."""
    if isinstance(out, torch.Tensor):
        with torch.no_grad():
            return out.copy_(received)
    if isinstance(out, torch.nn.Module | torch.optim.Optimizer):
        out.load_state_dict(state_of(received))
        return out
    if not is_target(out):
        return received
    own = dict(children(out))
    filled = {key: fill(own.get(key), value) for key, value in children(state_of(received))}
    if isinstance(out, dict):
        out.update(filled)
    elif isinstance(out, list):
        out[:] = filled.values()
    elif any(value is not own.get(key) for key, value in filled.items()):
        return tuple(filled.values())
    return out
