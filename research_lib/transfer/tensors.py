"""PyTorch's tensors as the arrays that a channel moves. Importing it loads PyTorch."""

import ctypes
import mmap
import sys
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

_HUGE_PAGES_FROM = 2**21


class Block(NamedTuple):
    """Elements that travel together, in C order. The fields are plain, as frames carry them."""

    dtype: str
    shape: tuple[int, ...]
    device: str


def is_plain(obj: Any) -> bool:
    """Whether it is a tensor that its elements describe in full."""
    if type(obj) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return obj.layout == torch.strided and not (obj.is_quantized or obj.is_nested or obj.is_meta)


def memory_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """Its axes from the slowest to the fastest, so that a transposed tensor needs no copy.

    Empty for the usual order.
    """
    if tensor.is_contiguous() or 0 in (strides := tensor.stride()):
        return ()
    return tuple(sorted(range(tensor.ndim), key=lambda axis: -strides[axis]))


def in_order(tensor: torch.Tensor, order: tuple[int, ...]) -> torch.Tensor:
    return tensor.permute(order) if order else tensor


def block_of(tensor: torch.Tensor) -> Block:
    device = "cpu" if tensor.is_cpu else str(tensor.device)
    return Block(_name_of(tensor.dtype), tuple(tensor.shape), device)


@cache
def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def identity(tensor: torch.Tensor, block: Block) -> tuple[Any, ...]:
    """Equal for tied weights, which a state_dict gives as separate tensors."""
    place = tensor.data_ptr() or id(tensor)  # all empty tensors are at 0
    return place, block, tensor.stride(), tensor.is_conj(), tensor.is_neg()


def allocate(block: Block) -> torch.Tensor:
    """On the sender's device, or on the CPU if this rank has no such device."""
    device = torch.device(block.device)
    if device.type != "cpu" and (device.index or 0) >= _count_devices(device.type):
        device = torch.device("cpu")
    tensor = torch.empty(block.shape, dtype=getattr(torch, block.dtype), device=device)
    if sys.platform == "linux" and tensor.is_cpu and tensor.nbytes >= _HUGE_PAGES_FROM:
        # As NumPy does. It makes fresh memory much cheaper to fill.
        skip = -tensor.data_ptr() % mmap.PAGESIZE
        start, size = ctypes.c_void_p(tensor.data_ptr() + skip), tensor.nbytes - skip
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return tensor


def _count_devices(kind: str) -> int:
    return getattr(torch, kind).device_count() if hasattr(torch, kind) else 0


def as_array(tensor: torch.Tensor) -> Any:
    """An array over the tensor's own memory, or its stand-in if that is on a device."""
    if _is_on_host(tensor):
        return _host_array(tensor)
    if tensor.is_cuda:  # another thread may do the copies, in another stream
        torch.cuda.current_stream(tensor.device).synchronize()
    return DeviceArray(tensor)


def _is_on_host(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu


def _host_array(tensor: torch.Tensor) -> NDArray[Any]:
    """Not `tensor.numpy()`, which lacks bfloat16 and forbids resizing the tensor ever after."""
    size = tensor.element_size()
    if not tensor.numel():
        return np.empty(tuple(tensor.shape), _item_type(size))
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "typestr": _item_type(size),
        "shape": tuple(tensor.shape),
        "strides": None if tensor.is_contiguous() else tuple(size * n for n in tensor.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor))


def _item_type(size: int) -> str:
    return f"=u{size}" if size <= 8 else f"|V{size}"


class DeviceArray:
    """As much of an array as packing.py uses. It passes for strided, so it goes chunk by chunk."""

    flags = SimpleNamespace(c_contiguous=False)

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor = torch.atleast_1d(tensor.detach())  # type: ignore[no-untyped-call]
        self.shape, self.size, self.nbytes = tuple(tensor.shape), tensor.numel(), tensor.nbytes
        self.itemsize = tensor.element_size()
        self.dtype = np.dtype(_item_type(self.itemsize))

    def __getitem__(self, index: Any) -> "DeviceArray":
        return DeviceArray(self._tensor[index])

    def __setitem__(self, _: object, values: NDArray[Any]) -> None:
        flat = torch.from_numpy(np.require(values, requirements="W").reshape(-1).view(np.uint8))
        self._tensor.copy_(flat.view(self._tensor.dtype).reshape(self.shape))

    def __array__(self, *_: object, **__: object) -> NDArray[Any]:
        return _host_array(self._tensor.cpu())

    def ravel(self) -> NDArray[Any]:
        return np.asarray(self).ravel()


def rebuild_block(block: tuple[Any, ...], buffer: Any) -> torch.Tensor:
    """A block that came in chunks is a tensor already."""
    if isinstance(buffer, torch.Tensor):
        return buffer
    tensor = allocate(Block(*block))
    if tensor.numel():
        array = as_array(tensor)
        array[...] = np.ndarray(array.shape, array.dtype, buffer)
    return tensor


def rebuild(
    block: torch.Tensor,
    order: tuple[int, ...],
    is_parameter: bool,
    requires_grad: bool,
    attributes: dict[str, Any] | None,
) -> torch.Tensor:
    tensor = in_order(block, tuple(map(order.index, range(len(order)))) if order else ())
    tensor = torch.nn.Parameter(tensor, False) if is_parameter else tensor.detach()
    if attributes:
        vars(tensor).update(attributes)
    return tensor.requires_grad_() if requires_grad else tensor
