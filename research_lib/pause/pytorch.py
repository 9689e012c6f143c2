"""A gate's callbacks for PyTorch."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any


def _load_torch() -> Any:
    from .._support.extras import need  # here, so that a gate alone loads little

    return need("torch", extra="torch")


def torch_callbacks(*offload: Any) -> dict[str, Callable[[], None]]:
    """Use as `Gate(name, **torch_callbacks(model, optimizer))`.

    At a pause they wait for the GPU's queue and hand back PyTorch's cached memory. The modules,
    optimizers and tensors given here also move to main memory, and return on resuming. With none
    given, nothing moves. On a CPU they do nothing.
    """
    torch = _load_torch()
    for thing in offload:
        if not isinstance(thing, torch.nn.Module | torch.optim.Optimizer | torch.Tensor):
            raise ValueError(
                f"expected a module, an optimizer or a tensor, not {type(thing).__name__}"
            )
    mover = Mover(offload)
    return {"drain": mover.drain, "on_pause": mover.move_out, "on_resume": mover.move_back}


class Mover:
    """Swaps the memory under tensors, so that every reference to them stays good."""

    def __init__(self, things: Iterable[Any]) -> None:
        self._things = things
        self._away: list[tuple[list[Any], Any]] = []

    @property
    def _torch(self) -> Any:
        return _load_torch()  # not stored, since a module cannot be pickled

    def drain(self) -> None:
        cuda = self._torch.cuda
        if cuda.is_initialized():
            # Touching a card that the job does not use would take memory on it.
            for card in range(cuda.device_count()):
                if cuda.memory_reserved(card):
                    cuda.synchronize(card)
        if self._uses_mps():
            self._torch.mps.synchronize()

    def move_out(self) -> None:
        groups: dict[object, list[Any]] = {}
        for tensor in {id(tensor): tensor for tensor in self._tensors(self._things)}.values():
            if self._is_on_a_gpu(tensor):
                memory = tensor.untyped_storage().data_ptr() if self._is_plain(tensor) else 0
                groups.setdefault((tensor.device, memory or id(tensor)), []).append(tensor)
        for group in groups.values():
            self._away.append((group, group[0].device))
            self._move(group, self._torch.device("cpu"))
        if self._torch.cuda.is_initialized():
            self._torch.cuda.empty_cache()
        if self._uses_mps():
            self._torch.mps.empty_cache()

    def move_back(self) -> None:
        while self._away:  # if memory runs out, the next call goes on from here
            self._move(*self._away[-1])
            self._away.pop()

    def _move(self, group: list[Any], device: Any) -> None:
        """Tensors that share memory, as an RNN's weights do, still share it afterwards."""
        torch = self._torch
        if not self._is_plain(group[0]):
            group[0].data = group[0].data.to(device, copy=True)
            return
        old = torch.empty(0, dtype=torch.uint8, device=group[0].device)
        memory = old.set_(group[0].untyped_storage()).to(device, copy=True).untyped_storage()
        for tensor in group:
            view = torch.empty(0, dtype=tensor.dtype, device=device)
            tensor.data = view.set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())

    def _tensors(self, thing: Any) -> Iterator[Any]:
        torch = self._torch
        if isinstance(thing, torch.Tensor):
            if not torch.nn.parameter.is_lazy(thing):
                yield thing
                if thing.is_leaf and thing.grad is not None:
                    yield thing.grad
        elif isinstance(thing, torch.nn.Module):
            yield from self._tensors([*thing.parameters(), *thing.buffers()])
        elif isinstance(thing, torch.optim.Optimizer):
            yield from self._tensors([thing.param_groups, thing.state])
        elif isinstance(thing, Mapping | list | tuple):
            for part in thing.values() if isinstance(thing, Mapping) else thing:
                yield from self._tensors(part)

    def _is_on_a_gpu(self, tensor: Any) -> bool:
        return tensor.device.type not in ("cpu", "meta")

    def _is_plain(self, tensor: Any) -> bool:
        torch = self._torch
        is_dense = tensor.layout == torch.strided and not tensor.is_quantized
        is_lazy_view = tensor.is_conj() or tensor.is_neg()
        return is_dense and not is_lazy_view and type(tensor) in (torch.Tensor, torch.nn.Parameter)

    def _uses_mps(self) -> bool:
        torch = self._torch
        return torch.backends.mps.is_available() and torch.mps.driver_allocated_memory() > 0
