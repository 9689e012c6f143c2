"""Rung 1, the textbook's design: the host draws the mask, and the device keeps it for backward."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Device, KernelDevice
from ..compute.device import DeviceArray
from .launch import STORED_MASK, group_size, groups_for
from .layer import Dropout
from .masks import Mask, scale_for
from .operands import Array, Operands, on_device
from .reference import kept_pieces

_GENERATORS = ("philox", "pcg64")
_PIECE = 2**16  # values at a time, so that the random numbers stay in the cache


class StoredMaskDropout(Dropout):
    """A `Dropout` that uploads its mask. It is here to be learned from and measured against.

    With `generator="philox"` it gives the same bits as `Dropout`. `"pcg64"`, NumPy's own generator,
    gives other masks and is quicker on the host, which makes it the fair one to time.
    """

    def __init__(
        self,
        p: float = 0.5,
        seed: int | None = None,
        device: str | Device = "auto",
        *,
        stream: int = 0,
        rank: int | None = None,
        generator: str = "philox",
    ) -> None:
        super().__init__(p, seed, device, stream=stream, rank=rank)
        if generator not in _GENERATORS:
            raise ValueError(f'generator must be "philox" or "pcg64", not {generator!r}')
        self.generator = generator
        self._stored: _StoredMask | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stored": None}  # a copy draws it again if it needs it

    def _apply(self, operands: Operands, mask: Mask | None) -> Array:
        device = operands.device
        if not isinstance(device, KernelDevice):
            raise ValueError("StoredMaskDropout needs OpenCL or CUDA; on NumPy, use Dropout")
        work = partial(_copy, device) if mask is None else partial(self._multiply, device, mask)
        return operands.run(partial(on_device, device, work))

    def _multiply(self, device: KernelDevice, mask: Mask, x: DeviceArray, out: DeviceArray) -> None:
        if self._stored is None or self._stored.fits != (device, x.size, x.dtype):
            self._stored = _StoredMask(device, x.size, x.dtype)
        self._stored.hold(mask, self.generator)
        mask_mult(device, x, self._stored.on_device, out)


class _StoredMask:
    """A buffer on the host and one on the device, both used again at each step."""

    def __init__(self, device: KernelDevice, size: int, dtype: np.dtype[Any]) -> None:
        self.fits = (device, size, dtype)
        self.on_device = device.empty(size, dtype)
        self._on_host = np.empty(size, dtype)
        self._held: tuple[Mask, str] | None = None

    def hold(self, mask: Mask, generator: str) -> None:
        if self._held != (mask, generator):
            self._held = None
            draw_factors(mask, generator, self._on_host)
            self.fits[0].write(self._on_host, self.on_device)
            self._held = (mask, generator)


def draw_factors(mask: Mask, generator: str, out: NDArray[Any]) -> None:
    """Fills a flat array with 0 and 1/q."""
    scale = out.dtype.type(scale_for(mask.p))
    if generator == "philox":
        for piece, kept in kept_pieces(mask, out.size):
            np.multiply(kept, scale, out=out[piece])
        return
    bits = np.random.PCG64([mask.step, mask.stream, mask.seed])
    threshold = round(mask.p * 2**32)
    for start in range(0, out.size, _PIECE):
        factors = out[start : start + _PIECE]
        numbers = bits.random_raw(-(-factors.size // 2)).view(np.uint32)[: factors.size]
        np.multiply(numbers >= threshold, scale, out=factors)


def mask_mult(device: KernelDevice, x: DeviceArray, mask: DeviceArray, out: DeviceArray) -> None:
    size = group_size(device)
    kernel = device.build(STORED_MASK, size, BYTES=x.dtype.itemsize).kernel("mask_mult")
    kernel(groups_for(x.size, 4 * size), x, mask, out, np.int64(x.size))


def _copy(device: KernelDevice, x: DeviceArray, out: DeviceArray) -> None:
    size = group_size(device)
    kernel = device.build(STORED_MASK, size, BYTES=x.dtype.itemsize).kernel("linear")
    # Of the two zeros, only the negative one leaves every number as it was: -0.0 + 0.0 is 0.0.
    a, b = x.dtype.type(1), x.dtype.type(-0.0)
    kernel(groups_for(x.size, size), x, out, np.int64(x.size), a, b)
