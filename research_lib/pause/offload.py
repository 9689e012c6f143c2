"""Frees a GPU of PyTorch's work and memory. Importing it loads PyTorch."""

import gc
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import torch

Things = Callable[[], Iterable[Any]]  # gives the modules, optimisers and tensors, at each pause


def callbacks(things: Things, is_checked: bool = True) -> dict[str, Callable[[], None]]:
    """A gate's keywords. If checked, nothing moves in a job that remembers addresses."""
    mover = Mover(partial(_unless_addresses_are_kept, things) if is_checked else things)
    return {"drain": drain, "on_pause": mover.move_out, "on_resume": mover.move_back}


def everything_in_this_process() -> list[Any]:
    return _instances(torch.nn.Module, torch.optim.Optimizer)


def is_capturing() -> bool:
    """Whether a CUDA graph is being recorded, which a wait for the GPU would spoil."""
    in_use = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    return in_use and torch.cuda.is_current_stream_capturing()


def _instances(*kinds: type) -> list[Any]:
    # Not isinstance, which wakes lazy modules and dead proxies by asking for their `__class__`.
    return [thing for thing in gc.get_objects() if issubclass(type(thing), kinds)]


def _unless_addresses_are_kept(things: Things) -> list[Any]:
    found = list(things())
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    if found and (is_distributed or _instances(torch.cuda.CUDAGraph)):
        cause = "torch.distributed and CUDA graphs remember addresses"
        warnings.warn(f"{cause}, so a pause frees only PyTorch's cache", stacklevel=1)
        return []
    return found


def drain() -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        # Touching a card that the job does not use would take memory on it.
        for card in range(torch.cuda.device_count()):
            if torch.cuda.memory_reserved(card):
                torch.cuda.synchronize(card)
    if _uses_mps():
        torch.mps.synchronize()


class Mover:
    """Swaps the memory under tensors, so that every reference to them stays good."""

    def __init__(self, things: Things) -> None:
        self._things = things
        self._away: list[tuple[list[torch.Tensor], torch.device]] = []

    def move_out(self) -> None:
        groups: dict[object, list[torch.Tensor]] = {}
        for tensor in {id(tensor): tensor for tensor in _tensors(self._things())}.values():
            if _is_on_a_gpu(tensor):
                memory = tensor.untyped_storage().data_ptr() if _is_plain(tensor) else 0
                groups.setdefault((tensor.device, memory or id(tensor)), []).append(tensor)
        for group in groups.values():
            self._away.append((group, group[0].device))
            _move(group, torch.device("cpu"))
        torch.cuda.empty_cache()  # does nothing unless CUDA is in use
        if _uses_mps():
            torch.mps.empty_cache()

    def move_back(self) -> None:
        while self._away:  # if memory runs out, the next call goes on from here
            _move(*self._away[-1])
            self._away.pop()


def _move(group: list[torch.Tensor], device: torch.device) -> None:
    """Tensors that share memory, as an RNN's weights do, still share it afterwards."""
    if not _is_plain(group[0]):
        group[0].data = group[0].data.to(device, copy=True)
        return
    old = torch.empty(0, dtype=torch.uint8, device=group[0].device)
    memory = old.set_(group[0].untyped_storage()).to(device, copy=True).untyped_storage()
    for tensor in group:
        view = torch.empty(0, dtype=tensor.dtype, device=device)
        tensor.data = view.set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())


def _tensors(thing: Any) -> Iterator[torch.Tensor]:
    if isinstance(thing, torch.Tensor):
        if not torch.nn.parameter.is_lazy(thing):
            yield thing
            if thing.is_leaf and thing.grad is not None:
                yield thing.grad
    elif isinstance(thing, torch.nn.Module):
        yield from _tensors([*thing.parameters(), *thing.buffers()])
    elif isinstance(thing, torch.optim.Optimizer):
        yield from _tensors([thing.param_groups, thing.state])
    elif isinstance(thing, Mapping | list | tuple):
        for part in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _tensors(part)


def _is_on_a_gpu(tensor: torch.Tensor) -> bool:
    return tensor.device.type not in ("cpu", "meta")


def _is_plain(tensor: torch.Tensor) -> bool:
    """Whether its storage, offset, shape and strides describe it in full."""
    is_dense = tensor.layout == torch.strided and not tensor.is_quantized
    is_lazy_view = tensor.is_conj() or tensor.is_neg()
    return is_dense and not is_lazy_view and type(tensor) in (torch.Tensor, torch.nn.Parameter)


def _uses_mps() -> bool:
    return torch.backends.mps.is_available() and torch.mps.driver_allocated_memory() > 0
