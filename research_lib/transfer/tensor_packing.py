"""How tensors go into a pickle, and the table of contents that is sent ahead of them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from . import tensors

_KINDS = torch.Tensor, torch.nn.Module, torch.optim.Optimizer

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


def walk(obj: Any) -> dict[Path, Any]:
    """The tensors, modules and optimisers in nested dicts and lists, and those in their states."""
    found: dict[Path, Any] = {}

    def visit(each: Any, path: Path, above: tuple[int, ...]) -> None:
        if isinstance(each, _KINDS):
            found[path] = each
        if id(each) in above:  # a list may hold itself
            return
        for key, child in children(state_of(each)):
            if type(child) is torch.Tensor:
                found[*path, repr(key)] = child
            elif not isinstance(child, int | float | str):
                visit(child, (*path, repr(key)), (*above, id(each)))

    visit(obj, (), ())
    return found


def holds_tensors(obj: Any) -> bool:
    return isinstance(obj, _KINDS) or (isinstance(obj, Mapping | list | tuple) and bool(walk(obj)))


class _Block:
    """One object for all the tensors with these elements, so that pickle sends them once."""

    def __init__(self, tensor: torch.Tensor, block: Any, token_for: Callable[[Any], Any]) -> None:
        self._tensor = tensor  # keeps its address from being used again
        self.block, self._token_for = tuple(block), token_for
        is_lazy = tensor.is_conj() or tensor.is_neg()
        self.part = tensors.as_array(tensor.resolve_conj().resolve_neg() if is_lazy else tensor)

    def __reduce__(self) -> tuple[Any, ...]:
        return tensors.rebuild_block, (self.block, self._token_for(self.part))


class TensorPacker:
    """For one message."""

    def __init__(self, token_for: Callable[[Any], Any]) -> None:
        self._token_for = token_for
        self._blocks: dict[tuple[Any, ...], _Block] = {}
        # By id. The tensor is kept, so that no other gets that.
        self._seen: dict[int, tuple[torch.Tensor, tuple[int, ...], _Block]] = {}

    def reduce(self, tensor: torch.Tensor) -> Any:
        if not tensors.is_plain(tensor):
            return NotImplemented
        _, order, block = self._look_at(tensor)
        kind = type(tensor) is torch.nn.Parameter, tensor.requires_grad, vars(tensor) or None
        return tensors.rebuild, (block, order, *kind)

    def _look_at(self, tensor: torch.Tensor) -> tuple[torch.Tensor, tuple[int, ...], _Block]:
        order = tensors.memory_order(tensor)
        ordered = tensors.in_order(tensor, order)
        key = tensors.identity(ordered, block := tensors.block_of(ordered))
        if key not in self._blocks:
            self._blocks[key] = _Block(ordered, block, self._token_for)
        self._seen[id(tensor)] = seen = tensor, order, self._blocks[key]
        return seen

    def contents(self, obj: Any, buffers: list[Any]) -> Contents:
        numbers, entries = {id(part): number for number, part in enumerate(buffers)}, {}
        for path, tensor in walk(obj).items():
            if id(tensor) in self._seen or tensors.is_plain(tensor):  # a module's are made anew
                _, order, block = self._seen.get(id(tensor)) or self._look_at(tensor)
                shape = tuple(tensor.shape) if order else block.block[1]
                entries[path] = block.block[0], shape, order, numbers.get(id(block.part))
        blocks = (block for block in self._blocks.values() if id(block.part) in numbers)
        return {numbers[id(block.part)]: block.block for block in blocks}, entries
