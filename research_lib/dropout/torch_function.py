"""Dropout on a tensor, with its derivatives.

The operators of torch_ops.py are slow to call, so they are used only while PyTorch records a graph.
"""

# PyTorch has no public way to ask about its transforms, or for the base of a view.
# ruff: noqa: SLF001

import inspect
import itertools
from typing import Any, NamedTuple

import torch

from .masks import Mask
from .ranks import current_rank, stream_of
from .tensors import DTYPES, apply_mask
from .torch_ops import SEEDS

_HALF_TYPES = (torch.float16, torch.bfloat16)
PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_recorded_calls = itertools.count()  # without a number, PyTorch 2.4 merges calls for a seed


def drop(x: torch.Tensor, p: float, inplace: bool, rank: int | None, device: str) -> torch.Tensor:
    _check(x, inplace)
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return drop_in_torchscript(x, p, inplace, rank, device)
    if x.dtype in _HALF_TYPES:
        y = drop(x.float(), p, False, rank, device)
        return x.copy_(y) if inplace else y.to(x.dtype)
    if _is_plain(x):
        settings = _Settings(p, current_rank() if rank is None else rank, device)
        return _apply(x, torch.randint(SEEDS, (), device="cpu"), settings, inplace)
    y = _apply(x, _recorded_seed(x), _Settings(p, rank, device), False)
    return x.copy_(y) if inplace else y


def drop_with_seed(x: torch.Tensor, p: float, seed: int, rank: int, inplace: bool) -> torch.Tensor:
    if x.dtype in _HALF_TYPES:
        y = drop_with_seed(x.float(), p, seed, rank, False)
        return x.copy_(y) if inplace else y.to(x.dtype)
    return _apply(x, torch.tensor(seed, device="cpu"), _Settings(p, rank, "auto"), inplace)


def drop_in_torchscript(
    x: torch.Tensor, p: float, inplace: bool, rank: int | None, device: str
) -> torch.Tensor:
    seed = torch.randint(0x7FFF_FFFF_FFFF_FFFF, (), device="cpu")  # TorchScript cannot read SEEDS
    wide = x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
    y = torch.ops.research_lib.dropout(wide, seed, p, rank, device)
    return x.copy_(y) if inplace else y.type_as(x)


def _is_plain(x: torch.Tensor) -> bool:
    """Whether its values can be read, with no tracer or mode that must see the work."""
    watched = torch.utils._python_dispatch.is_in_torch_dispatch_mode()
    return type(x) in PLAIN_TYPES and not x.is_meta and not watched


def _recorded_seed(x: torch.Tensor) -> torch.Tensor:
    if torch._C._are_functorch_transforms_active():  # vmap draws a seed for each sample
        return torch.randint(SEEDS, (), device="cpu")
    # With an input far larger than the seed, the compiler saves the seed and does not redraw it.
    unique = torch.empty(64, device="meta" if x.is_meta else "cpu")
    return torch.ops.research_lib.dropout_seed(unique, next(_recorded_calls))


def _check(x: torch.Tensor, inplace: bool) -> None:
    if x.dtype not in DTYPES and x.dtype not in _HALF_TYPES:
        raise ValueError(f"input must be float16, bfloat16, float32 or float64, not {x.dtype}")
    if not (x.is_cpu or x.is_cuda or x.is_meta) or x.layout != torch.strided or x.is_nested:
        kind = "nested" if x.is_nested else x.layout
        raise ValueError(f"input must be a dense CPU or CUDA tensor, not {kind} on {x.device}")
    if inplace:
        check_not_a_leaf(x)


def check_not_a_leaf(x: torch.Tensor) -> None:
    if torch.is_grad_enabled():
        # Autograd refuses this too, but only after the values have been overwritten.
        owner = x if x._base is None else x._base
        if owner.is_leaf and owner.requires_grad:
            raise ValueError("inplace=True would overwrite a leaf tensor that requires grad")


class _Settings(NamedTuple):
    p: float
    rank: int | None
    device: str


class _Drop(torch.autograd.Function):
    """Dropout is linear and diagonal, so each of its derivatives is the same function again.

    The operator has a backward too, but torch.func and forward derivatives cannot use that.
    """

    @staticmethod
    def forward(
        x: torch.Tensor, seed: torch.Tensor, settings: _Settings, inplace: bool
    ) -> torch.Tensor:
        if _is_plain(x):
            mask = Mask(settings.p, int(seed), 0, stream_of(0, settings.rank))
            return apply_mask(x, mask, settings.device, inplace)
        y = torch.ops.research_lib.dropout(x, seed, *settings)
        return x.copy_(y) if inplace else y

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


# Function.apply inspects the signature at every call, which is slow unless it is stored.
vars(_Drop.forward)["__signature__"] = inspect.signature(_Drop.forward)


def _apply(x: torch.Tensor, seed: torch.Tensor, settings: _Settings, inplace: bool) -> torch.Tensor:
    return _Drop.apply(x, seed, settings, inplace)
