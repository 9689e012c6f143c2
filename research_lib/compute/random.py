"""Philox4x32-10, in NumPy and on a device. (NumPy's own Philox is the 4x64 variant.)"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .device import Device, KernelDevice
from .source import KERNELS

_LOW = 0xFFFF_FFFF
_GROUP_SIZE = 64


def philox(counters: ArrayLike, key: int, device: Device | None = None) -> NDArray[np.uint32]:
    """Compute the random words of Philox4x32-10, which are the same on every device.

    Kernels get the same function from ``#include "philox.h"``.

    Parameters
    ----------
    counters : array_like of int, shape (..., 4)
        Each row is one counter: four words from 0 to ``2**32 - 1``.
    key : int
        The seed, from 0 to ``2**64 - 1``.
    device : Device, optional
        Where to compute. By default NumPy does.

    Returns
    -------
    numpy.ndarray of uint32
        Four words for each counter, in the shape of `counters`.

    Examples
    --------
    >>> from research_lib import compute
    >>> [f"{word:08x}" for word in compute.philox([0, 0, 0, 0], key=0)]
    ['6627e8d5', 'e169c58d', 'bc57ac4c', '9b00dbd8']
    """
    words = np.asarray(counters)
    if words.shape[-1:] != (4,) or words.dtype.kind not in "iu":
        raise ValueError(f"counters must be integers in rows of 4, not {words.dtype} {words.shape}")
    if words.size and (words.min() < 0 or words.max() > _LOW):
        raise ValueError("each word of a counter must be from 0 to 2**32 - 1")
    if not 0 <= key < 2**64:
        raise ValueError(f"key must be from 0 to 2**64 - 1, not {key}")
    if not isinstance(device, KernelDevice) or words.size == 0:
        return _on_host(words.astype(np.uint64), int(key))
    count = words.size // 4
    out = device.empty(words.shape, np.uint32)
    draw = device.build(KERNELS / "draw.cl", _GROUP_SIZE).kernel("draw")
    arguments = device.upload(words.astype(np.uint32)), np.uint64(key), np.int64(count), out
    draw(-(-count // _GROUP_SIZE), *arguments)
    return device.download(out)


def _on_host(counters: NDArray[np.uint64], key: int) -> NDArray[np.uint32]:
    c0, c1, c2, c3 = np.moveaxis(counters, -1, 0)
    key_low, key_high = key & _LOW, key >> 32
    for _ in range(10):
        first, second = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1 = (second >> 32) ^ c1 ^ key_low, second & _LOW
        c2, c3 = (first >> 32) ^ c3 ^ key_high, first & _LOW
        key_low, key_high = (key_low + 0x9E3779B9) & _LOW, (key_high + 0xBB67AE85) & _LOW
    return np.stack([c0, c1, c2, c3], axis=-1).astype(np.uint32)
