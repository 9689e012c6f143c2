"""A replacement for torch.nn.Dropout."""

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import compute
from .._extras import need
from ..compute import Device, cuda
from .functions import forward
from .masks import probability
from .ranks import stream_of

if TYPE_CHECKING:
    import torch
else:
    torch = need("torch", extra="torch")

_HALVES = (torch.float16, torch.bfloat16)
_DTYPES = {torch.float32: np.float32, torch.float64: np.float64}


class TorchDropout(torch.nn.Dropout):
    """`nn.Dropout` through our kernels. `device` says where CPU tensors are worked on.

    Each call takes its seed from PyTorch's CPU generator, and the module holds no state. So
    `torch.manual_seed`, activation checkpointing, copied layers and old checkpoints all work as
    they did. The stream is the process's rank, so ranks that share a seed still differ.
    """

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        *,
        device: str | Device = "auto",
        rank: int | None = None,
    ) -> None:
        super().__init__(probability(p), inplace)
        stream_of(0, rank)  # a bad rank is refused now
        self.compute_device = device.name if isinstance(device, Device) else device
        self.rank = rank

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not self.training or self.p == 0:
            return input
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self._drop)(input)  # type: ignore[no-untyped-call]
        return self._drop(input)

    def _drop(self, x: torch.Tensor) -> torch.Tensor:
        _check(x, self.inplace)
        if x.dtype in _HALVES:
            y = self._drop(x.float())
            return x.copy_(y) if self.inplace else y.to(x.dtype)
        seed = torch.randint(2**63 - 1, (), device="cpu")
        settings = _Settings(probability(self.p), stream_of(0, self.rank), self.compute_device)
        return _apply(x, seed, settings, self.inplace)


def _check(x: torch.Tensor, inplace: bool) -> None:
    if x.dtype not in _DTYPES and x.dtype not in _HALVES:
        raise ValueError(f"input must be float16, bfloat16, float32 or float64, not {x.dtype}")
    if not (x.is_cpu or x.is_cuda) or x.layout != torch.strided or x.is_nested:
        kind = "nested" if x.is_nested else x.layout
        raise ValueError(f"input must be a dense CPU or CUDA tensor, not {kind} on {x.device}")
    if x.is_cuda and torch.cuda.is_current_stream_capturing():
        raise ValueError("a CUDA graph would replay one mask for ever: use nn.Dropout inside it")
    # Autograd objects too, but only once the values are gone.
    owner = x if x._base is None else x._base
    if inplace and owner.is_leaf and owner.requires_grad and torch.is_grad_enabled():
        raise ValueError("inplace=True would overwrite a leaf tensor that requires grad")


class _Settings(NamedTuple):
    p: float
    stream: int
    device: str


class _Drop(torch.autograd.Function):
    """Dropout is linear and diagonal, so each of its derivatives is the same function again."""

    @staticmethod
    def forward(
        x: torch.Tensor, seed: torch.Tensor, settings: _Settings, inplace: bool
    ) -> torch.Tensor:
        run = _on_cuda if x.is_cuda else _on_cpu
        return run(x, int(seed), settings, inplace)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        x, ctx.seed, ctx.settings, ctx.inplace = inputs
        if ctx.inplace:
            ctx.mark_dirty(x)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return _apply(gradients[0], ctx.seed, ctx.settings, False), None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        return _apply(tangents[0], ctx.seed, ctx.settings, ctx.inplace)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[torch.Tensor, int]:
        x, seed, settings, inplace = inputs
        samples, seeds = (
            [tensor] * info.batch_size if axis is None else tensor.unbind(axis)
            for tensor, axis in zip((x, seed), in_dims, strict=False)
        )
        pairs = zip(samples, seeds, strict=True)
        y = torch.stack([_apply(*pair, settings, False) for pair in pairs])
        return (x.copy_(y.movedim(0, in_dims[0])), in_dims[0]) if inplace else (y, 0)


def _apply(x: torch.Tensor, seed: torch.Tensor, settings: _Settings, inplace: bool) -> torch.Tensor:
    return _Drop.apply(x, seed, settings, inplace)


@cache
def _name_of_cpu_device() -> str:
    """An OpenCL CPU works in a tensor's own memory, which beats a trip to any GPU."""
    try:
        for device in compute.list_devices("opencl"):
            if not device.is_gpu:
                compute.check_device(device)
                return device.name
    except compute.DeviceUnavailableError:
        pass
    return "auto"


def _on_cpu(x: torch.Tensor, seed: int, settings: _Settings, inplace: bool) -> torch.Tensor:
    device = _name_of_cpu_device() if settings.device == "auto" else settings.device
    values = x.numpy(force=True)
    y = x if inplace else None if x.is_contiguous() else torch.empty_like(x)  # keeps channels-last
    out = None if y is None else y.detach().numpy()
    result = forward(values, settings.p, seed, device=device, stream=settings.stream, out=out)
    return torch.from_numpy(result) if y is None else y


def _on_cuda(x: torch.Tensor, seed: int, settings: _Settings, inplace: bool) -> torch.Tensor:
    """PyTorch owns all the memory, and the kernel joins PyTorch's current stream."""
    device = compute.get_device(f"cuda:{x.device.index}")
    assert isinstance(device, cuda.CudaDevice)
    source = x.resolve_neg().contiguous()
    target = source if inplace or source is not x else torch.empty_like(source)
    if x.numel():
        with device.on_stream(torch.cuda.current_stream(x.device).cuda_stream):
            values, out = (
                device.view(tensor.data_ptr(), x.numel(), _DTYPES[x.dtype], owner=tensor)
                for tensor in (source, target)
            )
            forward(values, settings.p, seed, stream=settings.stream, out=out)
    if source is x:
        return target
    return (x if inplace else torch.empty_like(x)).copy_(target)
