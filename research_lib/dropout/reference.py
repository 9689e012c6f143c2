"""Every operation in NumPy: the answer that kernels must give, and the "numpy" device.

Arrays are contiguous, and `out` may be the first input.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .masks import Mask, scale_for

BAND = 64  # rows in each partial sum of the bias's gradient; see kernels/gradient.cl
PIECE = 2**16  # values at a time, so that the random numbers stay in the cache


def kept_pieces(mask: Mask, count: int) -> Iterator[tuple[slice, NDArray[np.bool_]]]:
    for start in range(0, count, PIECE):
        size = min(PIECE, count - start)
        yield slice(start, start + size), mask.after(start).kept(size)


def _scale_or_zero(x: NDArray[Any], kept: NDArray[np.bool_], p: float, out: NDArray[Any]) -> None:
    """Clears bits, since multiplying by 0 would leave NaN and the sign behind."""
    np.multiply(x, x.dtype.type(scale_for(p)), out=out)
    bits = out.view(f"u{out.itemsize}")
    bits *= kept


@np.errstate(all="ignore")
def drop(mask: Mask, out: NDArray[Any], x: NDArray[Any], bias: NDArray[Any] | None = None) -> None:
    if bias is not None:
        x = np.add(x, bias, out=out)
    x, out = x.reshape(-1), out.reshape(-1)
    for piece, kept in kept_pieces(mask, x.size):
        if bias is not None:
            kept &= ~(x[piece] <= 0)  # NaN passes a ReLU
        _scale_or_zero(x[piece], kept, mask.p, out[piece])


@np.errstate(all="ignore")
def gate_and_sum(p: float, out: NDArray[Any], dy: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """Writes the input's gradient to `out`, and returns the bias's."""
    _scale_or_zero(dy, ~(y <= 0), p, out)
    rows = out.reshape(-1, out.shape[-1])
    while True:
        sums = np.zeros_like(rows[::BAND], order="C")
        for k in range(min(BAND, len(rows))):
            kth_of_each_band = rows[k::BAND]
            sums[: len(kth_of_each_band)] += kth_of_each_band
        if len(sums) == 1:
            return sums[0]
        rows = sums
