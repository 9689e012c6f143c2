"""Receiving into tensors that exist: a model's, an optimiser's, or those in a dict or a list."""

from typing import Any

import torch

from . import tensors
from .tensor_packing import Contents, Entry, Path, children, holds_tensors, state_of, walk


def entries_of(obj: Any) -> dict[Path, Entry]:
    """For a small message, which has no table of contents."""
    found = {path: tensor for path, tensor in walk(obj).items() if tensors.is_plain(tensor)}
    return {path: (*tensors.block_of(tensor)[:2], (), None) for path, tensor in found.items()}


class Target:
    """An `out`, looked through once. It is false if it has no place for a tensor."""

    def __init__(self, out: Any) -> None:
        self.out, self._found = out, walk(out)
        self._own = {path: each for path, each in self._found.items() if tensors.is_plain(each)}

    def __bool__(self) -> bool:
        return bool(self._found)

    def misfit(self, sent: dict[Path, Entry]) -> str:
        """Why the tensors that were sent cannot go in, or "" if they can."""
        for path in self._own | sent:
            if path in self._own and path in sent:
                if not (fault := _fault(self._own[path], sent[path])):
                    continue
                return f"out{_name(path)} {fault}"
            # An optimiser makes its state at its first step, so it may have none yet.
            at = next((k for k, key in enumerate(path) if self._is_state(path[:k], key)), None)
            if at is None:
                if path in sent:
                    return f"out has no tensor for the message{_name(path)}"
                return f"the message has no tensor for out{_name(path)}"
            groups = self._found[path[:at]].param_groups
            numbers = map(str, range(sum(len(group["params"]) for group in groups)))
            if path in sent and not set(path[at + 1 : at + 2]) & set(numbers):
                return f"out has no parameter for the message{_name(path)}"
        return ""

    def _is_state(self, owner: Path, key: str) -> bool:
        return key == "'state'" and isinstance(self._found.get(owner), torch.optim.Optimizer)

    def places(self, entries: dict[Path, Entry]) -> dict[int, torch.Tensor]:
        """The tensor into which each buffer's chunks can go."""
        places = {}
        for path, (_, _, order, buffer) in entries.items():
            own = self._own.get(path)
            if buffer is not None and own is not None and not (own.is_conj() or own.is_neg()):
                torch.autograd.graph.increment_version(own)  # so that autograd notices the change
                places[buffer] = tensors.in_order(own.detach() if own.requires_grad else own, order)
        return places


def _name(path: Path) -> str:
    return "".join(f"[{key}]" for key in path)


def _fault(tensor: torch.Tensor, sent: Entry) -> str:
    dtype, shape, _ = tensors.block_of(tensor)
    if (dtype, shape) != sent[:2]:
        return f"is {dtype} of shape {shape}, but the message has {sent[0]} of shape {sent[1]}"
    if tensor.is_inference() and not torch.is_inference_mode_enabled():
        return "was made in inference mode, so only there can it be written"
    steps = () if tensor.is_contiguous() else zip(shape, tensor.stride(), strict=True)
    is_expanded = any(length > 1 and not step for length, step in steps)
    return "is an expanded view, in which values share their memory" if is_expanded else ""


def destinations(contents: Contents, target: Target | None) -> dict[int, torch.Tensor]:
    """Where each block's chunks go: into the target if it has a place, or else fresh memory."""
    blocks, entries = contents
    places = target.places(entries) if target else {}
    fresh = {n: tensors.allocate(tensors.Block(*blocks[n])) for n in blocks if n not in places}
    return places | fresh


def fill(out: Any, received: Any) -> Any:
    """Puts all that was received into `out`. A tensor that arrived in place is not copied again."""
    if isinstance(out, torch.Tensor):
        (out.detach() if out.requires_grad else out).copy_(received.detach())
        return out
    if isinstance(out, torch.nn.Module | torch.optim.Optimizer):
        out.load_state_dict(state_of(received))
        return out
    if not holds_tensors(out):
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
