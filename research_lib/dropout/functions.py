"""Dropout as pure functions: the same arguments give the same bits, on every device."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Device, KernelDevice
from . import launch, reference
from .masks import Mask, probability, whole_number
from .operands import Array, Operands, on_device

_PIECE_BYTES = 2**30  # of a host array at a time, which may be more than the device can hold


def forward(
    x: Array,
    p: float,
    seed: int = 0,
    step: int = 0,
    device: str | Device = "auto",
    *,
    stream: int = 0,
    offset: int = 0,
    out: Array | None = None,
    tuned: bool = True,
) -> Array:
    """Set each value to 0 with probability p, and multiply the others by 1 / (1 - p).

    The mask depends only on `seed`, `stream`, `step` and each value's index in C order, counted
    from `offset`. So give each call a new `step`, and each layer its own `stream`, or let a
    `Dropout` do that. `out=x` works in place. `tuned=False` runs the plainest kernel.
    """
    return drop(Operands(device, out, x=x), Mask.checked(p, seed, step, stream, offset), tuned)


def backward(
    dy: Array,
    p: float,
    seed: int = 0,
    step: int = 0,
    device: str | Device = "auto",
    *,
    stream: int = 0,
    offset: int = 0,
    out: Array | None = None,
    tuned: bool = True,
) -> Array:
    """Return the gradient of `forward`'s input, given that of its output and the same arguments."""
    return drop(Operands(device, out, dy=dy), Mask.checked(p, seed, step, stream, offset), tuned)


def mask(
    shape: int | tuple[int, ...],
    p: float,
    seed: int = 0,
    step: int = 0,
    *,
    stream: int = 0,
    offset: int = 0,
) -> NDArray[np.bool_]:
    """Return True where `forward` keeps a value."""
    named = Mask.checked(p, seed, step, stream, offset)
    lengths = shape if isinstance(shape, tuple | list) else (shape,)
    result = np.empty([whole_number("each length in shape", n, 63) for n in lengths], bool)
    for piece, kept in reference.kept_pieces(named, result.size):
        result.reshape(-1)[piece] = kept
    return result


def bias_relu_forward(
    x: Array,
    bias: Array,
    p: float,
    seed: int = 0,
    step: int = 0,
    device: str | Device = "auto",
    *,
    stream: int = 0,
    offset: int = 0,
    out: Array | None = None,
) -> Array:
    """Return `forward(maximum(x + bias, 0), ...)` in one pass. `bias` runs along the last axis."""
    operands = Operands(device, out, x=x, bias=bias)
    x, bias = operands.inputs
    if bias.ndim != 1 or bias.shape != x.shape[-1:]:
        raise ValueError(
            f"bias must have one value for each place along the last axis of x, "
            f"but their shapes are {bias.shape} and {x.shape}"
        )
    named, chosen = Mask.checked(p, seed, step, stream, offset), operands.device
    if not isinstance(chosen, KernelDevice):
        return operands.run(lambda x, bias, out: reference.drop(x, bias, named, out))

    def work(x: Array, bias: Array, out: Array) -> None:
        launch.drop(chosen, x, bias, named, out, tuned=True)

    return operands.run(partial(on_device, chosen, work))


def bias_relu_backward(
    dy: Array, y: Array, p: float, device: str | Device = "auto", *, out: Array | None = None
) -> tuple[Array, Array]:
    """Return the gradients of x and of bias. `y`, the forward pass's output, shows the mask."""
    operands = Operands(device, out, dy=dy, y=y)
    dy, y = operands.inputs
    operands.check_shape("y", y)
    if dy.ndim == 0:
        raise ValueError("dy must have at least one axis, along which the bias runs")
    p, chosen = probability(p), operands.device
    dbias: Array = None

    def work(dy: Array, y: Array, out: Array) -> None:
        nonlocal dbias
        if isinstance(chosen, KernelDevice):
            dbias = launch.gate_and_sum(chosen, dy, y, p, out)
        else:
            dbias = reference.gate_and_sum(dy, y, p, out)

    if not isinstance(chosen, KernelDevice):
        dx = operands.run(work)
        return dx, dbias if dy.size else np.zeros(dy.shape[-1], dy.dtype)
    dx = operands.run(partial(on_device, chosen, work))
    if not dy.size:
        dbias = chosen.upload(np.zeros(dy.shape[-1], dy.dtype))
    return dx, chosen.download(dbias) if operands.on_host else dbias


def drop(operands: Operands, named: Mask, tuned: bool = True) -> Array:
    device = operands.device
    if not isinstance(device, KernelDevice):
        return operands.run(lambda x, out: reference.drop(x, None, named, out))

    def work(part: Mask, x: Array, out: Array) -> None:
        launch.drop(device, x, None, part, out, tuned)

    piece_bytes = min(_PIECE_BYTES, device.max_array_bytes // 4)
    if not operands.on_host or operands.first.nbytes <= piece_bytes:
        return operands.run(partial(on_device, device, partial(work, named)))

    def in_pieces(x: NDArray[Any], out: NDArray[Any]) -> None:
        size = 2 ** math.floor(math.log2(piece_bytes)) // x.itemsize
        for start in range(0, x.size, size):
            target = out.reshape(-1)[start : start + size]
            source = target if x is out else x.reshape(-1)[start : start + size]
            on_device(device, partial(work, named.after(start)), source, target)

    return operands.run(in_pieces)
