"""A short way for small CPU tensors, on which Python's own overhead is most of the cost.

It gives the same bits as torch_function.py, which takes all that is not an ordinary eager call.
"""

# PyTorch has no public way to ask about its modes, or to skip Function.apply's Python wrapper.
# ruff: noqa: SLF001

from typing import Any

import torch
from torch import Tensor, empty_like, is_grad_enabled

from . import torch_function
from .ranks import LAYER_BITS, RANK_BITS, current_rank
from .torch_ops import SEEDS

MOST_VALUES = 2**18  # beyond this, OpenCL's threads repay their launch

# What the loop takes after the two arrays: their count and item size, p, the seed and the stream
_Job = tuple[int, int, float, int, int]

_ITEM_SIZES = {torch.float32: 4, torch.float64: 8, torch.bfloat16: 2, torch.float16: 0}
_is_transformed = torch._C._are_functorch_transforms_active
_count_modes = torch._C._len_torch_dispatch_stack
_is_tracing = torch._C._is_tracing
_spare_seeds: list[Tensor] = []  # a list, so that no two threads draw into one
_loop: Any = None


def _load() -> Any:
    """False if Numba is missing or switched off, or has no folder for its cache."""
    global _loop
    if _loop is None:
        try:
            from .small import drop

            _loop = drop.get_overload(drop.signatures[0])  # skips the dispatch by type
        except Exception:
            _loop = False
    return _loop


def drop(x: Tensor, p: float, inplace: bool, rank: int | None) -> Tensor | None:
    """None if the call must go the general way, which also names any mistake."""
    if _is_tracing() or _is_transformed() or _count_modes() or x.is_nested:
        return None
    size, count = _ITEM_SIZES.get(x.dtype), x.numel()
    if size is None or count > MOST_VALUES or not x.is_cpu or x.layout is not torch.strided:
        return None
    if not x.data_ptr():  # PyTorch keeps no memory for some gradients that are all zero
        return None
    rank = current_rank() if rank is None else rank
    if not (0 <= p <= 1 and 0 <= rank < 1 << RANK_BITS and (_loop or _load())):
        return None
    if inplace:
        torch_function.check_not_a_leaf(x)
    try:
        seed = _spare_seeds.pop()
    except IndexError:
        with torch.inference_mode(False):
            seed = torch.empty((), dtype=torch.int64, device="cpu")
    job = count, size, p, seed.random_(SEEDS).item(), rank << LAYER_BITS  # as torch.randint draws
    _spare_seeds.append(seed)
    return _apply(x, (job, inplace))


def _masked(x: Tensor, job: _Job, inplace: bool) -> Tensor:
    count, size, p, seed, stream = job
    if size and x.is_contiguous() and not x.is_neg():
        stored = count
    elif size and not (inplace or any(x.stride()) or x.is_neg()):
        stored = 1  # the gradient of a sum is one value, seen through strides of 0
    else:
        plain = torch.empty(x.shape, dtype=x.dtype if size else torch.float32, device="cpu")
        address = plain.copy_(x).data_ptr()
        _loop(address, count, address, count, size or 4, p, seed, stream)
        return (x if inplace else empty_like(x)).copy_(plain)
    y = x if inplace else empty_like(x)
    _loop(x.data_ptr(), stored, y.data_ptr(), count, size, p, seed, stream)
    return y


class _SmallDrop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, call: tuple[_Job, bool]) -> Tensor:
        ctx.call = job, inplace = call
        if inplace:
            ctx.mark_dirty(x)
        return _masked(x, job, inplace)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:
        if type(dy) is Tensor and not (is_grad_enabled() or _count_modes()):
            try:
                if dy.data_ptr():
                    return _masked(dy, ctx.call[0], False), None
            except RuntimeError:  # it has no memory of its own, as in a batch of gradients
                pass
        return _again(dy, ctx.call[0], False), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _again(tangents[0], *ctx.call)


def _again(x: Tensor, job: _Job, inplace: bool) -> Tensor:
    """The same mask by the general way, which can be differentiated, batched and traced."""
    _, _, p, seed, stream = job
    return torch_function.drop_with_seed(x, p, seed, stream >> LAYER_BITS, inplace)


# These skip the Python that PyTorch puts around both passes, for cases that `drop` has ruled out.
_apply = super(torch.autograd.Function, _SmallDrop).apply
vars(_SmallDrop)["_backward_cls"].apply = _SmallDrop.backward
