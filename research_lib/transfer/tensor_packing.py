"""How tensors go into a pickle, and the table of contents that is sent ahead of them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from . import tensors

Path = tuple[str, ...]
# A tensor's dtype and shape, the order of its axes, and its buffer's number unless it is in band
Entry = tuple[str, tuple[int, ...], tuple[int, ...], int | None]
# The block in each buffer that holds one, and the tensor at each path of the message
Contents = tuple[dict[int, tuple[Any, ...]], dict[Path, Entry]]


def state_of(obj: Any) -> Any:
    is_stateful = isinstance(obj, torch.nn.Module | torch.optim.Optimizer)
    return obj.state_dict() if is_stateful else obj


def children(obj: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(obj, Mapping):
        yield from obj.items()
    elif isinstance(obj, list | tuple):
        yield from enumerate(obj)


def walk(obj: Any, path: Path = (), above: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """The tensors, modules and optimisers in nested dicts and lists, and those in their states."""
    if isinstance(obj, torch.Tensor | torch.nn.Module | torch.optim.Optimizer):
        yield path, obj
    if id(obj) not in above:  # a list may hold itself
        for key, child in children(state_of(obj)):
            if not isinstance(child, int | float | str):
                yield from walk(child, (*path, repr(key)), (*above, id(obj)))


def entry(tensor: torch.Tensor, buffer: int | None = None) -> Entry:
    dtype, shape, _ = tensors.block_of(tensor)
    return dtype, shape, tensors.memory_order(tensor), buffer


class _Block:
    """One object for all the tensors with these elements, so that pickle sends them once."""

    def __init__(self, tensor: torch.Tensor, token_for: Callable[[Any], Any]) -> None:
        self._tensor = tensor  # keeps its address from being used again
        self.block = tuple(tensors.block_of(tensor))
        self.part = tensors.as_array(tensor.resolve_conj().resolve_neg())
        self._token_for = token_for

    def __reduce__(self) -> tuple[Any, ...]:
        return tensors.rebuild_block, (self.block, self._token_for(self.part))


class TensorPacker:
    """For one message."""

    def __init__(self, token_for: Callable[[Any], Any]) -> None:
        self._token_for = token_for
        self._blocks: dict[tuple[Any, ...], _Block] = {}

    def reduce(self, tensor: torch.Tensor) -> Any:
        if not tensors.is_plain(tensor):
            return NotImplemented
        order = tensors.memory_order(tensor)
        ordered = tensors.in_order(tensor, order)
        if (key := tensors.identity(ordered)) not in self._blocks:
            self._blocks[key] = _Block(ordered, self._token_for)
        kind = type(tensor) is torch.nn.Parameter, tensor.requires_grad, vars(tensor)
        return tensors.rebuild, (self._blocks[key], order, *kind)

    def contents(self, obj: Any, buffers: list[Any]) -> Contents:
        numbers = {id(part): number for number, part in enumerate(buffers)}
        found = {key: numbers.get(id(block.part)) for key, block in self._blocks.items()}
        blocks = {n: self._blocks[key].block for key, n in found.items() if n is not None}
        entries = {}
        for path, tensor in walk(obj):
            if tensors.is_plain(tensor):
                ordered = tensors.in_order(tensor, tensors.memory_order(tensor))
                entries[path] = entry(tensor, found.get(tensors.identity(ordered)))
        return blocks, entries
