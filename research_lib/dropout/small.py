"""The mask of masks.py as a compiled loop, for tensors that are too small to repay a launch.

It takes addresses, as making arrays of the tensors would cost more than the work.
"""

from typing import Any

import numba
import numpy as np
from numba import uint32, uint64
from numba.extending import intrinsic

_compiled = numba.njit(cache=True, error_model="numpy", inline="always")
_BATCH = 32  # Philox calls side by side, which the compiler puts in the lanes of vectors


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), generate


@_compiled  # type: ignore[untyped-decorator]
def _philox(block: Any, high_word: Any, stream: Any, seed: Any) -> tuple[Any, Any]:
    """Philox4x32-10 at step 0, as two 64-bit words."""
    a, b, c, d = uint32(block), uint32(high_word), uint32(0), uint32(stream)
    key, other_key = uint32(seed), uint32(seed >> 32)
    for _ in range(10):
        first, second = uint64(0xD2511F53) * uint64(a), uint64(0xCD9E8D57) * uint64(c)
        a, c = uint32(uint32(second >> 32) ^ b ^ key), uint32(uint32(first >> 32) ^ d ^ other_key)
        b, d = uint32(second), uint32(first)
        key, other_key = uint32(key + 0x9E3779B9), uint32(other_key + 0xBB67AE85)
    return uint64(b) << uint64(32) | uint64(a), uint64(d) << uint64(32) | uint64(c)


@_compiled  # type: ignore[untyped-decorator]
def _times(value: Any, scale: Any) -> Any:
    return value * scale


@_compiled  # type: ignore[untyped-decorator]
def _bfloat16_times(bits: Any, scale: Any) -> Any:
    """In float32, and then rounded to the nearest, ties to even, as PyTorch converts."""
    product = np.uint32(np.uint32(bits) << 16).view(np.float32) * scale
    wide = np.float32(product).view(np.uint32)
    return np.uint16((wide + 0x7FFF + (wide >> 16 & 1)) >> 16 if product == product else 0x7FC0)


@_compiled  # type: ignore[untyped-decorator]
def _drop(
    source: Any, y: Any, times: Any, scale: Any, threshold: int, seed: int, stream: int
) -> None:
    """Works in `y`, a batch at a time. A source of one value stands for all."""
    high_cut, zero = min(threshold >> 16, 0xFFFF), y.dtype.type(0)
    words = np.empty(2 * _BATCH, np.uint64)
    highs = words.view(np.uint16)
    for start in range(0, len(y), 8 * _BATCH):
        target = y[start : start + 8 * _BATCH]
        if len(source) == 1:
            target[:] = source[0]
        elif source.ctypes.data != y.ctypes.data:
            for k, value in enumerate(source[start : start + 8 * _BATCH]):
                target[k] = value
        for k in range((len(target) + 7) // 8):
            words[2 * k], words[2 * k + 1] = _philox(start // 8 + k, 0, stream, seed)
        ties = 0
        for k in range(len(target)):
            ties += highs[k] == high_cut
            target[k] = times(target[k], scale) if highs[k] >= high_cut else zero
        for k in range(len(target) if ties else 0):
            if highs[k] == high_cut:
                word = _philox((start + k) // 8, 2**31, stream, seed)[k % 8 // 4]
                if high_cut * 65536 + (np.int64(word >> uint64(k % 4 * 16)) & 0xFFFF) < threshold:
                    target[k] = zero


@numba.njit("void(i8, i8, i8, i8, i8, f8, i8, i8)", cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def drop(x: int, xs: int, y: int, ys: int, itemsize: int, p: float, seed: int, stream: int) -> None:
    """`x` and `y` are the addresses of `xs` and `ys` contiguous values, and may be equal.

    By their size they are bfloat16, float32 or float64.
    """
    scale, threshold = 1 / (1 - p) if p < 1 else 0.0, np.int64(np.rint(p * 2.0**32))
    source, target = _pointer(x), _pointer(y)
    if itemsize == 2:
        a, b = numba.carray(source, xs, np.uint16), numba.carray(target, ys, np.uint16)
        _drop(a, b, _bfloat16_times, np.float32(scale), threshold, seed, stream)
    elif itemsize == 4:
        c, d = numba.carray(source, xs, np.float32), numba.carray(target, ys, np.float32)
        _drop(c, d, _times, np.float32(scale), threshold, seed, stream)
    else:
        e, f = numba.carray(source, xs, np.float64), numba.carray(target, ys, np.float64)
        _drop(e, f, _times, scale, threshold, seed, stream)
